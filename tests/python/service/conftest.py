import contextlib

import pytest

from service.client import Server
from service.postgres import Postgres


@pytest.fixture(scope="module")
def server():
    """A service with the default options."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as postgres:
        yield postgres


def state_options(request, tmp_path_factory):
    if request.param == "postgres":
        return "--state", request.getfixturevalue("postgres").database()
    return ("--state", tmp_path_factory.mktemp("state") / "state.db") if request.param == "sqlite" else ()


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path_factory):
    """The options for a new database of each kind."""
    return state_options(request, tmp_path_factory)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def any_state(request, tmp_path_factory):
    """Those, and no options."""
    return state_options(request, tmp_path_factory)


@pytest.fixture(scope="module", params=["memory", "sqlite", "postgres"])
def any_server(request, tmp_path_factory):
    with Server(*state_options(request, tmp_path_factory)) as server:
        yield server
