"""The HTTP service."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from ..rows import AtLeast, AtMost, Row, UnavailableError
from ..timing import check, time_once, unique
from .start import COMMAND

SCRIPT = Path(__file__).parents[1] / "wrk.lua"
LOOPS = 32


@contextlib.contextmanager
def service() -> Iterator[str]:
    """The address of a new service with the default options."""
    environment = {name: value for name, value in os.environ.items() if name != "ISOLET_TOKEN"}
    command = [str(COMMAND), "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr
        try:
            yield next(line for line in process.stderr if "listening" in line).split("http://")[1].strip()
        finally:
            process.terminate()


def wrk(address: str, path: str) -> dict[str, float]:
    if not shutil.which("wrk"):
        raise UnavailableError("wrk is not installed")
    command = ["wrk", "--threads", "1", "--connections", "32", "--duration", "2s", "--script", str(SCRIPT)]
    report = subprocess.check_output([*command, f"http://{address}{path}"])
    figures: dict[str, float] = json.loads(report.splitlines()[-1])
    check(figures["wrong"], 0)
    return figures


def under_load(path: str, figure: str) -> Iterator[float]:
    with service() as address:
        while True:
            yield wrk(address, path)[figure]


def cost_in_health_checks() -> Iterator[float]:
    with service() as address:
        while True:
            yield wrk(address, "/healthz")["rate"] / wrk(address, "/v1/run")["rate"]


def beside_endless_loops() -> Iterator[float]:
    def send(source: str) -> HTTPConnection:
        connection = HTTPConnection(address)
        connection.request("POST", "/v1/run", json.dumps({"source": unique(source)}).encode())
        return connection

    def add() -> object:
        with contextlib.closing(send("1 + 1")) as connection:
            return json.load(connection.getresponse())["value"]

    with service() as address:
        while True:
            loops = [send("while True: pass") for _ in range(LOOPS)]
            time_once(add, 2)  # runs start in order, so after this the loops are running
            slowest = max(time_once(add, 2) for _ in range(200))
            for loop in loops:
                loop.close()
            yield slowest


def loaded(figure: str) -> dict[str, partial[Iterator[float]]]:
    return {
        "Isolet": partial(under_load, "/v1/run", figure),
        "`/healthz`": partial(under_load, "/healthz", figure),
    }


ROWS = [
    Row(
        "Sum of 32 squares, at 32 connections", loaded("rate"), AtLeast(8000), "rate", rounds=3, pinned=False
    ),
    Row("Its 99th percentile", loaded("p99"), AtMost(0.01), rounds=3, pinned=False),
    Row(
        "Its cost over that of `/healthz`",
        {"Isolet": cost_in_health_checks},
        unit="times",
        rounds=3,
        pinned=False,
    ),
    Row(
        f"The slowest of 200 `1 + 1` beside {LOOPS} endless loops",
        {"Isolet": beside_endless_loops},
        AtMost(0.1),
        pinned=False,
    ),
]
