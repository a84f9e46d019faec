"""Saved state outlives the image that it was made with."""

import contextlib

import pytest

import isolet
from cli.command import isolet as command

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


def session_after(*turns, **options):
    session = isolet.Session(**options)
    for turn in turns:
        session.run(turn)
    return session


def test_text_that_differs_only_in_addresses_is_no_divergence(other_engine):
    session = session_after(
        "class A: pass\na = [A() for _ in range(99_999)][-1]\nprint(a, lambda: 0)\nshown = repr(a)\nshown",
        "note(shown)\nopen('log', 'w').write(f'{a}\\n' * 3000) > 0",
        "import sys\nfor letter in shown: sys.stderr.write(letter)",
        tools={"note": len},
    )
    loaded = other_engine.load_session(session.dump())
    assert loaded.run("shown").value != session.run("shown").value


@pytest.mark.parametrize("text", ["<0x{}>", "pay at 0x{}", "pay at 0x{} now", "<wallet at 0x{:09}>"])
def test_a_number_in_hexadecimal_is_no_address(other_engine, text):
    session = session_after(f"import sys\nprint({text!r}.format(len(getattr(sys, 'flavour', ''))), end='')")
    with pytest.raises(isolet.DivergenceError, match="turn 1 "):
        other_engine.load_session(session.dump())


FLAVOUR = "import sys\nf = lambda: getattr(sys, 'flavour', 'plain')\n"


@pytest.mark.parametrize(
    ("turn", "named"),
    [
        ("größe = len(f()) + 2**70 * (f() == 'other')", "the variable größe"),
        ("x = [{'k': ({f().encode()},)}]", "the variable x"),
        ("x = [f()]; x.append(x)", "the variable x"),
        ("x = dict.fromkeys(sorted(['p', f()]))", "the variable x"),
        ("x = 1 if f() == 'plain' else 1.0", "the variable x"),
        ("if f() == 'other': x = 1", "the variable x"),
        ("if f() == 'plain': x = 1", "the variable x"),
        ("class A: pass\nx = A(); x.y = A(); x.y.z = f()", "the variable x"),
        ("class A: pass\nx = A(); vars(x)['z'] = f()", "the variable x"),
        ("class A: __slots__ = 'y', 'z'\nx = A(); x.z = f()", "the variable x"),
        ("class A: total = f()", "the variable A"),
        ("import enum\nx = enum.Enum('E', 'plain other')[f()]", "the variable x"),
        ("import decimal\nx = decimal.Decimal(ord(f()[0])) / 7", "the variable x"),
        ("import fractions\nx = fractions.Fraction(1, ord(f()[0]))", "the variable x"),
        ("import datetime as d\nx = d.date(ord(f()[0]), 1, 1)", "the variable x"),
        ("import datetime as d\nx = d.datetime(1, 1, 1, microsecond=ord(f()[0]))", "the variable x"),
        ("import datetime as d\nx = d.time(microsecond=ord(f()[0]))", "the variable x"),
        ("import datetime as d\nx = d.timedelta(ord(f()[0]))", "the variable x"),
        ("import uuid\nx = uuid.uuid5(uuid.NAMESPACE_DNS, f())", "the variable x"),
        ("import pathlib\nx = pathlib.Path('a') / f()", "the variable x"),
        ("import collections\nx = collections.deque([1, f()])", "the variable x"),
        ("import types\nx = types.SimpleNamespace(y=f())", "the variable x"),
        ("x = __import__('json' if f() == 'plain' else 'csv')", "the variable x"),
        ("x = 'wallet at 0x' + f().encode().hex() * 4", "the variable x"),
        ("s = set(range(300_000))\nwhile s: s.pop()\ns = [s] * 100_000\nx = f()", "the variable x"),
        ("bomb = [0]\nfor _ in range(99): bomb = [bomb, bomb]\nx = f()", "the variable x"),
        ("import os\nos.mkdir('d')\nopen('d/a', 'w').write(f())\nNone", "the file /workspace/d/a"),
        ("open('/tmp/a', 'w').write(f())\nNone", "the file /tmp/a"),
        ("globals().update({f'v{n:02}': f() for n in range(12)})", "the variable v00, .*v09 and 2 more"),
    ],
)
def test_a_change_that_no_turn_showed_is_named(other_engine, turn, named):
    data = session_after(FLAVOUR + "same = [1, 2.5, None]", turn).dump()
    with pytest.raises(isolet.DivergenceError, match=f"it differs in {named}; allow_divergence"):
        other_engine.load_session(data)
    with pytest.warns(isolet.DivergenceWarning, match=f"it differs in {named}$") as warned:
        loaded = other_engine.load_session(data, allow_divergence=True)
    assert warned[0].filename == __file__
    assert other_engine.load_session(loaded.dump()).run("same").value == [1, 2.5, None]


def test_the_order_of_a_set_of_objects_is_not_silently_changed(other_engine):
    session = session_after(
        FLAVOUR + "class A:\n    def __init__(self, n): self.n = n",
        # Two images may give out the same addresses by chance, so one of them gives out some beforehand.
        "sys.spare = [A(0) for _ in range(7 * (f() == 'other'))]\nall = {A(n) for n in range(300)}",
        "order = [a.n for a in all]",
    )
    with pytest.raises(isolet.DivergenceError, match="differs in the variable order;"):
        other_engine.load_session(session.dump())


def test_the_globals_of_a_paused_run_are_checked(other_engine):
    paused = isolet.run(FLAVOUR + "x = f()\nask()\nx", tools=[isolet.Tool(name="ask")])
    with pytest.raises(isolet.DivergenceError, match="the variable x"):
        other_engine.resume(paused.dump(), {1: None})
    session = session_after(FLAVOUR + "x = f()\nawait ask()", tools=[isolet.Tool(name="ask", awaitable=True)])
    with pytest.raises(isolet.DivergenceError, match="the variable x"):
        other_engine.load_session(session.dump(portable=False))
    assert session.resume({1: 7}).value == 7
    with pytest.warns(isolet.DivergenceWarning, match="the variable x"):
        assert other_engine.resume(paused.dump(), {1: None}, allow_divergence=True).value == "other"


@pytest.mark.parametrize("step", ["fork", "roll back"])
def test_a_session_without_an_isolate_is_checked_too(other_engine, step):
    session = session_after(FLAVOUR + "x = f()")
    if step == "fork":
        session = session.fork()
    else:
        assert session.run("while True: pass", limits=isolet.Limits(cpu=0.02)).rolled_back
    with pytest.raises(isolet.DivergenceError, match="the variable x"):
        other_engine.load_session(session.dump())


def test_a_dump_leaves_no_trace_in_the_session():
    addresses = []
    for dumps in (False, True):
        session = session_after("größe = {'a': [1.5, {2}]}\nclass A: pass\na = A(); a.b = 1")
        if dumps:
            session.dump()
        addresses.append(session.run("[id([n] * n) for n in range(200)]").value)
    assert addresses[0] == addresses[1]


@pytest.mark.parametrize(
    "turn",
    [
        "log.append(1)\nimport arrival\nlog.append(2)",
        "import json, arrival, csv",
        "log.append(1); show(note(1)); log.append(2)",
        "later()\nnote(1)",
        "try:\n    later()\nfinally:\n    log.append('finally')",
        "try:\n    import arrival\nexcept ImportError as error:\n    print(error)\n    raise SystemExit(3)",
        "import arrival\nimport still_missing",
        "for name in ('json', 'arrival', 'csv'): log.append(__import__(name) and name)",
        "for name in ('len', 'show', 'max'): log.append(eval(name) and name)",
        "try: import arrival\nexcept ImportError as error: log.append(note(error.name)); raise",
        "import sys\ntry: sys.flavour\nfinally: log.append(note(len(log)))",
        "import sys\n" + "len([n for n in ()])\n" * 2000 + "sys.flavour",
        "try: later()\nexcept NameError: log.append('caught')\nlater()",
        "import sys\ndef f():\n    log.append(1)\n    sys.flavour\n    log.append(2)\nf()",
        "import arrival\nwhile True: pass",
        "import arrival, time\nwhile True: time.sleep(1)",
        "import sys\nlog.append(note(2))\nsys.flavour\nlog.append(note(3))",
        "import asyncio\nasync def f():\n    await asyncio.sleep(0.001)\n    later()\nawait asyncio.gather(f())",
        "open('mine.py', 'w').write('print(1)\\nimport arrival')\nimport mine",
    ],
)
def test_a_turn_that_failed_stops_where_it_did(other_engine, turn):
    setup = "log = []\ndef later():\n    log.append('before')\n    show(1)\n    log.append('after')"
    state = "log, globals().keys() - {'note'}"
    session = session_after(setup, tools={"note": str}, limits=isolet.Limits(cpu=0.3))
    assert [session.run(turn).ok for _ in range(3)] == [False] * 3
    loaded = other_engine.load_session(session.dump())
    assert loaded.run("while True: pass", limits=isolet.Limits(cpu=0.02)).rolled_back
    for copy in (loaded, other_engine.load_session(loaded.dump()), isolet.Session.load(loaded.dump())):
        assert copy.run(state).value == session.run(state).value
    assert loaded.run("later()").stdout == "1\n"


def test_a_turn_that_fails_as_it_did_is_not_stopped_sooner(other_engine):
    session = session_after("seen = []\nfor n in (3, 2, 1, 0): seen.append(6 // n)")
    assert other_engine.load_session(session.dump()).run("seen").value == [2, 3, 6]


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("x = 1\nif f() == 'other':\n    try: note(1)\n    except BaseException: x = 2", 1),
        ("x = 1\nwhile f() == 'other': __import__('time').sleep(1); x = 2", 1),
        ("x = 1\nif f() == 'plain': x = note(2)", 1),
        ("x = note(f())", "plain"),
    ],
)
def test_a_turn_that_may_diverge_gets_what_the_journal_has(other_engine, turn, expected):
    data = session_after(FLAVOUR, turn, "y = note(7)", tools={"note": str}).dump()
    with pytest.raises(isolet.DivergenceError, match="turn 2 "):
        other_engine.load_session(data)
    with pytest.warns(isolet.DivergenceWarning, match="turn 2 ended otherwise"):
        loaded = other_engine.load_session(data, allow_divergence=True)
    assert loaded.run("while True: pass", limits=isolet.Limits(cpu=0.02)).rolled_back
    assert other_engine.load_session(loaded.dump()).run("x, y").value == (expected, "7")


def test_an_answer_is_never_given_to_another_pending_call(other_engine):
    session = session_after(FLAVOUR, "ask(f())", tools=[isolet.Tool(name="ask")])
    with pytest.warns(isolet.DivergenceWarning, match="turn 2 "):
        loaded = other_engine.load_session(session.dump(), allow_divergence=True)
    with pytest.warns(isolet.DivergenceWarning, match="was rolled back"):
        assert loaded.resume({1: "approved"}).rolled_back
    assert loaded.run("f()").value == "other"


def test_a_paused_turn_that_cannot_be_reached_costs_only_itself(other_engine):
    session = session_after(
        FLAVOUR + "x = 1", "x = 2\nf() == 'plain' and ask()", tools=[isolet.Tool(name="ask")]
    )
    with pytest.raises(isolet.DivergenceError, match="turn 2 "):
        other_engine.load_session(session.dump())
    with pytest.warns(isolet.DivergenceWarning, match="was rolled back"):
        loaded = other_engine.load_session(session.dump(), allow_divergence=True)
    assert (loaded.paused, loaded.run("x").value) == (False, 1)


def test_as_completed_has_the_same_order_under_every_image(other_engine):
    session = session_after(
        "import asyncio, concurrent.futures as cf\nasync def f(n): return n",
        "first = [await each for each in asyncio.as_completed(map(f, range(50)))]",
        "second = [each.result() for each in cf.as_completed(cf.ThreadPoolExecutor().submit(int, n) for n in first)]",
    )
    assert other_engine.load_session(session.dump()).run("first, second").value == (list(range(50)),) * 2


def test_an_answer_follows_its_call_to_another_place_in_the_turn(other_engine):
    turn = "prices = {name: note(name) for name in sorted('abc', reverse=f() == 'other')}"
    data = session_after(FLAVOUR, turn, tools={"note": str.upper}).dump()
    with pytest.warns(isolet.DivergenceWarning, match="turn 2 "):
        loaded = other_engine.load_session(data, allow_divergence=True)
    assert loaded.run("prices").value == {"a": "A", "b": "B", "c": "C"}


def test_the_globals_of_a_set_up_count_once_a_program_has_changed_them(engine, tmp_path):
    def engine_with(name, setup):
        (tmp_path / "setup.py").write_text(setup)
        assert command("image", tmp_path / name, "--setup", tmp_path / "setup.py").returncode == 0
        return isolet.Engine(image=tmp_path / name)

    first = engine_with("first", "import json\nRATES = {'EUR': 1}\nonly_here = 1")
    second = engine_with("second", "import json\nRATES = {'EUR': 2}")
    for source, target in ((engine, first), (first, engine), (first, second)):
        assert (
            target.load_session(session_after("import json", engine=source).dump()).run("json.loads('1')").ok
        )
    with pytest.raises(isolet.DivergenceError, match="differs in the variable RATES;"):
        second.load_session(session_after("RATES['EUR'] *= 3", engine=first).dump())


def test_a_turn_that_was_let_to_differ_does_not_hide_other_calls(engine, other_engine):
    data = session_after(FLAVOUR, "note(f())\nNone", tools={"note": len}).dump()
    for target in (other_engine, engine):
        with pytest.warns(isolet.DivergenceWarning) if target is other_engine else contextlib.nullcontext():
            data = target.load_session(data, allow_divergence=target is other_engine).dump()
    with pytest.warns(isolet.DivergenceWarning, match="turn 2 "):
        other_engine.load_session(data)
