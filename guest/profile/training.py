"""The work that both profiles are trained on. It holds no program of the benchmark."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import isolet

WORKLOADS = Path(__file__).with_name("workloads")
SHORT_ROUNDS = 150


def search(query: str, limit: int = 30) -> list[dict[str, object]]:
    return [
        {
            "id": n,
            "title": f"{query} café {n}",
            "price": n * 1.25,
            "tags": ["a", "b"][: n % 3],
            "sold": n % 2 == 0,
        }
        for n in range(limit)
    ]


def open_session(image: str) -> isolet.Session:
    return isolet.Engine(image=image).session(tools=[search], limits=isolet.Limits(cpu=600, wall=600))


def run(session: isolet.Session, source: str) -> Any:
    result = session.run(source, inputs={"count": 40, "who": "Ada"})
    if result.error:
        raise SystemExit(str(result.error))
    return result.value


def workloads(folder: Path = WORKLOADS) -> Iterator[list[str]]:
    """The turns of each. A short program's time goes to starting and compiling, so it has many."""
    for short in re.split(r"\n# ---\n", (folder / "short.txt").read_text()):
        yield [short] * SHORT_ROUNDS
    for path in sorted(folder.glob("*.py")):
        yield [path.read_text()]
