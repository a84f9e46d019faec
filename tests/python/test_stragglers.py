"""A call that was cancelled but still runs counts among its program's 64 in flight."""

import asyncio
import gc
import threading
import time

import pytest

import isolet
from isolet import Limits, Tool
from support import in_fork, value_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ABANDON = """
import asyncio
for _ in range({rounds}):
    calls = [asyncio.ensure_future(slow()) for _ in range(20)]
    await asyncio.sleep(0.02)
    for call in calls:
        call.cancel()
"""
FLOOD = ABANDON.format(rounds=15)
# No place is left for a call that asks how many have started, so the host's clock tells.
FILL = """
import asyncio, time
calls = [asyncio.ensure_future(slow()) for _ in range(64)]
while time.time() < 64:
    await asyncio.sleep(0.001)
for call in calls:
    call.cancel()
await asyncio.wait(calls)
"""
KINDS = ["plain", "stubborn", "returns a coroutine"]


class Host:
    """Tools whose calls do not end before `release` is set."""

    def __init__(self):
        self.release, self.started = threading.Event(), []

    def plain(self):
        self.started.append(1)
        self.release.wait(60)

    async def stubborn(self):
        self.started.append(1)
        while not self.release.is_set():
            try:
                await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                continue

    def tools(self, kind="plain"):
        async def ping():
            return "pong"

        # Being early is what takes a plain tool off the thread of a blocking run.
        slow = {
            "plain": Tool(self.plain, awaitable=True, early=True),
            "stubborn": self.stubborn,
            "returns a coroutine": Tool(lambda: self.stubborn(), name="slow", awaitable=True),
        }
        return {"slow": slow[kind], "ping": ping, "ask": None}

    def fill(self, run, source=""):
        """Has `run` leave 64 calls running, and then go on to `source`."""
        return run(FILL + source, tools=self.tools(), clock=lambda: len(self.started))


@pytest.fixture
def host():
    host = Host()
    yield host
    host.release.set()


@pytest.fixture(params=["blocking", "asyncio"])
def drive(request, host):
    """Calls `owner.name`, or its asyncio twin on a loop that lasts for the test."""
    if request.param == "blocking":
        yield lambda owner, name, *args, **options: getattr(owner, name)(*args, **options)
        return
    loop = asyncio.new_event_loop()
    yield lambda owner, name, *a, **k: loop.run_until_complete(getattr(owner, "a" + name)(*a, **k))
    host.release.set()
    while tasks := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(tasks))
    loop.close()


def another_runs_tool_starts():
    tools = [Tool(abs, name="read", early=True)]
    return isolet.run("read(-1)", tools=tools, limits=Limits(wall=5)).value == 1


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("kind", KINDS)
def test_a_program_that_cancels_its_calls_cannot_starve_other_runs(drive, host, kind):
    assert drive(isolet, "run", FLOOD, tools=host.tools(kind)).stats.calls == 300
    assert another_runs_tool_starts()
    assert 0 < len(host.started) <= 64


def test_calls_that_time_out_are_held_back_and_then_never_start(host):
    source = """
import asyncio, contextlib
for _ in range(300):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(slow(), 0.002)
"""
    assert asyncio.run(isolet.arun(source, tools={"slow": Tool(host.plain, awaitable=True)})).ok
    assert another_runs_tool_starts()
    host.release.set()
    assert another_runs_tool_starts()
    assert 0 < len(host.started) <= 64


def test_wasted_early_reads_count_but_leave_the_program_its_own_place(drive, host):
    def read(i, goal):
        """The program wants only the first, which takes one of the 64 places and waits for the others."""
        while i == 0 and len(host.started) < goal and not host.release.wait(0.001):
            pass
        return host.plain() if i else time.sleep(0.05) or True

    async def write():
        pass

    source = """
for goal in 39, 63:
    try:  # a scout takes no guess here, so it learns nothing from the waste
        [1 // (read(i, goal) - 1) for i in range(40)]
    except ZeroDivisionError:
        pass
    await write()
"""
    result = drive(isolet, "run", source, tools=[Tool(read, early=True), write], limits=Limits(wall=10))
    assert result.ok
    assert len(host.started) == 63


@pytest.mark.parametrize("kind", ["plain", "stubborn"])
def test_calls_that_earlier_turns_left_count(drive, host, session, kind):
    for _ in range(4):
        source = "import asyncio\nawait asyncio.gather(*(slow() for _ in range(40)))"
        result = drive(session, "run", source, tools=host.tools(kind), limits=Limits(wall=0.1))
        assert result.error.kind == "wall"
    assert 0 < len(host.started) <= 64


def test_calls_that_a_cancelled_task_left_count(host, session):
    async def main():
        source = "import asyncio\nawait asyncio.gather(*(slow() for _ in range(64)))"
        turn = asyncio.create_task(session.arun(source, tools=host.tools()))
        while len(host.started) < 64:
            await asyncio.sleep(0.001)
        turn.cancel()
        await asyncio.wait([turn])
        return await session.arun("await ping()", tools=host.tools(), limits=Limits(wall=0.1))

    assert asyncio.run(main()).error.kind == "wall"


def test_a_run_that_is_held_back_can_be_cancelled(drive, host):
    cancel = isolet.Cancel()
    options = {"cancel": cancel, "on_output": lambda *_: threading.Timer(0.05, cancel.cancel).start()}
    result = host.fill(lambda *a, **k: drive(isolet, "run", *a, **k, **options), "print()\nawait ping()")
    assert result.error.kind == "cancelled"


@pytest.mark.parametrize("wait", ["await ping()", "await busy(asyncio.ensure_future(ping()))"])
def test_a_held_call_starts_when_a_straggler_ends(drive, host, wait):
    busy = (
        "async def busy(task):\n    while not task.done(): await asyncio.sleep(0)\n    return task.result()"
    )
    options = {"on_output": lambda *_: threading.Timer(0.05, host.release.set).start()}
    result = host.fill(lambda *a, **k: drive(isolet, "run", *a, **k, **options), f"{busy}\nprint()\n{wait}")
    assert host.release.is_set()
    assert value_of(result) == "pong"


def test_calls_that_do_stop_give_their_places_back(drive, host):
    async def slow():
        await asyncio.Event().wait()

    tools = {**host.tools(), "slow": slow}
    assert value_of(drive(isolet, "run", ABANDON.format(rounds=8) + "await ping()", tools=tools)) == "pong"


def resumed_twice(drive, paused, **options):
    again = drive(isolet, "resume", paused.dump(), {paused.pending[0].id: 1}, **options)
    return drive(isolet, "resume", bytearray(again.dump()), {again.pending[0].id: 1}, **options)


def test_calls_from_before_a_pause_count(drive, host):
    paused = host.fill(lambda *a, **k: drive(isolet, "run", *a, **k), "ask()\nask()\nawait ping()")
    assert resumed_twice(drive, paused, tools=host.tools(), limits=Limits(wall=0.3)).error.kind == "wall"
    host.release.set()
    assert value_of(resumed_twice(drive, paused, tools=host.tools())) == "pong"


HEIRS = {
    "itself": lambda session, paused: session,
    "a fork": lambda session, paused: session.fork(),
    "its dump": lambda session, paused: isolet.Session.load(session.dump()),
    "the turn's dump": lambda session, paused: isolet.Session.load(paused.dump()),
}


@pytest.mark.parametrize("heir", HEIRS)
def test_a_sessions_calls_count_wherever_it_goes_on(drive, host, session, heir):
    paused = host.fill(lambda *a, **k: drive(session, "run", *a, **k), "ask()\nawait ping()")
    twin = HEIRS[heir](session, paused)
    held = drive(twin, "resume", {paused.pending[0].id: 1}, tools=host.tools(), limits=Limits(wall=0.1))
    assert held.error.kind == "wall"
    host.release.set()
    assert value_of(drive(twin, "run", "await ping()", tools=host.tools())) == "pong"


def test_a_forked_host_has_none_of_its_parents_calls(host, session):
    host.fill(session.run)
    in_fork(lambda: value_of(session.run("await ping()", tools=host.tools(), limits=Limits(wall=10))))


def test_calls_on_a_loop_that_was_closed_do_not_count(host, session):
    loop = asyncio.new_event_loop()
    assert loop.run_until_complete(session.arun(FLOOD, tools=host.tools("stubborn"))).ok
    loop.set_exception_handler(lambda *_: None)
    loop.close()
    assert value_of(session.run("await ping()", tools=host.tools(), limits=Limits(wall=10))) == "pong"
    gc.collect()
