"""A run's source, inputs, files, output and result, and misuse of its options."""

import asyncio
import inspect
import re
import subprocess
import sys
import threading
import types

import pytest

import isolet
from support import ROOT, evaluate, in_new_python, value_of


def test_the_example_agent():
    output = subprocess.check_output([sys.executable, ROOT / "examples/agent.py"], text=True)
    assert "def exchange_rate(currency: str) -> float:" in output
    assert "Standing desk    1,969.80" in output
    assert "[notification] 8 orders brought in $4,052.06" in output
    assert "{'orders': 8, 'total': 4052.06, 'best': 'Standing desk'}" in output
    assert "file   revenue.csv" in output
    assert "5 tool calls" in output


def test_a_result():
    result = isolet.run("import sys\nprint('out')\nprint('err', file=sys.stderr)\n6 * 7")
    assert (result.ok, result.value, result.error, result.pending) == (True, 42, None, [])
    assert (result.stdout, result.stderr, result.truncated, result.exit_code) == ("out\n", "err\n", False, 0)
    assert repr(result) == "Result(value=42, stdout='out\\n', stderr='err\\n')"
    assert 0 < result.stats.cpu <= result.stats.wall
    assert result.stats.memory == isolet.default_engine().info.initial_memory


def test_a_failure_is_a_result_with_the_output_so_far():
    result = isolet.run("print('before')\n1 / 0")
    assert (result.ok, result.value, result.stdout) == (False, None, "before\n")
    error = result.error
    assert (error.kind, error.type, error.message) == ("exception", "ZeroDivisionError", "division by zero")
    assert "line 2" in error.traceback
    assert str(error).endswith("ZeroDivisionError: division by zero")


def test_inputs_are_globals():
    assert evaluate("a + inputs['b c']", inputs=types.MappingProxyType({"a": 1, "b c": 2})) == 3


def test_bytes_are_decoded_as_a_file():
    assert value_of(isolet.run(b"# coding: latin-1\n'\xe9'")) == "é"


def test_argv():
    assert evaluate("import sys\nsys.argv", argv=["job.py", "-x", "é"]) == ["job.py", "-x", "é"]


def test_files_go_in_and_changes_come_out():
    source = """
import os, pathlib
pathlib.Path("new").mkdir()
pathlib.Path("new/é.txt").write_text(open("in/text").read() * 2)
open("grown", "ab").write(b"\\xff")
os.remove("gone")
"""
    result = isolet.run(source, files={"in/text": "é", "grown": bytearray(b"\0"), "gone": b"", "same": b"1"})
    assert result.ok
    assert result.files == {"new/é.txt": "éé".encode(), "grown": b"\0\xff"}
    assert result.deleted == ["gone"]


def test_output_is_streamed_before_the_next_call():
    seen = []
    source = "import sys\nprint('a', end='')\nmark()\nsys.stderr.write('é')"
    result = isolet.run(
        source, tools={"mark": lambda: seen.append("mark")}, on_output=lambda *o: seen.append(o)
    )
    assert seen == [("stdout", "a"), "mark", ("stderr", "é")]
    assert result.stdout == "a"


def test_an_exception_in_on_output_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        isolet.run("while True: print()", on_output=lambda *_: 1 / 0)
    assert evaluate("1") == 1


def test_a_seed_makes_randomness_repeatable():
    source = "import os, random, uuid\nrandom.random(), os.urandom(8), str(uuid.uuid4())"
    assert evaluate(source, seed=0) == evaluate(source, seed=0)
    assert all(a != b for a, b in zip(evaluate(source, seed=0), evaluate(source, seed=1), strict=True))


def test_the_clock_can_be_replaced():
    assert evaluate("import time\ntime.time()", clock=lambda: 1e9 + 0.5) == 1e9 + 0.5


@pytest.mark.parametrize("source", ["while True: pass", "import time\ntime.sleep(30)"])
def test_cancel_from_another_thread(source):
    cancel = isolet.Cancel()
    tools = {"ready": threading.Timer(0.02, cancel.cancel).start}
    result = isolet.run("ready()\n" + source, tools=tools, cancel=cancel)
    assert result.error.kind == "cancelled"
    assert result.stats.wall < 5


def test_a_cancel_that_came_first_runs_nothing():
    cancel = isolet.Cancel()
    cancel.cancel()
    result = isolet.run("print(1)", cancel=cancel)
    assert (result.error.kind, result.stdout) == ("cancelled", "")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"source": None}, TypeError, "the source must be"),
        ({"source": [1]}, TypeError, "each chunk of the source"),
        ({"source": "#" * 101, "limits": isolet.Limits(message=100)}, ValueError, "message limit"),
        ({"inputs": {1: 2}}, TypeError, "keys are str"),
        ({"inputs": {"a": [object()]}}, TypeError, r"inputs\['a'\]\[0\]"),
        ({"files": ["a"]}, TypeError, "files must be a mapping"),
        ({"files": {"a": 1}}, TypeError, "a file's content"),
        ({"files": {"../a": b""}}, ValueError, r"\.\./a"),
        ({"files": {"a": b"12"}, "limits": isolet.Limits(files=1)}, ValueError, "files. limit"),
        ({"tools": len}, TypeError, "tools must be a list"),
        ({"tools": [1]}, TypeError, "must be a function"),
        ({"tools": [lambda: 1]}, ValueError, "needs a name"),
        ({"tools": [len, len]}, ValueError, "len"),
        ({"limits": {"cpu": 1}}, TypeError, "isolet.Limits"),
        ({"limits": isolet.Limits(memory=1 << 20)}, ValueError, "memory limit"),
        ({"cancel": threading.Event()}, TypeError, "isolet.Cancel"),
        ({"argv": "a"}, TypeError, "argv must be a list"),
        ({"seed": "a"}, TypeError, "integer"),
        ({"clock": lambda: -1}, ValueError, "clock"),
        ({"timeout": 1}, TypeError, "timeout"),
    ],
)
def test_misuse_raises(options, error, message):
    with pytest.raises(error, match=message):
        isolet.run(**{"source": "1", **options})


def takes_options(function):
    return inspect.isfunction(function) and "options" in inspect.signature(function).parameters


ENTRY_POINTS = [
    getattr(owner, name)
    for owner in (isolet, isolet.Engine, isolet.Session)
    for name in dir(owner)
    if not name.startswith("_") and takes_options(getattr(owner, name))
]


@pytest.mark.parametrize("function", ENTRY_POINTS, ids=lambda function: function.__qualname__)
def test_an_unknown_option_is_blamed_on_the_function_that_was_called(function, engine, session):
    name, parameters = function.__qualname__, inspect.signature(function).parameters.values()
    owner = engine if name.startswith("Engine.") else session
    args = [owner if p.name == "self" else "1" for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    message = rf"^{name}\(\) got an unexpected keyword argument 'timeout'; the options are .*cancel"
    call = (
        (lambda *a, **k: asyncio.run(function(*a, **k)))
        if inspect.iscoroutinefunction(function)
        else function
    )
    with pytest.raises(TypeError, match=message):
        call(*args, timeout=1)


@pytest.mark.parametrize("limit", [{"cpu": 0}, {"wall": float("nan")}, {"output": -1}, {"calls": "1"}])
def test_a_wrong_limit_is_named(limit):
    with pytest.raises((TypeError, ValueError), match=f"the {next(iter(limit))} limit"):
        isolet.Limits(**limit)


def test_the_default_limits_are_the_librarys():
    assert isolet._native.pack_limits(isolet.Limits()) == isolet._native.pack_limits(None)


def test_engine_errors(tmp_path):
    with pytest.raises(ValueError, match="restore must be"):
        isolet.Engine(restore="warm")
    with pytest.raises(isolet.ImageError, match="absent"):
        isolet.Engine(image="absent")
    (tmp_path / "bad.image").write_bytes(b"x" * 10000)
    with pytest.raises(isolet.ImageError, match=r"bad\.image"):
        isolet.Engine(image=tmp_path / "bad.image")


def test_a_session_outlives_its_engine():
    with isolet.Engine() as engine:
        session = engine.session()
    with pytest.raises(isolet.StateError, match="closed"):
        engine.run("1")
    assert value_of(session.run("1")) == 1


def test_a_first_run_imports_no_slow_module():
    source = "import sys; isolet.run('1'); print({'asyncio', 'dataclasses', 'inspect'} & set(sys.modules))"
    assert in_new_python(source) == "set()\n"


def test_every_public_name_exists():
    assert all(getattr(isolet, name) for name in isolet.__all__)


def test_the_manual_names_everything_and_its_examples_run():
    page = (ROOT / "docs/python-api.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
    names = [
        *isolet.RunOptions.__annotations__,
        *dir(isolet.Result),
        *dir(isolet.Session),
        *dir(isolet.Engine),
    ]
    assert [name for name in names if not name.startswith("_") and not re.search(rf"\b{name}\b", page)] == []
