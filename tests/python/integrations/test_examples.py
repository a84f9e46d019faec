"""The examples run, and the manual's code is theirs."""

import re
import runpy

import pytest

from isolet._mcp.config import load
from support import ROOT

EXAMPLES = ROOT / "examples/integrations"
MANUAL = (ROOT / "docs/integrations.md").read_text()


def run_example(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("with_*.py")))
def test_an_adapters_example(name, capsys):
    assert run_example(name, capsys) == "7.5\n"


def test_the_example_of_approval(capsys):
    assert run_example("approving.py", capsys) == "Sorry!\npaid\n"


def test_the_example_of_map(capsys):
    assert run_example("many_programs.py", capsys) == "3 of 3\n1 of 3\nZeroDivisionError\n"


@pytest.mark.parametrize(
    "block", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), ids=lambda block: block[:40]
)
def test_the_manuals_code_is_from_an_example(block):
    def lines(text):
        return {line.strip() for line in text.splitlines()}

    assert any(lines(block) <= lines(path.read_text()) for path in EXAMPLES.glob("*.py"))


def test_the_manuals_configuration_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "sesame")
    _, servers = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)
    (path := tmp_path / "servers.json").write_text(servers)
    assert [(server.name, server.trusted) for server in load(path)] == [("shop", True), ("crm", False)]
