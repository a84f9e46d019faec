"""Every public name of native CPython's standard library is in the guest, or its absence is explained.

To list the names anew: python3.13 tests/python/guest/native_names.py
"""

import textwrap
from pathlib import Path

import isolet
from support import value_of

NAMES = (Path(__file__).parent / "native_names.txt").read_text()
ABSENT = """
import importlib, warnings
warnings.simplefilter("ignore")
result = []
for module, *names in map(str.split, text.replace("\\n ", "").splitlines()):
    try:
        found = importlib.import_module(module)
    except Exception:
        result.append(f"import {module}")
    else:
        result += [f"import {module}; {module}.{name}" for name in names if not hasattr(found, name)]
"""
# Only CPython's own code uses these, on the way to a socket or a process.
INTERNAL = {
    "import asyncio.events; asyncio.events.on_fork",
    "import asyncio.selector_events; asyncio.selector_events.SC_IOV_MAX",
    "import asyncio.sslproto; asyncio.sslproto.SSLAgainErrors",
    "import multiprocessing.popen_forkserver",
}


def test_each_absence_is_explained():
    absent = value_of(isolet.run(ABSENT, inputs={"text": NAMES}, limits=isolet.Limits(cpu=60)))
    assert "import os; os.fork" in absent
    assert {each for each in absent if "this sandbox" not in isolet.run(each).error.message} == INTERNAL


def test_an_absence_is_explained_however_it_is_met():
    caught = textwrap.dedent("""
        import os
        try:
            os.fork
        except AttributeError as error:
            result = str(error)
    """)
    assert "cannot start processes" in isolet.run(caught).value
    assert "cannot start processes" in isolet.run("from os import fork").error.message
    assert isolet.run("import os\nhasattr(os, 'fork')").value is False


def test_a_misspelt_name_is_not_blamed_on_the_sandbox():
    error = isolet.run("import os\nos.listdirs").error
    assert (error.message, "Did you mean: 'listdir'" in error.traceback) == (
        "module 'os' has no attribute 'listdirs'",
        True,
    )
