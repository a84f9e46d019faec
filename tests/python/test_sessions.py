"""Sessions: lasting state, rollback, fork, dump and load."""

import asyncio
import itertools

import pytest

import isolet
from isolet import Limits
from support import in_new_python, value_of

SETUP = """
import itertools, sqlite3
def numbers():
    yield from itertools.count()
counter = numbers()
log = open("log", "w")
db = sqlite3.connect("data.db")
db.execute("create table t (n)")
"""
STEP = """
n = next(counter)
print(n, file=log, flush=True)
db.execute("insert into t values (?)", (n,))
n, open("log").read().split(), db.execute("select count(*) from t").fetchone()[0]
"""


def after(steps):
    return steps - 1, list(map(str, range(steps))), steps


def test_state_lasts_through_turns_forks_and_dumps(verified_engine):
    session = verified_engine.session()
    value_of(session.run(SETUP))
    assert value_of(session.run(STEP)) == after(1)
    session = session.fork()
    assert value_of(session.run(STEP)) == after(2)
    session = verified_engine.load_session(session.dump())
    assert value_of(session.run(STEP)) == after(3)
    session = verified_engine.load_session(session.dump(portable=False))
    assert value_of(asyncio.run(session.arun(STEP))) == after(4)


def test_another_process_goes_on(session):
    session.run(SETUP)
    session.run(STEP)
    source = "import sys; print(isolet.Session.load(sys.stdin.buffer.read()).run(sys.argv[1]).value)"
    assert in_new_python(source, STEP, stdin=session.dump()) == f"{after(2)}\n"


def test_each_turn_reports_only_its_own(session):
    first = session.run("print(1)\nresult = open('a', 'w').write('a')", files={"given": b"1"})
    assert (first.value, first.stdout, first.files) == (1, "1\n", {"a": b"a"})
    second = session.run("import os\nos.rename('given', 'b')")
    assert (second.value, second.stdout, second.files, second.deleted) == (None, "", {"b": b"1"}, ["given"])


def test_an_exception_keeps_the_state(session):
    session.run("def f():\n    return 1 / 0")
    result = session.run("x = 1\nf()")
    assert not result.rolled_back
    assert "return 1 / 0" in result.error.traceback
    assert value_of(session.run("x")) == 1


def test_limits_are_per_turn_and_a_turn_may_have_its_own_tools():
    session = isolet.Session(tools=[abs], limits=Limits(calls=2, output=4))
    for _ in range(3):
        result = session.run("print(abs(-1), abs(-2))")
        assert (result.stdout, result.truncated) == ("1 2\n", False)
    assert session.run("abs(1), abs(2), abs(3)").error.type == "ToolError"
    assert value_of(session.run("one() + one() + one()", tools={"one": lambda: 1}, limits=Limits())) == 3
    assert session.run("one()").error.kind == "exception"


@pytest.mark.parametrize("history", ["pass", "sum(range(3_000_000))"], ids=["replayed", "checkpointed"])
@pytest.mark.parametrize(
    ("ending", "limits", "kind"),
    [
        ("while True: pass", Limits(cpu=0.05), "cpu"),
        ("import time; time.sleep(30)", Limits(wall=0.05), "wall"),
        ("bytes(1 << 30)", Limits(), "memory"),
        ("import os; os.abort()", Limits(), "crash"),
        ("stop()\nwhile True: pass", Limits(), "cancelled"),
    ],
)
def test_a_turn_that_is_stopped_is_rolled_back(history, ending, limits, kind):
    tickets, cancel = itertools.count(), isolet.Cancel()
    session = isolet.Session(tools={"ticket": tickets.__next__, "stop": cancel.cancel})
    session.run(f"{SETUP}\n{history}")
    seen = value_of(
        session.run("import random, time\nseen = ticket(), random.random(), time.time()\nprint(1)\nseen")
    )
    assert value_of(session.run(STEP)) == after(1)

    result = session.run(f"{STEP}\nseen = ticket()\n{ending}", limits=limits, cancel=cancel)
    assert (result.error.kind, result.rolled_back, result.files) == (kind, True, {})
    assert result.calls[0].name == "ticket"

    result = session.run("seen")
    assert (result.value, result.stdout) == (seen, "")
    assert value_of(session.run(STEP)) == after(2)
    assert next(tickets) == 2


def test_a_fork_is_independent_and_outlives_the_original():
    with isolet.Session(tools=[abs]) as session:
        session.run("items = [1]\nopen('f', 'w').write('a')")
        twin = session.fork()
        session.run("items.append(2)\nopen('f', 'a').write('b')")
        twin.run("items.append(abs(-3))")
        assert value_of(session.run("items, open('f').read()")) == ([1, 2], "ab")
    assert value_of(twin.run("items, open('f').read()")) == ([1, 3], "a")
    with pytest.raises(isolet.StateError, match="closed"):
        session.run("1")


def test_copies_keep_old_random_values_and_draw_new_ones(session):
    first = value_of(session.run("import os, random\nx = random.random()\nx"))
    copies = [session.fork(), isolet.Session.load(session.dump()), session]
    olds, *news = zip(*(value_of(c.run("x, random.random(), os.urandom(8)")) for c in copies), strict=True)
    assert olds == (first,) * 3
    assert [len(set(new)) for new in news] == [3, 3]


def test_reading_the_clock_does_not_fill_the_journal():
    session = isolet.Session(limits=Limits(journal=200_000, cpu=60))
    last = value_of(session.run("import time\nfor _ in range(1_000_000): last = time.time()\nlast"))
    assert value_of(isolet.Session.load(session.dump()).run("last")) == last


def test_past_the_journal_limit_only_a_dump_for_this_image_works():
    session = isolet.Session(tools={"big": lambda: "x" * 20_000}, limits=Limits(journal=10_000))
    assert value_of(session.run("text = big()\nlen(text)")) == 20_000
    with pytest.raises(isolet.IsoletError, match="portable=False"):
        session.dump()
    assert session.run("text = ''\nwhile True: pass", limits=Limits(cpu=0.02)).rolled_back
    for copy in isolet.Session.load(session.dump(portable=False)), session.fork():
        assert value_of(copy.run("len(text)")) == 20_000


def test_a_large_heap_and_many_turns(session):
    session.run("heap = bytes(range(256)) * 300_000\nx = 0")
    for _ in range(3000):
        session.run("x += 1")
    assert session.run("x = 0\nwhile True: pass", limits=Limits(cpu=0.02)).rolled_back
    assert value_of(session.fork().run("x, len(heap), heap[-1]")) == (3000, 76_800_000, 255)


def test_misuse_leaves_the_session_usable(session):
    session.run("x = 1")
    with pytest.raises(TypeError):
        session.run("x = 2", inputs={"y": object()})
    with pytest.raises(ValueError, match=r"\.\."):
        session.run("x = 2", files={"..": b""})
    with pytest.raises(isolet.StateError, match="paused"):
        session.resume({})
    with pytest.raises(isolet.SavedStateError, match="truncated"):
        isolet.Session.load(session.dump()[:-1])
    assert value_of(session.run("x")) == 1


@pytest.mark.parametrize("step", ["checkpoint", "fork", "load", "more tools", "tools withdrawn"])
def test_a_variable_keeps_the_name_that_it_took_from_a_tool(step):
    tools = {"price": lambda: 7, "stock": lambda: 3}
    session = isolet.Session(tools=tools)
    session.run("price = price(); same = stock")
    if step == "checkpoint":
        session.run("sum(range(10**7))")
    elif step == "fork":
        session = session.fork()
    elif step == "load":
        session = isolet.Session.load(session.dump(portable=False), tools=tools)
    else:
        session.run("0", tools={**tools, "other": int} if step == "more tools" else {})
    assert session.run("price, tool('price'), stock()").value == (7, 7, 3)
    assert session.run("same is stock").value is ("tools" not in step)


def test_a_new_tool_takes_its_name(session):
    session.run("price = 1")
    assert session.run("price()", tools={"price": lambda: 7}).value == 7
