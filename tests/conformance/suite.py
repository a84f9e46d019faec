"""CPython's own test suite, run inside Isolet, and the list of what is known not to pass."""

import fnmatch
import functools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import isolet

HERE = Path(__file__).parent
LIMITS = isolet.Limits(cpu=600, wall=900, memory=1 << 30, files=8 << 30, calls=1 << 20)

# By test: "passed", "skipped", "failed" or "excluded", and the reason or traceback.
Outcomes = dict[str, tuple[str, str]]


@functools.cache
def _folder() -> Path:
    return Path(subprocess.check_output([HERE.parents[1] / "deps/get", "cpython-tests"], text=True).strip())


@functools.cache
def _files() -> dict[str, bytes]:
    paths = (path for path in (_folder() / "test").rglob("*") if path.is_file())
    return {f"lib/{path.relative_to(_folder())}": path.read_bytes() for path in paths}


def modules() -> list[str]:
    return sorted(path.stem for path in (_folder() / "test").glob("test_*") if path.suffix in ("", ".py"))


@functools.cache
def known(path: Path, kind: str) -> list[tuple[str, str]]:
    """The patterns of a known.txt under reasons of this kind, each with its reason."""
    entries, heading = [], ["", ""]
    for line in path.read_text().splitlines():
        if line.startswith(" "):
            entries += [(line.strip(), heading[1])] * (heading[0] == kind)
        elif line and not line.startswith("#"):
            heading = line.split(": ", 1)
    return entries


def reason(kind: str, test: str) -> str | None:
    """Why known.txt says that a test "fails" or is "excluded"."""
    name = re.sub(r"^\w+ \((.*)\)$", r"\1", test).removeprefix("test.")
    return next(
        (why for pattern, why in known(HERE / "known.txt", kind) if fnmatch.fnmatchcase(name, pattern)), None
    )


def unexpected(outcomes: Outcomes) -> Iterator[str]:
    """The failures that are not listed, and the listed ones that pass."""
    for test, (outcome, detail) in outcomes.items():
        if outcome == "failed" and not reason("fails", test):
            yield f"{test} failed:\n{detail}"
        elif outcome == "passed" and reason("fails", test):
            yield f"{test} passes, but known.txt says that it fails"


def run_module(engine: isolet.Engine, module: str) -> Outcomes:
    """One run; or, after a test that ends its run, another for the tests that are left."""
    whole = f"test.{module}"
    if why := reason("excluded", whole):
        return {whole: ("excluded", why)}
    outcomes: Outcomes = {}
    running = [whole]

    def wants(test: str) -> bool:
        if why := reason("excluded", test):
            outcomes[test] = "excluded", why
        return test not in outcomes

    def begin(test: str) -> None:
        running[0] = test

    def end(test: str, outcome: str, detail: str) -> None:
        if outcomes.get(test, ("",))[0] != "failed":
            outcomes[test] = outcome, detail

    while True:
        running[0] = whole
        result = engine.run(
            (HERE / "inside.py").read_text(),
            inputs={"module": module},
            tools=[wants, begin, end],
            files=_files(),
            limits=LIMITS,
        )
        if result.error:
            outcomes[running[0]] = "failed", f"{result.error}\n{result.stderr[-1000:]}"
        if not result.error or running[0] == whole:
            return outcomes
