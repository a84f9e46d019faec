"""The HTTP service."""

import asyncio
import contextlib
import hashlib
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from tests.python.service.postgres import Postgres

from ..rows import AtLeast, AtMost, Row, UnavailableError
from ..timing import check, time_once, unique
from .start import COMMAND

SCRIPT = Path(__file__).parents[1] / "wrk.lua"
LOOPS = 32
CONNECTIONS = 32
TENANTS = ("first", "second")  # the key of each is its name


@contextlib.contextmanager
def service(*options: str) -> Iterator[str]:
    """The address of a new service."""
    environment = {name: value for name, value in os.environ.items() if name != "ISOLET_TOKEN"}
    command = [str(COMMAND), "serve", "--listen", "127.0.0.1:0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr
        try:
            yield next(line for line in process.stderr if "listening" in line).split("http://")[1].strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def service_of_tenants(state: str | None = None) -> Iterator[str]:
    """With an audit log. A `state` that is no URL is a file on the disk of the build."""
    with tempfile.TemporaryDirectory(dir=COMMAND.parent) as folder:
        Path(folder, "tenants").write_text(
            "".join(
                f"[{name}]\nkey = sha256:{hashlib.sha256(name.encode()).hexdigest()}\n" for name in TENANTS
            )
        )
        options = ["--state", state if "://" in state else f"{folder}/{state}"] if state else []
        with service(
            "--config", f"{folder}/tenants", "--audit", f"{folder}/audit", "--cpu", "inf", *options
        ) as address:
            yield address


def send(address: str, path: str, body: object, tenant: str = TENANTS[0]) -> HTTPConnection:
    connection = HTTPConnection(address)
    connection.request("POST", path, json.dumps(body).encode(), {"Authorization": f"Bearer {tenant}"})
    return connection


def post(address: str, path: str, body: object) -> Any:
    with contextlib.closing(send(address, path, body)) as connection:
        return json.load(connection.getresponse())


def wrk(address: str, path: str) -> dict[str, float]:
    if not shutil.which("wrk"):
        raise UnavailableError("wrk is not installed")
    command = [
        "wrk",
        "--threads",
        "1",
        "--connections",
        str(CONNECTIONS),
        "--duration",
        "2s",
        "--script",
        str(SCRIPT),
    ]
    command += ["--header", f"Authorization: Bearer {TENANTS[0]}"]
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


def with_tenants() -> Iterator[float]:
    with service_of_tenants() as address:
        while True:
            yield wrk(address, "/v1/run")["rate"]


def beside_endless_loops(count: int, start: Callable[[], AbstractContextManager[str]]) -> Iterator[float]:
    """Where there are tenants, the loops are another's, and their start is timed too."""

    def add() -> object:
        return post(address, "/v1/run", {"source": unique("1 + 1")})["value"]

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with start() as address:
        while True:
            time_once(add, 2)
            loops = [
                send(address, "/v1/run", {"source": unique("while True: pass")}, TENANTS[1])
                for _ in range(count)
            ]
            if start is service:
                time_once(add, 2)  # one tenant's runs start in order, so after this the loops are running
            slowest = max(time_once(add, 2) for _ in range(500))
            for loop in loops:
                loop.close()
            time.sleep(1)  # for the loops to end
            yield slowest


async def take_turns(addresses: list[str], session: str) -> int:
    """For two seconds, at these addresses in turn. wrk cannot keep each connection to a session of its own."""
    streams = [await asyncio.open_connection(*address.split(":")) for address in addresses]
    head = f"POST /v1/sessions/{session}/run HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TENANTS[0]}\r\n"
    count, end = 0, time.perf_counter() + 2
    while time.perf_counter() < end:
        reader, writer = streams[count % len(streams)]
        body = json.dumps({"source": unique("x += 1\nx" if count else "x = 1\nx")})
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        await reader.readuntil(b"\r\n\r\n")
        count += 1
        check(json.loads(await reader.readline()).get("value"), count)
    for _, writer in streams:
        writer.close()
    return count


async def rate_of_turns(addresses: list[str]) -> float:
    sessions = [post(addresses[0], "/v1/sessions", {})["session"] for _ in range(CONNECTIONS)]
    start = time.perf_counter()
    counts = await asyncio.gather(*(take_turns(addresses, session) for session in sessions))
    return sum(counts) / (time.perf_counter() - start)


def turns(state: str | None, replicas: int = 1) -> Iterator[float]:
    with contextlib.ExitStack() as stack:
        addresses = [stack.enter_context(service_of_tenants(state)) for _ in range(replicas)]
        while True:
            yield asyncio.run(rate_of_turns(addresses))


def turns_on_postgres(replicas: int) -> Iterator[float]:
    with contextlib.closing(Postgres()) as postgres:
        yield from turns(postgres.database(), replicas)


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
        "The same runs, with tenants and the audit log",
        {"Isolet": with_tenants},
        AtLeast(8000),
        "rate",
        rounds=3,
        pinned=False,
    ),
    Row(
        f"The slowest of 500 `1 + 1` beside {LOOPS} endless loops",
        {"Isolet": partial(beside_endless_loops, LOOPS, service)},
        AtMost(0.1),
        pinned=False,
    ),
    Row(
        "The same beside another tenant's 1,000",
        {"Isolet": partial(beside_endless_loops, 1000, service_of_tenants)},
        AtMost(0.05),
        rounds=3,
        pinned=False,
    ),
    *(
        Row(title, {"Isolet": measure}, target, "rate", rounds=3, pinned=False)
        for title, measure, target in [
            (f"Turns of `x += 1` over {CONNECTIONS} sessions, in memory", partial(turns, None), None),
            ("The same in SQLite", partial(turns, "state.db"), AtLeast(1000)),
            ("The same in PostgreSQL", partial(turns_on_postgres, 1), None),
            ("The same, with each turn on the other of two replicas", partial(turns_on_postgres, 2), None),
        ]
    ),
]
