"""pytest in the guest: with no flags, after an edit, and on real projects beside the host's Python."""

import fnmatch
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import isolet
from support import ROOT, value_of

FIXTURES = """
import faulthandler, logging, os, sys, pytest

def test_capsys(capsys):
    print("a")
    assert capsys.readouterr().out == "a\\n"

def test_capfd(capfd):
    os.write(2, b"b")
    assert capfd.readouterr().err == "b"

def test_others(tmp_path, cache, caplog, monkeypatch):
    (tmp_path / "a").write_text("c")
    monkeypatch.chdir(tmp_path)
    cache.set("key", open("a").read())
    logging.warning("d")
    assert (cache.get("key", None), caplog.messages, faulthandler.is_enabled()) == ("c", ["d"], True)

def test_that_is_refused():
    os.system("ls")

def test_that_fails():
    print("captured")
    assert [1, 2] == [1, 3]
"""
SUITE = """
import json, sys, pytest

outcomes = {}

class Noting:
    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            outcomes[report.nodeid] = [report.outcome, report.longreprtext[-3000:]]

sys.path.insert(0, "src")
pytest.main(["tests"], [Noting()])
json.dump(outcomes, open("outcomes.json", "w"))
"""
# A test may differ from native if it met one of the sandbox's refusals, or is listed here.
REFUSALS = ("this sandbox cannot start processes", "this sandbox has no network")
KNOWN = {
    "*::test_parse_url": "boltons expects AF_INET to be 2, and WASI numbers it otherwise",
    "*pager*": "Click looks for `cat` or `less`, and there are no programs",
    "*::test_path_surrogates": "Click skips it, since a file's name must be UTF-8",
    "*::test_open_file_atomic_permissions_existing_file*": "Click reads back a mode, and files have none",
}


def test_it_needs_no_flags():
    result = isolet.run("import pytest\nint(pytest.main([]))", files={"test_it.py": FIXTURES})
    assert (result.value, result.stderr) == (1, "")
    for words in (
        "2 failed, 3 passed",
        "cannot start processes",
        "At index 1 diff: 2 != 3",
        "Captured stdout call",
    ):
        assert words in result.stdout
    assert result.files == {}


def test_the_cache_lasts_for_the_session(session):
    session.run("import pytest\npytest.main([])", files={"test_it.py": FIXTURES})
    assert "2 failed, 3 deselected" in session.run("pytest.main(['--lf', 'test_it.py'])").stdout


@pytest.mark.parametrize("name", ["statistics", "httpx"])
def test_a_projects_module_wins_over_the_images(name):
    files = {f"{name}.py": "MINE = True", "test_it.py": f"import {name}\ndef test_it(): assert {name}.MINE"}
    assert isolet.run("import pytest\nint(pytest.main([]))", files=files).value == 0


@pytest.mark.parametrize("package", [{}, {"app/__init__.py": ""}], ids=["namespace", "plain"])
def test_forgetting_modules_shows_an_edit(session, package):
    files = {"app/a.py": "from app import b\nN = b.N", "app/b.py": "N = 1", **package}
    assert session.run("import json\nfrom app import a\na.N", files=files).value == 1
    assert session.run("open('app/b.py', 'w').write('N = 2')\nfrom app import a\na.N").value == 1
    source = "import isolet_guest\nnames = isolet_guest.forget_modules()\nfrom app import a\nnames, a.N"
    assert session.run(source).value == (["app", "app.a", "app.b"], 2)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("name", "least"), [("boltons", 500), ("click", 2300), ("sqlparse", 530)])
def test_a_real_suite_differs_from_native_only_for_a_known_reason(name, least, tmp_path):
    projects = Path(subprocess.check_output([ROOT / "deps/get", "projects"], text=True).strip())
    folder = shutil.copytree(projects / name, tmp_path / name)
    subprocess.run([sys.executable, "-c", SUITE], cwd=folder, capture_output=True, check=True)
    native = json.loads((folder / "outcomes.json").read_text())
    result = isolet.run(SUITE, mounts={".": folder}, limits=isolet.Limits(cpu=500, wall=500))
    value_of(result)
    ours = json.loads(result.files["outcomes.json"])
    unexplained = {
        test: ours.get(test)
        for test, (outcome, _) in native.items()
        if outcome == "passed"
        and ours.get(test, [None])[0] != outcome
        and not any(words in ours.get(test, "--")[1] for words in REFUSALS)
        and not any(fnmatch.fnmatchcase(test, pattern) for pattern in KNOWN)
    }
    assert unexplained == {}
    assert sum(outcome == "passed" for outcome, _ in ours.values()) >= least
