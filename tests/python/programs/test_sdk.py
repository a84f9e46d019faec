"""Compiled programs as Python callers meet them: arguments, asyncio, threads and signals."""

import asyncio
import json
import pickle
import threading

import pytest

import isolet
from programs.probe import PROBE
from programs.yuyan import refusal, request
from support import in_new_python


@pytest.mark.parametrize(
    ("options", "error", "words_"),
    [
        ({"args": "abc"}, TypeError, "args"),
        ({"args": ["a\0"]}, ValueError, "null"),
        ({"stdin": 1}, TypeError, "stdin"),
        ({"env": {"A": 1}}, TypeError, "env"),
        ({"env": {"A=B": "c"}}, ValueError, "'='"),
        ({"env": {"": "c"}}, ValueError, "NAME=value"),
        ({"files": {"../a": b""}}, ValueError, r"\.\."),
        ({"cancel": True}, TypeError, "cancel"),
        ({"limits": isolet.Limits(message=100)}, ValueError, "module is larger"),
        ({"stdin": bytes(17 << 20)}, ValueError, "stdin"),
    ],
)
def test_a_wrong_option_of_run_wasm(c_words, options, error, words_):
    with pytest.raises(error, match=words_):
        isolet.run_wasm(c_words, **options)


def test_the_stats_do_not_claim_a_restored_isolate(c_words):
    assert isolet.run_wasm(c_words).stats.restore == "cold"


def test_what_is_not_a_module():
    with pytest.raises(TypeError, match="bytes"):
        isolet.run_wasm("program.wasm")
    for content in (b"", b"\0asm\1\0\0\0\1"):
        with pytest.raises(isolet.ModuleError, match="not valid WebAssembly"):
            isolet.run_wasm(content)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"runners": "LOADER"}, TypeError), ({"input": {}}, TypeError), ({"memory": -1}, ValueError)],
)
def test_a_wrong_option_of_run_isolated(options, error):
    with pytest.raises(error, match="|".join(options)):
        isolet.run_isolated(**request(PROBE) | options)


def test_the_five_arguments_may_be_positional_and_bytes():
    assert json.loads(isolet.run_isolated(*(each.encode() for each in request(PROBE).values())))["ok"]


def test_the_error_can_pass_between_processes():
    with pytest.raises(isolet.IsoletError) as raised:
        isolet.run_isolated(**request(PROBE, scope=""))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.code, copy.args) == (isolet.IsolatedRunError, "scope_invalid", ("隔离范围无效",))


def test_output_is_reported_while_the_command_runs(c_words):
    cancel, seen = isolet.Cancel(), []

    def on_output(*event):
        seen.append(event)
        cancel.cancel()

    result = isolet.run_wasm(c_words, args=["--", "sleep"], on_output=on_output, cancel=cancel)
    assert (seen, result.error.kind) == ([("stdout", "asleep\n")], "cancelled")


def test_another_thread_runs_meanwhile_and_can_cancel():
    cancel = isolet.Cancel()
    threading.Timer(0.1, cancel.cancel).start()
    assert refusal(PROBE, {"args": ["loop"]}, cancel=cancel)[0] == "cancelled"


def test_asyncio(c_words):
    async def main():
        spinning = asyncio.create_task(isolet.arun_wasm(c_words, args=["--", "spin"]))
        result = await isolet.arun_wasm(c_words, stdin="a b", env={"REPORT": "out"})
        assert result.files == {"out/words.txt": b"stdin 2\n"}
        assert json.loads(await isolet.arun_isolated(**request(PROBE, {"args": ["fail"]})))["exitCode"] == 3
        with pytest.raises(isolet.IsolatedRunError, match="CPU time"):
            await isolet.arun_isolated(**request(PROBE, {"args": ["loop"]}, cpu=0.05))
        assert spinning.cancel()
        with pytest.raises(asyncio.CancelledError):
            await spinning

    asyncio.run(main())


def test_ctrl_c_gets_through():
    assert in_new_python("""
        import signal
        from programs.yuyan import *

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        spin = assemble('(module (func (export "_start") (loop (br 0))))')
        for start in (lambda: isolet.run_wasm(spin), lambda: run(spin)):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                start()
            except KeyboardInterrupt:
                print("interrupted")
        print(run(module())["ok"])
    """).split() == ["interrupted", "interrupted", "True"]
