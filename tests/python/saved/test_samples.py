"""What the first release saved, under either of its images, opens whole under the default image."""

import pytest

from saved.samples import DRAWN_AFTER_FAILING, SESSIONS, check_paused_runs, check_session, sample
from support import value_of


@pytest.mark.parametrize("name", SESSIONS)
def test_a_session_holds_what_it_did(engine, name):
    check_session(engine, name)


def test_paused_runs_go_on(engine):
    check_paused_runs(engine)


def test_a_turn_that_lacked_numpy_fails_again(engine):
    session = engine.load_session(sample("wanting"))
    assert value_of(session.run("a, drawn, 'b' in globals()")) == (1, DRAWN_AFTER_FAILING, False)
