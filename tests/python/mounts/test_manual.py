"""The manual's page on mounts, and its example."""

import re
import subprocess
import sys
import tempfile

from support import ROOT


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/mounts.md").read_text(), re.S)), names)
    assert (names["folder"] / "greet.py").read_text() == 'NAME = "Isolet"'


def test_the_example_sees_its_edit_and_applies_it():
    output = subprocess.check_output([sys.executable, ROOT / "examples/edit_and_test.py"], text=True)
    assert re.search(
        r"1 failed.*edited prices.py in memory.*1 passed.*on disk:.*\(1 - discount\)", output, re.S
    )
