"""The work behind `map` and `imap`: many programs, on this machine's threads. ray.py shares most of it."""

from __future__ import annotations

import collections
import contextvars
import itertools
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeAlias

from . import _options
from ._options import Cancel
from ._result import Result, failed

# Source, or a dict of "source" and the options of `run` that differ for it.
Program: TypeAlias = str | bytes | Mapping[str, Any]
Progress: TypeAlias = bool | Callable[[int, int | None], object] | None

_KEYS = {"source", *_options.RUN} - {"cancel"}
# Programs that may start ahead of the oldest unfinished one, for each worker.
_AHEAD = 64
_REDRAW_SECONDS = 0.1


def __getattr__(name: str) -> object:
    """Pickles of earlier releases look for `map` and `imap` here."""
    if name in ("map", "imap"):
        return getattr(sys.modules["isolet"], name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Runner(Protocol):
    """What a batch needs of an Engine."""

    @property
    def run(self) -> Callable[..., Result]: ...


def rows(programs: Iterable[Program]) -> Iterator[dict[str, Any]]:
    """Each program as the keyword arguments of `run`."""
    if isinstance(programs, (str, bytes, Mapping)):
        raise TypeError("programs must be a list or another iterable of programs, not one program")
    for index, program in enumerate(programs):
        row = dict(program) if isinstance(program, Mapping) else {"source": program}
        if not isinstance(row.get("source"), (str, bytes)):
            raise TypeError(f'program {index} must be source text, or a dict with the text as "source"')
        if unknown := row.keys() - _KEYS:
            raise TypeError(
                f"program {index} has the unknown key {unknown.pop()!r}; the keys are {', '.join(sorted(_KEYS))}"
            )
        yield row


def checked(engine: Runner, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that all programs share. A mistake in them raises now, and does not fail each program."""
    shared = dict(options)
    if isinstance(shared.get("tools"), Iterator):
        shared["tools"] = list(shared["tools"])
    engine.run("", **shared)
    return shared


def run_row(engine: Runner, row: dict[str, Any], shared: dict[str, Any]) -> Result:
    """A program that is refused, for its size or its inputs, fails alone."""
    options = {**shared, **row}
    try:
        for name in "inputs", "files", "env":
            if shared.get(name) and name in row:
                options[name] = {**shared[name], **(row[name] or {})}
        return engine.run(**options)
    except (TypeError, ValueError) as error:
        return failed("exception", type(error).__name__, str(error))


class _Bar:
    def __init__(self) -> None:
        self._started = self._drawn = time.monotonic()

    def __call__(self, done: int, total: int | None) -> None:
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self.draw(done, total)

    def draw(self, done: int, total: int | None, end: str = "") -> None:
        self._drawn = time.monotonic()
        count = f"[{'#' * (30 * done // total):30}] {done}/{total}" if total else done
        print(
            f"\r{count} programs in {self._drawn - self._started:.0f} s", end=end, file=sys.stderr, flush=True
        )


def with_progress(
    results: Generator[Result], programs: Iterable[Program], progress: Progress
) -> Generator[Result]:
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    tell = _Bar() if progress is True else progress
    done, total = 0, len(programs) if isinstance(programs, Sized) else None
    try:
        for done, result in enumerate(results, 1):
            if tell:
                tell(done, total)
            yield result
    finally:
        results.close()
        if isinstance(tell, _Bar):
            tell.draw(done, total, "\n")


def _in_threads(
    programs: Iterable[Program],
    workers: int,
    engine: Runner,
    shared: dict[str, Any],
    context: contextvars.Context,
) -> Generator[Result]:
    given, stop = shared.get("cancel") or Cancel(), Cancel()
    shared["cancel"] = stop
    given._callbacks.add(stop.cancel)
    if given.cancelled:
        stop.cancel()
    pool = ThreadPoolExecutor(workers, "isolet-map")
    started = (pool.submit(context.copy().run, run_row, engine, row, shared) for row in rows(programs))
    try:
        window: collections.deque[Future[Result]] = collections.deque(
            itertools.islice(started, workers * _AHEAD)
        )
        while window:
            yield window.popleft().result()
            window.extend(itertools.islice(started, 1))
    finally:
        given._callbacks.discard(stop.cancel)
        pool.shutdown(wait=False, cancel_futures=True)
        stop.cancel()


def run_all(
    engine: Runner, programs: Iterable[Program], workers: int, progress: Progress, options: Mapping[str, Any]
) -> Generator[Result]:
    results = _in_threads(programs, workers, engine, checked(engine, options), contextvars.copy_context())
    return with_progress(results, programs, progress)
