import textwrap

import pytest

import isolet
from support import value_of

IMPORTS = "import io, matplotlib.pyplot as plt, numpy as np, pandas as pd\n"


@pytest.fixture(scope="session")
def analysis():
    with isolet.Engine(image="analysis") as engine:
        yield engine


@pytest.fixture
def run(analysis):
    """The result of an indented program, with `io`, `plt`, `np` and `pd` imported."""
    return lambda source, **options: analysis.run(IMPORTS + textwrap.dedent(source), **options)


@pytest.fixture
def evaluate(run):
    """The value of such a program, which must succeed without a warning."""

    def value(source, **options):
        result = run(source, **options)
        found = value_of(result)
        assert (result.stderr, result.value_is_repr) == ("", False)
        return found

    return value
