"""A source that comes again is not compiled again, and nothing but the time can tell."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import isolet
from support import value_of

TIMES = 5
ADDRESSES = "def f(): pass\n[id(f), id(f.__code__), id([]), id(object()), id(bytes(9999)), inputs.get('n')]"


@pytest.fixture
def engine():
    with isolet.Engine(verify=True) as engine:
        yield engine


@pytest.mark.parametrize("options", [{}, {"tools": [len], "env": {"A": "b"}, "argv": ["a.py", "c"]}])
def test_every_run_has_the_addresses_of_one_that_was_compiled(engine, options):
    with isolet.Engine(program_cache=0) as plain:
        for n in [1, "x" * 999, None, [2.5] * 99, 1]:
            ours, theirs = (each.run(ADDRESSES, inputs={"n": n}, **options) for each in (engine, plain))
            assert value_of(ours) == value_of(theirs)
            assert ours.value[-1] == n


def test_a_session_replays_its_first_turn_to_the_same_addresses(engine):
    for _ in range(TIMES):
        session = engine.session()
        address = value_of(session.run("x = object()\nid(x)"))
    with isolet.Engine() as other:
        assert value_of(other.load_session(session.dump()).run("id(x)")) == address


def test_no_run_has_anything_of_the_last(engine):
    source = "import os, random\nseen = [*globals().get('seen', []), input(), *os.listdir()]\nseen, random.random()"
    values = [value_of(engine.run(source, stdin=f"{n}\n", files={f"f{n}": b""})) for n in range(TIMES)]
    assert [seen for seen, _ in values] == [[str(n), f"f{n}"] for n in range(TIMES)]
    assert len({number for _, number in values}) == TIMES


def test_all_else_that_a_run_is_given_counts(engine):
    source = "import os, sys\nos.environ.get('A'), sys.argv, sys.maxsize > 2**32, 'abs' in globals()"
    cases = [
        {},
        {"env": {"A": "1"}},
        {"env": {"A": "2"}},
        {"argv": ["a"]},
        {"wide_maxsize": True},
        {"tools": [abs]},
    ]
    values = [[value_of(engine.run(source, **case)) for _ in range(TIMES)] for case in cases]
    assert [len(set(map(repr, each))) for each in values] == [1] * len(cases)
    assert len({repr(each[0]) for each in values}) == len(cases)


def test_warnings_and_syntax_errors_come_every_time(engine):
    assert ["SyntaxWarning" in engine.run("1 is 1").stderr for _ in range(TIMES)] == [True] * TIMES
    assert len({engine.run("def f(:").error.traceback for _ in range(TIMES)}) == 1
    for _ in range(TIMES):
        session = engine.session()
        assert session.run("def f(:", inputs={"n": 1}).error.type == "SyntaxError"
        assert value_of(session.run("n")) == 1


def test_a_lack_of_memory_is_not_remembered(engine):
    source = "[" + "0," * 100_000 + "] and 1"
    tight = isolet.Limits(memory=engine.info.initial_memory)
    for limits, kind in [(tight, "memory")] * 3 + [(None, None)] * 3 + [(tight, "memory")]:
        error = engine.run(source, limits=limits).error
        assert (error and error.kind) == kind


def test_threads_share_a_small_cache():
    def work(seed):
        chance = random.Random(seed)
        for n in (chance.randrange(40) for _ in range(500)):
            assert value_of(engine.run(f"def f(): return {n}\nf() + n", inputs={"n": seed})) == n + seed

    with isolet.Engine(program_cache=1 << 20) as engine, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
