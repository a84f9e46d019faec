"""The science image does what the default one does."""

import threading

import pytest

import isolet
from cli.command import output
from service.client import Server
from support import value_of

SUM = "import pandas as pd\npd.Series(range(100_000)).sum()"
DRAW = "import numpy as np\nnp.random.rand(), np.random.randn(), np.random.default_rng().random()"


def test_the_command_and_the_service_select_it():
    assert output("run", "--image", "science", "-c", SUM) == "4999950000\n"
    with Server("--image", "science") as server:
        assert server.run(SUM)["value"] == 4_999_950_000


@pytest.mark.parametrize("mode", ["reset", "cow", "copy"])
def test_nothing_reaches_the_next_run(mode):
    source = """
import numpy as np, pandas as pd
before = pd.options.display.max_rows, np.geterr()["divide"], hasattr(np, "mark")
pd.options.display.max_rows, np.mark = 1, np.seterr(all="raise")
before
"""
    with isolet.Engine(image="science", restore=mode, verify=True) as engine:
        assert [value_of(engine.run(source)) for _ in range(2)] == [(60, "warn", False)] * 2


def test_the_packages_are_imported_and_the_namespace_is_clean(science):
    source = "import sys\n{'numpy.random', 'pandas'} <= set(sys.modules), sorted(globals())"
    assert value_of(science.run(source)) == (True, isolet.run(source).value[1])


def test_every_public_name_is_there(science):
    assert value_of(science.run("from numpy import *\nfrom pandas import *\nSeries(arange(3)).sum()")) == 3


def test_each_run_has_new_random_numbers_unless_it_has_a_seed(science):
    assert len({number for _ in range(4) for number in value_of(science.run(DRAW))}) == 12
    assert value_of(science.run(DRAW, seed=1)) == value_of(science.run(DRAW, seed=1))
    assert len({value_of(science.run(SUM[:-5] + "sample(3).sum()")) for _ in range(3)}) > 1


def test_a_session_keeps_frames_and_a_seed_through_a_fork_and_a_dump(science):
    with science.session() as session:
        value_of(
            session.run("import numpy as np, pandas as pd\nframe = pd.DataFrame({'a': np.random.rand(3)})")
        )
        value_of(session.run("np.random.seed(0)"))
        source = "frame.a.sum(), np.random.rand()"
        with session.fork() as twin, science.load_session(session.dump()) as loaded:
            values = {value_of(each.run(source)) for each in (session, twin, loaded)}
    ((_, drawn),) = values
    assert drawn == 0.5488135039273248


def test_a_paused_run_is_replayed_with_its_random_numbers(science):
    paused = science.run("import numpy as np\nx = np.random.rand(2)\nask(x) == x", tools={"ask": None})
    (call,) = paused.pending
    assert value_of(science.resume(paused.dump(), {call.id: call.args[0]})) == [True, True]


def test_early_reads_start_together(science):
    barrier = threading.Barrier(4, timeout=20)

    def price(item):
        barrier.wait()
        return item * 2

    source = "import pandas as pd\nitems = pd.DataFrame({'id': range(4)})\npd.Series([price(n) for n in items.id]).sum()"
    assert value_of(science.run(source, tools=[isolet.Tool(price, early=True)])) == 12


def test_the_cpu_limit_stops_a_long_product(science):
    result = science.run(
        "import numpy as np\na = np.ones((4000, 4000))\na @ a", limits=isolet.Limits(cpu=0.5)
    )
    assert (result.error.kind, result.stats.cpu < 2) == ("cpu", True)


@pytest.mark.parametrize(
    "use", ["import seaborn", "frame.plot()", "frame.to_excel('a.xlsx')", "frame.to_markdown()"]
)
def test_an_error_names_the_image_that_has_the_package(science, use):
    result = science.run(f"import pandas as pd\nframe = pd.DataFrame([1])\n{use}")
    assert "the image 'analysis' has that package" in result.error.message
