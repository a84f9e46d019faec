"""The examples run, and the manual's code is theirs."""

import runpy

import pytest

from support import ROOT

EXAMPLES = ROOT / "examples/integrations"


def run_example(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("with_*.py")))
def test_an_adapters_example(name, capsys):
    assert run_example(name, capsys) == "7.5\n"


def test_the_example_of_map(capsys):
    assert run_example("many_programs.py", capsys) == "3 of 3\n1 of 3\nZeroDivisionError\n"
