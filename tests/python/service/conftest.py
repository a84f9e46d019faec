import pytest

from service.client import Server


@pytest.fixture(scope="module")
def server():
    """A service with the default options."""
    with Server() as server:
        yield server
