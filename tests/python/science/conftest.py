import textwrap

import pytest

import isolet
from support import value_of


@pytest.fixture(scope="session")
def science():
    with isolet.Engine(image="science") as engine:
        yield engine


@pytest.fixture
def evaluate(science):
    """The value of an indented program that must succeed, with `np` and `pd` imported."""

    def run(source, **options):
        result = science.run("import numpy as np, pandas as pd\n" + textwrap.dedent(source), **options)
        assert not result.value_is_repr
        return value_of(result)

    return run


@pytest.fixture(scope="session")
def pd():
    return pytest.importorskip("pandas", reason="pandas 3 needs Python 3.11 on the host")
