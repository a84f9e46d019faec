"""Charts, statistics and machine learning."""

import functools
import importlib.util
import tempfile
from collections.abc import Iterator

import isolet

from ..peers import Isolet, WasiPython
from ..rows import Faster, Row, UnavailableError
from ..workloads import Program
from .science import WARM, fresh, warm

CHART = """import io, matplotlib.pyplot as plt, numpy as np
waits = np.random.default_rng(1).gamma([2, 3, 5], size=(200, 3))
figure, axes = plt.subplots()
axes.boxplot(waits, notch=True, tick_labels=["bus", "tram", "ferry"])
axes.annotate("longest", (3, waits.max()), (2, waits.max()), arrowprops={"arrowstyle": "->"})
axes.set(ylabel="minutes")
figure.savefig(file := io.BytesIO(), format="png")
plt.close(figure)
file.getvalue()[1:4].decode()"""
STATISTICS = """import numpy as np
from scipy import optimize, stats
random = np.random.default_rng(1)
test = stats.ttest_ind(random.normal(0, 1, 500), random.normal(0.5, 1, 500))
x = np.linspace(0, 4, 100)
y = 2.5 * np.exp(-1.3 * x) + random.normal(0, 0.01, 100)
found, _ = optimize.curve_fit(lambda x, height, rate: height * np.exp(-rate * x), x, y)
bool(test.pvalue < 0.001), found.round(1).tolist()"""
FOREST = """import numpy as np
from sklearn.ensemble import RandomForestClassifier
rows = np.random.default_rng(1).normal(size=(1000, 8))
labels = rows[:, 0] * rows[:, 1] > 0
forest = RandomForestClassifier(50, random_state=1).fit(rows[:800], labels[:800])
bool(forest.score(rows[800:], labels[800:]) > 0.75)"""


class Analysis(Isolet):
    def __init__(self) -> None:
        try:
            super().__init__(image="analysis")
        except isolet.ImageError as error:
            raise UnavailableError(f"{error}; run make analysis") from error


class WasiPythonWithCache(WasiPython):
    """matplotlib needs a folder to write to. This one lasts, so its list of fonts is made only once."""

    def __init__(self) -> None:
        super().__init__()
        self.options = {
            "root": self.enter_context(tempfile.TemporaryDirectory()),
            "env": {"MPLCONFIGDIR": "/cache"},
        }


def native(program: Program) -> Iterator[float]:
    if not importlib.util.find_spec("sklearn"):
        raise UnavailableError("these packages need Python 3.12 or later as the host")
    importlib.import_module("matplotlib").use("Agg")
    yield from warm(program)


def row(title: str, source: str, expected: object) -> Row:
    program = Program(source, expected, {})
    columns = {make.name: functools.partial(fresh, make, program) for make in (Analysis, WasiPythonWithCache)}
    return Row(title, {**columns, WARM: functools.partial(native, program)}, Faster(1 / 3, WARM))


ROWS = [
    row("Draw a box plot and save it as a PNG", CHART, "PNG"),
    row("A t-test and a curve fit", STATISTICS, (True, [2.5, 1.3])),
    row("Fit a random forest of 50 trees to 800 rows", FOREST, True),
]
