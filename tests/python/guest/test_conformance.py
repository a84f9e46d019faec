"""A slice of `make conformance`: the modules that lean most on our WASI, event loop and changes to the library."""

import pytest
from conformance import suite

SLICE = """
    asyncgen builtin contextlib_async exceptions file fileio genericpath glob hashlib inspect json linecache os pathlib
    posix posixpath random shutil sqlite3 stat strftime sys tempfile time traceback uuid warnings zoneinfo
""".split()


@pytest.mark.parametrize("module", SLICE)
def test_cpythons_own_tests(engine, module):
    outcomes = suite.run_module(engine, f"test_{module}")
    assert not "\n".join(suite.unexpected(outcomes))
    assert any(outcome == "passed" for outcome, _ in outcomes.values())
