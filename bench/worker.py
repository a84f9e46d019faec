"""The process of one cell of the table. For each line on stdin, it answers with one round's figure."""

import contextlib
import json
import os
import sys

from . import groups
from .rows import UnavailableError


def main(group: str, number: str, column: str) -> None:
    # What a measure prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    row = groups.rows(group)[int(number)]
    if row.pinned:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    figures = row.measures[column]()
    with answers, contextlib.closing(figures):  # type: ignore[type-var]
        for _ in sys.stdin:
            try:
                answer: float | str = next(figures)
            except (ModuleNotFoundError, UnavailableError) as error:
                answer = str(error)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
