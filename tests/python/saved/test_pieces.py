"""A session saved in pieces: each holds only what the last one lacked."""

import random

import pytest

import isolet


def noise(size):
    return random.Random(size).randbytes(size // 2).hex()


def test_a_piece_holds_only_its_turn(session):
    session.run("total = 0")
    pieces = [session.dump()]
    for n in range(20):
        session.run("total += len(text); del text, inputs", inputs={"text": noise(20_000 + n * 2)})
        pieces.append(session.dump(after=pieces[-1]))
    assert sorted(map(len, pieces))[-3] < 15_000
    for count in (1, 2, 21):
        expected = sum(20_000 + n * 2 for n in range(count - 1))
        assert isolet.Session.load(b"".join(pieces[:count])).run("total").value == expected


def test_pieces_go_on_after_a_load_a_pause_and_another_image(other_engine):
    tools = [isolet.Tool(name="ask")]
    session = isolet.Session(tools=tools)
    session.run("x = [sum(range(3_000_000))]")
    data = session.dump(after=b"")
    for engine in (isolet.default_engine(), other_engine, isolet.default_engine()):
        session = engine.load_session(data, tools=tools)
        [call] = session.run("x.append(ask())").pending
        data += session.dump(after=data)
        session = engine.load_session(data, tools=tools)
        session.resume({call.id: "yes"})
        data += session.dump(after=data)
    assert isolet.Session.load(data).run("x[1:]").value == ["yes"] * 3


def test_forks_add_to_the_same_bytes(session):
    session.run("x = 0")
    common = session.dump()
    twin = session.fork()
    session.run("x = 1")
    twin.run("x = 2")
    ours = common + session.dump(after=common)
    assert isolet.Session.load(common + twin.dump(after=common)).run("x").value == 2
    assert isolet.Session.load(ours).run("x").value == 1
    # These hold no past state of the twin, so it saves itself whole.
    assert isolet.Session.load(ours + twin.dump(after=ours)).run("x").value == 2


def test_pieces_go_on_past_the_journal_limit():
    limits = isolet.Limits(journal=30_000)
    session, data, sizes = isolet.Session(limits=limits), b"", []
    for n in range(12):
        session.run(f"n = {n}", inputs={"text": noise(8000)})
        data += session.dump(after=data, portable=session.portable)
        sizes.append(len(data))
        assert isolet.Session.load(data, limits=limits).run("n").value == n
    assert not session.portable
    assert sizes[5] - sizes[4] < 6000


def test_pieces_that_do_not_fit_together_are_refused(session):
    pieces = [b""]
    for n in range(3):
        session.run(f"x = {n}")
        pieces.append(session.dump(after=pieces[-1]))
    _, first, second, third = pieces
    for data in (second, first + third, first + third + second):
        with pytest.raises(isolet.SavedStateError, match="lacks a piece"):
            isolet.Session.load(data)
    assert isolet.Session.load(first + second + second + third + third).run("x").value == 2
    for cut in (1, 20, len(second) - 1):
        with pytest.raises(isolet.SavedStateError, match="truncated") as refused:
            isolet.Session.load(first + second[:cut])
        assert refused.value.whole == len(first)
        with pytest.raises(isolet.SavedStateError, match="do not end as a saved"):
            session.dump(after=first + second[:cut])
