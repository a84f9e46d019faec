"""Python's own speed."""

import contextlib
import functools
import io
import statistics
import sys
import sysconfig
import time
from collections.abc import Iterator
from importlib import resources

import isolet

from ..rows import AtMost, Row, UnavailableError
from ..timing import time_once, unique

# Programs of pyperformance, and what to compute with each. Those that give no value check their own, and
# raise or print if it is wrong.
PROGRAMS = {
    "coroutines": "try: fibonacci(24).send(None)\nexcept StopIteration as stop: result = stop.value",
    "deltablue": "result = delta_blue(2000)",
    "fannkuch": "result = fannkuch(8)",
    "float": "result = repr(benchmark(50_000))",
    "generators": "result = sum(tree(range(50_000)))",
    "go": "result = versus_cpu()",
    "hexiom": "result = main(10, 25) > 0",
    "meteor_contest": "board, cti, pieces = get_puzzle(WIDTH, HEIGHT)\n"
    "result = bench_meteor_contest(1, board, pieces, SOLVE_ARG, get_footprints(board, cti, pieces),"
    " get_senh(board, cti)) > 0",
    "nbody": "offset_momentum(BODIES['sun'])\nadvance(0.01, 10_000)\nresult = round(report_energy(), 9)",
    "nqueens": "result = list(n_queens(8))",
    "pidigits": "result = calc_ndigits(1200)",
    "richards": "result = Richards().run(2)",
    "spectral_norm": "result = round(sum(eval_AtA_times_u([1] * 400)), 9)",
}


def source_of(name: str) -> str:
    text = (
        resources.files("pyperformance") / f"data-files/benchmarks/bm_{name}/run_benchmark.py"
    ).read_text()
    definitions = text.partition("\nif __name__ ==")[0].replace("import pyperf", "import time as pyperf")
    return f"{definitions}\n{PROGRAMS[name]}"


def against_native(name: str) -> float:
    def sandboxed() -> object:
        result = isolet.run(source)
        return result.error or (result.value, result.stdout)

    source, names = unique(source_of(name)), {"__name__": "__main__", "result": None}
    with contextlib.redirect_stdout(io.StringIO()) as output:
        start = time.perf_counter()
        exec(source, names)
        native = time.perf_counter() - start
    return time_once(sandboxed, (names["result"], output.getvalue())) / native


def slowdown(*names: str) -> Iterator[float]:
    if sys.version_info[:2] != (3, 13) or "--enable-optimizations" not in sysconfig.get_config_var(
        "CONFIG_ARGS"
    ):
        raise UnavailableError(
            "BENCH_PYTHON must be a Python 3.13 that was built with --enable-optimizations"
        )
    isolet.run("")
    while True:
        yield statistics.geometric_mean(map(against_native, names))


ROWS = [
    Row(
        "Geometric mean, against native",
        {"Isolet": functools.partial(slowdown, *PROGRAMS)},
        AtMost(1.55),
        "times",
    ),
    *(Row(name, {"Isolet": functools.partial(slowdown, name)}, unit="times") for name in PROGRAMS),
]
