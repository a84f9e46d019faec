"""Measures Isolet beside its peers. docs/performance.md has the method."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys

from . import groups, report
from .rows import Row


def take_round(worker: "subprocess.Popen[str]") -> float | str:
    """A figure, or why there can be none."""
    assert worker.stdin
    assert worker.stdout
    print(file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        sys.exit(f"bench: this measure failed: {worker.args!r}")
    return json.loads(line)  # type: ignore[no-any-return]


def measure(group: str, number: int, row: Row, columns: list[str]) -> dict[str, float]:
    rounds: dict[str, list[float]] = {column: [] for column in columns}
    workers = {}
    with contextlib.ExitStack() as stack:
        for _ in range(row.rounds):
            for column in list(rounds):
                if column not in workers:
                    command = [sys.executable, "-m", "bench.worker", group, str(number), column]
                    pipe = subprocess.PIPE
                    workers[column] = stack.enter_context(
                        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
                    )
                if isinstance(figure := take_round(workers[column]), str):
                    print(f"bench: no figure for {column}: {figure}", file=sys.stderr)
                    del rounds[column]
                else:
                    rounds[column].append(figure)
    return {column: statistics.median(figures) for column, figures in rounds.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"of {', '.join(groups.names())}; all by default"
    )
    parser.add_argument("--row", default="", metavar="TEXT", help="only the rows with this in their title")
    parser.add_argument("--beside", metavar="A,B", help="only these columns beside Isolet's")
    parser.add_argument(
        "--write", action="store_true", help="put these groups' tables into docs/performance.md"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups.names()):
        parser.error(f"there is no group {unknown.pop()!r}; there are {', '.join(groups.names())}")
    if arguments.write and (arguments.row or arguments.beside is not None):
        parser.error("--write needs whole groups, so it cannot go with --row or --beside")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    wanted = f"isolet,{arguments.beside}".lower().split(",")
    print(report.machine())
    for group in arguments.groups or groups.names():
        print(f"\n{groups.title(group)}", flush=True)
        results = []
        for number, row in enumerate(groups.rows(group)):
            if arguments.row in row.title:
                columns = [
                    name for name in row.measures if arguments.beside is None or name.lower() in wanted
                ]
                results.append((row, measure(group, number, row, columns)))
                print(report.line(*results[-1]), flush=True)
        if arguments.write:
            report.write(group, results)


if __name__ == "__main__":
    main()
