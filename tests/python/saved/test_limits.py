"""Which limits count: a past turn's own, the loader's, and those of a resumption."""

import pytest

import isolet
from isolet import Limits, Tool

ASK = Tool(name="ask")
TRY = (
    "try:\n    {}\n    done = True\nexcept (OSError, ToolError, MemoryError, ValueError):\n    done = False\n"
)
WRITE = "with open('f', 'w') as f: f.write('x' * 5000)"


@pytest.mark.parametrize(
    ("work", "lower"),
    [
        (WRITE, {"files": 2000}),
        ("print('x' * 5000)", {"output": 100}),
        ("[size('') for _ in range(9)]", {"calls": 2}),
        ("size('x' * 5000)", {"message": 1000}),
    ],
)
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_past_turn_keeps_its_limits(work, lower, has_checkpoint):
    for own, loader, expected in (({}, lower, True), (lower, {}, "print" in work)):
        session = isolet.Session(tools={"size": len}, limits=Limits(**own))
        session.run(TRY.format(work))
        data = (session.fork() if has_checkpoint else session).dump()
        assert isolet.Session.load(data, limits=Limits(**loader)).run("done").value is expected


@pytest.mark.parametrize(
    ("work", "limit"),
    [
        ("len(bytearray(100 << 20))", "memory"),
        ("open('f', 'w').truncate(100 << 20)", "files"),
        ("await asyncio.gather(*(size(text) for _ in range(50)))", "message"),
    ],
)
def test_a_replay_that_would_cost_more_than_the_loader_allows_names_the_limit(other_engine, work, limit):
    async def size(text):
        return len(text)

    session = isolet.Session(tools=[size], limits=Limits(message=64 << 20))
    assert session.run("import asyncio\ntext = 'x' * (2 << 20)\n" + TRY.format(work) + "done").value is True
    with pytest.raises(isolet.SavedStateError, match=f"turn 1 passed the {limit} limit"):
        other_engine.load_session(
            session.dump(), limits=Limits(memory=80 << 20, files=1000, message=1000), allow_divergence=True
        )


@pytest.mark.parametrize(
    ("work", "lower"),
    [
        (WRITE, {"files": 2000}),
        ("[size('') for _ in range(9)]", {"calls": 2}),
        ("len(bytearray(100 << 20))", {"memory": 80 << 20}),
        ("size('x' * 5000)", {"message": 1000}),
    ],
)
def test_a_resumed_turn_has_the_limits_that_it_is_given(work, lower):
    source, tools = "ask()\n" + TRY.format(work) + "done", {"ask": ASK, "size": len}
    paused = isolet.run(source, tools=tools)
    assert isolet.resume(paused.dump(), {1: 0}, tools=tools).value is True
    assert isolet.resume(paused.dump(), {1: 0}, tools=tools, limits=Limits(**lower)).value is False
    session = isolet.Session(tools=tools)
    session.run(source)
    assert session.resume({1: 0}, limits=Limits(**lower)).value is False
    assert isolet.Session.load(session.dump()).run("done").value is False


def test_a_resumed_turn_can_be_given_more():
    paused = isolet.run("ask()\n" + TRY.format(WRITE) + "done", tools=[ASK], limits=Limits(files=2000))
    assert isolet.resume(paused.dump(), {1: 0}).value is False
    assert isolet.resume(paused.dump(), {1: 0}, limits=Limits()).value is True


@pytest.mark.parametrize("journal", [64 << 20, 2 << 20])
def test_a_pause_with_many_answered_early_reads_loads(journal):
    tools, limits = [Tool(name="read", early=True)], Limits(message=1 << 20, journal=journal)
    paused = isolet.run("[len(read(n)) for n in range(50)][:2]", tools=tools, limits=limits)
    first, *rest = paused.pending
    assert len(rest) == 49
    paused = isolet.resume(
        paused.dump(), {call.id: "x" * 600_000 for call in rest}, tools=tools, limits=limits
    )
    again = isolet.resume(paused.dump(), {}, tools=tools, limits=limits)
    assert first.id in [call.id for call in again.pending]
    if journal > 49 * 600_000:
        assert isolet.resume(again.dump(), {first.id: ""}, tools=tools, limits=limits).value == [0, 600_000]


def test_a_session_past_its_journal_limit_still_pauses_and_forks():
    limits = Limits(journal=20_000)
    session = isolet.Session(tools=[ASK], limits=limits)
    session.run("sizes = []")
    for _ in range(8):
        paused = session.run("sizes.append(len(text) + ask())", inputs={"text": "x" * 6000})
        data = paused.dump(portable=session.portable)
        session = isolet.Session.load(data, tools=[ASK], limits=limits).fork()
        assert session.resume({paused.pending[0].id: 1}).ok
    assert (session.portable, session.run("sizes").value) == (False, [6001] * 8)
    with pytest.raises(isolet.IsoletError, match="portable=False"):
        session.run("ask()").dump()
