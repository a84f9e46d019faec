"""Ray: `isolet.map` on a cluster."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import NodeDiedError, OutOfMemoryError, WorkerCrashedError

from . import _batch, _options
from ._batch import Program, Progress
from ._engine import Engine
from ._errors import StateError
from ._result import Result, failed
from ._types import Restore, RunOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["imap", "map"]

_LARGEST_BATCH = 64
# Batches that may start ahead of the oldest unfinished one, for each processor of the cluster.
_AHEAD = 8
_LOST = (NodeDiedError, OutOfMemoryError, WorkerCrashedError)
_OPTIONS = _options.RUN | {"batch_size", "progress", "restore", "image", "ray_options"}

Rows = list[dict[str, Any]]


@functools.cache
def _engine(restore: Restore, image: str | None) -> Engine:
    """A worker process keeps its engine from task to task."""
    return Engine(restore=restore, image=image)


def _run_batch(rows: Rows, shared: dict[str, Any], restore: Restore, image: str | None) -> list[Result]:
    engine = _engine(restore, image)
    shared = _batch.checked(engine, shared)
    return [_batch.run_row(engine, row, shared) for row in rows]


def _processors() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


class _Job:
    """Batches are Ray tasks, which Ray runs again when their worker or node dies. Each is read once."""

    def __init__(
        self, shared: Mapping[str, Any], restore: Restore, image: str | None, ray_options: Mapping[str, Any]
    ) -> None:
        self._task = ray.remote(_run_batch).options(**ray_options)
        self._arguments = (ray.put(dict(shared)), restore, image)

    def results(self, rows: Iterator[dict[str, Any]], batch_size: int) -> Generator[Result]:
        started = (self._start(batch) for batch in iter(lambda: list(itertools.islice(rows, batch_size)), []))
        window: collections.deque[tuple[Rows, Any]] = collections.deque()
        # An abandoned window is left to finish: ray.cancel can abort the driver if the task ends just then.
        while True:
            window.extend(itertools.islice(started, max(0, _AHEAD * _processors() - len(window))))
            if not window:
                return
            yield from self._finish(*window.popleft())

    def _start(self, rows: Rows) -> tuple[Rows, Any]:
        return rows, self._task.remote(rows, *self._arguments)

    def _finish(self, rows: Rows, task: Any) -> list[Result]:
        """When a batch has used up its retries, only the program that kills its worker fails."""
        try:
            return list(ray.get(task))
        except _LOST as error:
            if len(rows) == 1:
                return [failed("crash", type(error).__name__, str(error))]
        alone = [self._start([row]) for row in rows]
        return [result for each in alone for result in self._finish(*each)]


def imap(
    programs: Iterable[Program],
    *,
    batch_size: int | None = None,
    progress: Progress = None,
    restore: Restore = "reset",
    image: str | None = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Generator[Result]:
    """`map` that reads programs and yields results as it goes. Once it is closed, no more are sent."""
    _options.check("ray.imap", options, _OPTIONS)
    if not ray.is_initialized():
        raise StateError("there is no Ray cluster: call ray.init() first")
    if options.get("cancel") is not None:
        raise TypeError("cancel cannot reach a cluster: close the iterator of imap")
    if batch_size is None:
        count = len(programs) if isinstance(programs, Sized) else _LARGEST_BATCH * _AHEAD * _processors()
        batch_size = max(1, min(_LARGEST_BATCH, count // (_AHEAD * _processors())))
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")
    if (ray_options or {}).get("max_retries") == 0:
        # The programs of a lost batch are run again one by one, which would call their tools twice.
        batch_size = 1
    job = _Job(options, restore, image, ray_options or {})
    return _batch.with_progress(job.results(_batch.rows(programs), batch_size), programs, progress)


def map(programs: Iterable[Program], **options: Any) -> list[Result]:
    """Runs each program in a fresh isolate on the cluster, and returns the results in order.

    Programs, `progress` and the options of `run` are as for `isolet.map`; tools are pickled, and run on the
    workers. `restore` and `image` are for each worker's engine. One task runs `batch_size` programs, with
    `ray_options` such as `num_cpus` and `max_retries`. A program may run again if its node dies, unless
    `max_retries` is 0.
    """
    _options.check("ray.map", options, _OPTIONS)
    return list(imap(programs, **options))
