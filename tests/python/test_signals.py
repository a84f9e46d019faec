"""A trap ends the run and not the host, whatever the host does with signals. tests/c/test_signals.c has the rest."""

import signal
import subprocess
import sys
import textwrap

import pytest

from support import in_new_python

# The constant that this bytecode loads lies far outside the guest's memory.
WILD_LOAD = """
from opcode import opmap
extend, load, finish = opmap["EXTENDED_ARG"], opmap["LOAD_CONST"], opmap["RETURN_VALUE"]
eval(compile("0", "", "eval").replace(co_code=bytes([extend, 0x10, extend, 0, extend, 0, load, 0, finish, 0])))
"""
TRAPS = {"import os; os.abort()": "unreachable", WILD_LOAD: "out of bounds"}

CHANGES = {
    "blocks all": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
    "enables faulthandler": "faulthandler.enable()",
    "disables faulthandler": "faulthandler.disable()",
    "ignores": "[signal.signal(number, signal.SIG_IGN) for number in (signal.SIGILL, signal.SIGSEGV)]",
}


@pytest.mark.parametrize("trap", TRAPS, ids=TRAPS.values())
@pytest.mark.parametrize("change", CHANGES)
def test_a_trap_is_a_crash_after_the_host_or_a_tool(change, trap):
    source = f"""
        import faulthandler, signal, sys
        if "disables" in {change!r}:
            faulthandler.enable()
        isolet.run("1")
        masks = []

        def change():
            {CHANGES[change]}
            masks.append(signal.pthread_sigmask(signal.SIG_BLOCK, []))

        for program in "change()\\n" + sys.argv[1], sys.argv[1]:
            error = isolet.run(program, tools=[change]).error
            assert masks == [signal.pthread_sigmask(signal.SIG_BLOCK, [])]
            print(error.kind, error.message)
    """
    during, before = in_new_python(source, trap).splitlines()
    for line in during, before:
        assert line.startswith("crash")
        assert TRAPS[trap] in line


def test_a_trap_is_a_crash_on_the_threads_of_arun():
    source = """
        import asyncio, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print(asyncio.run(isolet.arun("sum(range(10**6)); import os; os.abort()")).error.kind)
    """
    assert in_new_python(source) == "crash\n"


def test_a_trap_is_a_crash_while_another_thread_turns_faulthandler_on_and_off():
    source = """
        import faulthandler, threading, time
        isolet.run("1")
        kinds = []
        thread = threading.Thread(
            target=lambda: kinds.extend(isolet.run("import os; sum(range(9999)); os.abort()").error.kind for _ in range(300))
        )
        thread.start()
        while thread.is_alive():
            faulthandler.enable(all_threads=False)
            time.sleep(0.002)
            faulthandler.disable()
            time.sleep(0.002)
        print(kinds.count("crash"))
    """
    assert in_new_python(source) == "300\n"


@pytest.mark.parametrize(
    "fault", ["ctypes.string_at(0)", "faulthandler._stack_overflow()", "os.kill(os.getpid(), 11)"]
)
@pytest.mark.parametrize(
    ("steps", "reports"),
    [("run", 0), ("on run", 1), ("run on run", 1), ("run on run off run", 0), ("on run off run on run", 1)],
)
def test_a_fault_of_the_host_goes_where_it_would_have_gone(steps, reports, fault):
    source = f"""
        import ctypes, faulthandler, os, resource, isolet
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        actions = dict(on=faulthandler.enable, off=faulthandler.disable, run=lambda: isolet.run("import os; os.abort()"))
        for step in {steps!r}.split():
            actions[step]()
        print("alive", flush=True)
        {fault}
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout, done.returncode) == ("alive\n", -signal.SIGSEGV)
    assert done.stderr.count("Fatal Python error: Segmentation fault") == reports


def test_a_wild_load_is_a_crash_where_the_kernel_maps_upwards():
    source = f"import isolet; print(isolet.run({WILD_LOAD!r}).error.kind)"
    done = subprocess.run(
        ["setarch", "--addr-compat-layout", sys.executable, "-c", source], capture_output=True, text=True
    )
    if done.stderr.startswith("setarch:"):
        pytest.skip("this system does not let a process choose its layout")
    assert done.stdout == "crash\n", done.stderr
