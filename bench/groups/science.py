"""NumPy and pandas."""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

import isolet

from ..peers import Fork, Isolet, Peer, WasiPython, as_text
from ..rows import AtMost, Faster, Measure, Row, UnavailableError
from ..timing import time_each, unique
from ..workloads import Program
from .fresh import fresh_runs

WARM = "native, warm"
PRODUCT = Program(
    "import numpy as np\n"
    "grid = np.arange(10_000, dtype=np.float64).reshape(100, 100)\n"
    "int((grid @ grid.T).trace())",
    sum(n * n for n in range(10_000)),
    {},
)
GROUPS = Program(
    "import io, pandas as pd\npd.read_csv(io.StringIO(text)).groupby('shop')['count'].sum().to_dict()",
    {f"shop {shop}": sum(n % 7 for n in range(shop, 100, 5)) for shop in range(5)},
    {"text": "id,shop,count,price\n" + "".join(f"{n},shop {n % 5},{n % 7},{n}.25\n" for n in range(100))},
)


class Science(Isolet):
    def __init__(self) -> None:
        super().__init__(image="science")


class NativeFork(Fork):
    def __init__(self) -> None:
        super().__init__()
        import_natively()


def import_natively() -> None:
    if not importlib.util.find_spec("pandas"):
        raise UnavailableError("pandas needs Python 3.11 or later as the host")
    importlib.import_module("pandas")


def fresh(make: type[Peer], program: Program) -> Iterator[float]:
    with make() as peer:
        if make is NativeFork:  # its children then start with all that the program loads
            natively(program)
        yield from fresh_runs(program, peer)


def natively(program: Program) -> Any:
    statements, last = as_text(unique(program.source), {})
    names = dict(program.inputs)
    exec(statements, names)
    return eval(last, names)


def warm(program: Program) -> Iterator[float]:
    import_natively()
    while True:
        yield time_each(lambda: natively(program), program.expected)


def columns(program: Program) -> dict[str, Measure]:
    measures: dict[str, Measure] = {
        make.name: functools.partial(fresh, make, program) for make in (Science, WasiPython, NativeFork)
    }
    return measures | {WARM: functools.partial(warm, program)}


def large_frame() -> Iterator[float]:
    import_natively()
    numbers = importlib.import_module("numpy").random.default_rng(1).random((1_000_000, 5))
    inputs = {"frame": importlib.import_module("pandas").DataFrame(numbers)}
    limits = isolet.Limits(message=54_000_000)
    with isolet.Engine(image="science") as engine:
        while True:
            yield time_each(
                lambda: engine.run("frame.size", inputs=inputs, limits=limits, frames=True).value,
                numbers.size,
            )


ROWS = [
    Row("A product of two 100 × 100 matrices", columns(PRODUCT), Faster(200, WasiPython.name)),
    Row("`read_csv` and `groupby` of 100 rows", columns(GROUPS), Faster(1 / 4, WARM)),
    Row("A frame of a million rows and five columns, as an input", {"Isolet": large_frame}, AtMost(0.3)),
]
