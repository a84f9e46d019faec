"""Sessions move between the default image and this one, also from the first release."""

import pytest

import isolet
from saved.samples import DRAWN_AFTER_FAILING, SESSIONS, check_paused_runs, check_session, sample
from support import value_of

DRAW = """
import os, random, secrets, sqlite3, uuid
[noise] = sqlite3.connect(":memory:").execute("select random()").fetchone()
drawn = os.urandom(8), uuid.uuid4().hex, secrets.token_hex(), random.random(), noise
drawn
"""


@pytest.mark.parametrize("name", SESSIONS)
def test_a_session_of_the_first_release_holds_what_it_did(science, name):
    check_session(science, name)


def test_its_paused_runs_go_on(science):
    check_paused_runs(science)


def test_its_numpy_generators_go_on_where_they_were(science):
    session = science.load_session(sample("science-numpy"))
    assert value_of(session.run("drawn[0], first[0], second, np.random.rand(), rng.random()")) == (
        "2562cd8329c247cc95f50437cff1b8db",
        0.4626314648860772,
        [12, 24, 97, 61],
        0.8481917802604505,
        0.40010476332699396,
    )


def test_its_turn_that_lacked_numpy_is_named_and_loses_nothing(science):
    with pytest.warns(isolet.DivergenceWarning, match=r"\bturn 1\b"):
        session = science.load_session(sample("wanting"))
    assert value_of(session.run("a, drawn")) == (1, DRAWN_AFTER_FAILING)


def test_a_seed_gives_the_same_values_under_both_images(engine, science):
    assert value_of(science.run(DRAW, seed=5)) == value_of(engine.run(DRAW, seed=5))


def test_random_values_last_from_one_image_to_the_other(engine, science):
    for first, second in (engine, science), (science, engine):
        with first.session() as session:
            drawn = value_of(session.run(DRAW))
            assert value_of(second.load_session(session.dump()).run("drawn")) == drawn


def test_a_turn_that_lacked_numpy_stops_where_it_did(science, session):
    assert session.run("a = 1\nimport numpy\nb = 2").error.type == "ModuleNotFoundError"
    loaded = science.load_session(session.dump())
    assert value_of(loaded.run("a, {'numpy', 'b'} & set(globals())")) == (1, set())
