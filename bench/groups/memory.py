"""Memory."""

import asyncio
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .. import workloads
from ..peers import Isolet, Peer, for_peers
from ..rows import AtMost, Row
from ..timing import check, unique
from ..workloads import Program

AT_ONCE = 10_000
# Some peers need a process for each session.
PEERS_AT_ONCE = 50


def footprint(process: int) -> int:
    """The proportional set size and the page tables of a process and all of its descendants."""
    folder = Path(f"/proc/{process}")
    text = (folder / "smaps_rollup").read_text() + (folder / "status").read_text()
    children = " ".join(path.read_text() for path in folder.glob("task/*/children")).split()
    own = sum(map(int, re.findall(r"^(?:Pss|VmPTE):\s*(\d+)", text, re.MULTILINE))) << 10
    return own + sum(footprint(int(child)) for child in children)


def idle_sessions(program: Program, peer: Peer) -> Iterator[float]:
    sessions = []

    def add(count: int) -> int:
        for _ in range(count):
            sessions.append(peer.session())
            check(sessions[-1](unique(f"x = 7\n{program.source}"), {}), program.expected)
        return footprint(os.getpid())

    count = AT_ONCE if isinstance(peer, Isolet) else PEERS_AT_ONCE
    before = add(1)
    each = (add(count) - before) / count
    check({session("x", {}) for session in sessions}, {7})
    yield each


async def wait_together(program: Program, peer: Isolet) -> float:
    import isolet

    statements, _, last = f"\n{program.source}".rstrip().rpartition("\n")
    arrived, go = asyncio.Semaphore(0), asyncio.Event()

    async def wait() -> None:
        arrived.release()
        await go.wait()

    tools, limits = {**workloads.TOOLS, "wait": wait}, isolet.Limits(wall=600)
    before, runs = footprint(os.getpid()), []
    for _ in range(AT_ONCE):
        source = unique(f"{statements}\nawait wait()\n{last}")
        runs.append(asyncio.create_task(peer.engine.arun(source, tools=tools, limits=limits)))
        await asyncio.wait_for(arrived.acquire(), 10)
    await asyncio.sleep(0.5)
    each = (footprint(os.getpid()) - before) / AT_ONCE
    go.set()
    for result in await asyncio.gather(*runs):
        check(result.value, program.expected)
    return each


def waiting_runs(program: Program, peer: Isolet) -> Iterator[float]:
    yield asyncio.run(wait_together(program, peer))


def idle(title: str, program: Program) -> Row:
    measures = for_peers(functools.partial(idle_sessions, program))
    return Row(title, measures, AtMost(450 << 10), "bytes", rounds=1)


def waiting(title: str, program: Program) -> Row:
    measures = for_peers(functools.partial(waiting_runs, program), Isolet)
    return Row(title, measures, AtMost(450 << 10), "bytes", rounds=1)


ROWS = [
    idle("An idle session", workloads.TRIVIAL),
    idle("The same, after the agent program", workloads.AGENT),
    waiting("A run that has awaited a tool for half a second", workloads.TRIVIAL),
    waiting("The same, after the agent program", workloads.AGENT),
]
