"""Starting a process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..peers import Peer, for_peers
from ..rows import AtMost, Faster, Row, UnavailableError
from ..timing import time_each, time_once, unique

COMMAND = Path(__file__).parents[2] / "build/isolet"


def launches(*command: str | Path, source: str) -> Iterator[float]:
    # An installed package has its bytecode cached, and the first launch sees to that.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def launch() -> bytes:
        return subprocess.check_output([*command, unique(source)], env=environment).strip()

    time_once(launch, b"2")
    while True:
        yield time_each(launch, b"2")


def new_python(peer: Peer) -> Iterator[float]:
    peer.close()
    return launches(sys.executable, "-c", source=peer.first_result)


def command() -> Iterator[float]:
    if not COMMAND.exists():
        raise UnavailableError(f"{COMMAND} is not built")
    yield from launches(COMMAND, "run", "-c", source="print(1 + 1)")


ROWS = [
    Row("A new Python process, to its first result and exit", for_peers(new_python), Faster(2)),
    Row("`isolet run -c`", {"Isolet": command}, AtMost(0.015)),
]
