"""Saved state outlives the image that it was made with."""

import pytest

import isolet

TURNS = (
    "import random, sqlite3, time, uuid\nstarted, token = time.time(), uuid.uuid4().hex",
    "db = sqlite3.connect('shop.db')\ndb.execute('create table t(x)')\nlog = open('log', 'w')\nNone",
    "rolls = (random.random() for _ in range(9))\nfirst = next(rolls)\nprint(first, {'b', 'a', 'c'})",
    "db.execute('insert into t values (?)', [price('tea')])\nlog.write('tea')\n1 / 0",
)
STATE = "started, token, first, db.execute('select x from t').fetchall(), log.tell(), len(list(rolls))"


def test_a_session_is_replayed_without_calling_a_tool(other_engine):
    calls = []
    with isolet.Session(tools={"price": lambda name: calls.append(name) or 7}) as session:
        assert [session.run(turn).ok for turn in TURNS] == [True, True, True, False]
        loaded = other_engine.load_session(session.dump())
        assert loaded.run("import sys\nsys.flavour").value == "other"
        assert loaded.run(STATE).value == session.run(STATE).value
    assert calls == ["tea"]


def test_a_paused_run_goes_on(other_engine):
    source = "import random, sys\nn = random.random()\nprint('before')\nask(n), n, sys.flavour"
    paused = isolet.run(source, tools=[isolet.Tool(name="ask")])
    [call] = paused.pending
    result = other_engine.resume(paused.dump(), {call.id: "yes"})
    assert (result.value, result.stdout) == (("yes", *call.args, "other"), "")


def test_pages_of_the_old_image_are_not_used(other_engine, session):
    session.run("squares = sum(n * n for n in range(2_000_000))")
    assert other_engine.load_session(session.dump()).run("squares").value == session.run("squares").value


@pytest.mark.parametrize("turn", ["flavour", "print(flavour)", "note(flavour)\nNone", "assert flavour"])
def test_a_divergence_names_its_turn(other_engine, turn):
    with isolet.Session(tools={"note": str}) as session:
        session.run("import sys\nflavour = getattr(sys, 'flavour', None)")
        session.run(turn)
        session.run("x = 1")
        with pytest.raises(isolet.DivergenceError, match="turn 2 "):
            other_engine.load_session(session.dump())


def test_a_dump_that_is_not_portable_is_refused(other_engine, session):
    session.run("x = 1")
    with pytest.raises(isolet.SavedStateError, match="portable=False"):
        other_engine.load_session(session.dump(portable=False))
