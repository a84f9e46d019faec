"""Pausing at a tool that has no function, and resuming."""

import asyncio
import itertools
import time

import pytest

import isolet
from isolet import Limits, Tool
from support import in_new_python, value_of

ASK = [Tool(name="ask"), Tool(name="ask_later", awaitable=True)]


def answer_all(result):
    return {call.id: -call.args[0] for call in result.pending}


def test_a_pause_and_its_answer():
    tickets = itertools.count()
    tools = {"ask": None, "ticket": tickets.__next__}
    paused = isolet.run(
        "print('before')\nx = ticket(), ask(1, to='a'), ticket()\nprint('after')\nx", tools=tools
    )
    assert (paused.ok, paused.error, paused.value, paused.stdout) == (False, None, None, "before\n")
    [call] = paused.pending
    assert call == isolet.Call(call.id, "ask", (1,), {"to": "a"})
    done = isolet.resume(paused.dump(), {call.id: b"yes"}, tools=tools)
    assert (value_of(done), done.stdout) == ((0, b"yes", 1), "after\n")
    again = asyncio.run(isolet.aresume(paused.dump(), {call.id: None}, tools=tools))
    assert value_of(again) == (0, None, 2)


@pytest.mark.parametrize(
    ("source", "pauses"),
    [
        ("def g():\n    for i in 3, 2, 1:\n        yield -ask(i)\nlist(g())", 3),
        ("sorted([1, 3, 2], key=ask)", 3),
        ("import asyncio\n[-x for x in await asyncio.gather(*map(ask_later, [3, 2, 1]))]", 1),
        ("import re\nlist(map(int, re.sub('.', lambda m: str(-ask(int(m[0]))), '321')))", 3),
    ],
)
@pytest.mark.parametrize("in_session", [False, True])
def test_from_anywhere_in_the_program(source, pauses, in_session):
    session = isolet.Session(tools=ASK)
    result = session.run(source) if in_session else isolet.run(source, tools=ASK)
    for _ in range(pauses):
        assert session.paused == in_session
        answers = answer_all(result)
        result = session.resume(answers) if in_session else isolet.resume(result.dump(), answers, tools=ASK)
    assert value_of(result) == [3, 2, 1]


def test_an_exception_is_a_tool_error_and_unanswered_calls_stay_pending():
    source = "import asyncio\nrepr(await asyncio.gather(ask_later(1), ask_later(2), return_exceptions=True))"
    paused = isolet.run(source, tools=ASK)
    first, second = paused.pending
    paused = isolet.resume(paused.dump(), {first.id: PermissionError("denied")})
    assert paused.pending == [second]
    assert value_of(isolet.resume(paused.dump(), {second.id: 5})) == "[ToolError('denied'), 5]"


def test_running_tools_finish_before_the_pause():
    async def slow():
        await asyncio.sleep(0.02)
        return "slow"

    paused = isolet.run("import asyncio\nawait asyncio.gather(ask_later(1), slow())", tools=[*ASK, slow])
    assert value_of(isolet.resume(paused.dump(), answer_all(paused))) == [-1, "slow"]


def test_another_process_sees_the_same_past():
    source = """
import os, random, time
past = time.time(), time.monotonic(), random.random(), os.urandom(4), open("given").read(), n
ask(past)
assert time.monotonic() >= past[1]
past
"""
    paused = isolet.run(source, tools=ASK, files={"given": "text"}, inputs={"n": 1})
    [call] = paused.pending
    host = "import sys; print(isolet.resume(sys.stdin.buffer.read(), {int(sys.argv[1]): 0}).value)"
    assert in_new_python(host, call.id, stdin=paused.dump()) == f"{call.args[0]}\n"


def test_time_spent_paused_is_not_wall_time():
    limits = Limits(wall=0.5)
    paused = isolet.run(
        "import time\nstart = time.time()\nask(1)\ntime.time() - start", tools=ASK, limits=limits
    )
    time.sleep(0.6)
    assert value_of(isolet.resume(paused.dump(), answer_all(paused), limits=limits)) >= 0.6


@pytest.mark.parametrize("from_bytes", [False, True])
@pytest.mark.parametrize(
    "limits", [Limits(output=25), Limits(calls=3), Limits(files=25_000)], ids=["output", "calls", "files"]
)
def test_a_pause_renews_no_limit(limits, from_bytes):
    source = "for i in range(5):\n    print('x' * 9)\n    open(str(i), 'w', 1).write('x' * 9999 + '\\n')\n    ask(i)"
    whole = isolet.Session().run(source, tools={"ask": abs}, limits=limits)
    session = isolet.Session(tools=ASK, limits=limits)
    parts = [session.run(source)]
    while (paused := parts[-1]).pending:
        answers = answer_all(paused)
        parts.append(
            isolet.resume(paused.dump(), answers, tools=ASK) if from_bytes else session.resume(answers)
        )
    assert whole.truncated or whole.error
    assert "".join(part.stdout for part in parts) == whole.stdout
    assert (any(part.truncated for part in parts), parts[-1].error) == (whole.truncated, whole.error)


def test_saved_limits_hold_unless_others_are_given():
    paused = isolet.Session(tools=ASK, limits=Limits(output=3)).run("ask(1)\nprint('abcdef')")
    data, answers = paused.dump(), answer_all(paused)
    assert isolet.resume(data, answers).stdout == "abc"
    assert isolet.resume(data, answers, limits=Limits(output=5)).stdout == "abcde"
    for limits, expected in ((None, "abc"), (Limits(output=5), "abcde")):
        session = isolet.Session.load(data, limits=limits)
        assert session.resume(answers).stdout == expected
        assert session.fork().run("print('abcdef')").stdout == expected


def test_a_paused_turn_can_be_forked_saved_and_abandoned():
    session = isolet.Session(tools=ASK)
    session.run("x = 1")
    paused = session.run("x += 10\nx += ask(5)\nx")
    [call] = paused.pending
    with pytest.raises(isolet.StateError, match="paused"):
        session.run("x")
    copies = [session.fork(), isolet.Session.load(session.dump()), isolet.Session.load(paused.dump())]
    for number, copy in enumerate(copies):
        assert value_of(asyncio.run(copy.aresume({call.id: number}))) == 11 + number
        assert value_of(copy.run("x")) == 11 + number
    session.abandon()
    assert value_of(session.run("x")) == 1
    with pytest.raises(isolet.StateError, match="moved on"):
        paused.dump()


def test_a_limit_after_resuming_rolls_back_the_whole_turn():
    session = isolet.Session(tools=ASK, limits=Limits(cpu=0.05))
    session.run("x = 1")
    result = session.resume(answer_all(session.run("x = 2\nask(1)\nwhile True: pass")))
    assert (result.error.kind, result.rolled_back) == ("cpu", True)
    assert value_of(session.run("x")) == 1


def test_a_wrong_answer_leaves_the_turn_paused():
    session = isolet.Session(tools=ASK)
    [call] = session.run("ask(1)").pending
    with pytest.raises(ValueError, match="no open call"):
        session.resume({call.id: 1, call.id + 1: 1})
    with pytest.raises(TypeError, match="cannot cross"):
        session.resume({call.id: object()})
    with pytest.raises(TypeError, match="inputs"):
        session.resume({call.id: 1}, inputs={})
    assert value_of(session.resume({call.id: 2})) == 2


def test_past_the_journal_limit_a_run_cannot_pause():
    result = isolet.run(
        "big()\nask(1)", tools={"ask": None, "big": lambda: "x" * 9999}, limits=Limits(journal=5000)
    )
    assert (result.error.type, result.pending) == ("ToolError", [])
    assert "journal limit" in result.error.message
    with pytest.raises(isolet.StateError, match="only a paused"):
        result.dump()
