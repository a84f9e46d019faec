"""Fixtures for all of the Python tests."""

import pytest

import isolet
from support import MODES


@pytest.fixture(scope="session")
def engine():
    """The default engine, which `isolet.run` uses too."""
    return isolet.default_engine()


@pytest.fixture(scope="module", params=MODES)
def verified_engine(request):
    """An engine in each restore mode, which compares every restored isolate with the image."""
    with isolet.Engine(restore=request.param, verify=True) as engine:
        yield engine


@pytest.fixture
def session():
    with isolet.Session() as session:
        yield session
