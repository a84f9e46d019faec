"""What a run leaves. Its records are made only when asked for, since _records.py is slow to import."""

from __future__ import annotations

from ._errors import StateError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._records import Call, CallRecord, Failure, Stats


class Result:
    """How a run or a turn ended: with a value (`ok`), an `error`, or `pending` calls."""

    __slots__ = (
        "_calls",
        "_changes",
        "_displays",
        "_outcome",
        "_payload",
        "_repr",
        "_rolled_back",
        "_saved",
        "_session",
        "_stats",
        "_truncated",
        "deleted",
        "exit_code",
        "files",
        "stderr",
        "stdout",
    )

    stdout: str
    stderr: str
    exit_code: int
    files: dict[str, bytes]
    """The files that the program made or changed, by their paths in the working directory."""
    deleted: list[str]
    _session: Any  # only of a turn with mounts: a weak reference, and the result's number in it

    def __init__(self, fields: tuple[Any, ...], saved: bytes | Callable[[bool], bytes] | None) -> None:
        self._saved = saved
        (
            self._outcome,
            self._payload,
            self.stdout,
            self.stderr,
            self._truncated,
            self._repr,
            self._rolled_back,
            self.exit_code,
            self.files,
            self.deleted,
            self._calls,
            self._stats,
            self._displays,
            self._changes,
        ) = fields

    @property
    def ok(self) -> bool:
        return bool(self._outcome == "ok")

    @property
    def value(self) -> Any:
        """The program's last expression, or else its global `result`. None unless `ok`."""
        return self._payload if self._outcome == "ok" else None

    @property
    def value_is_repr(self) -> bool:
        """The value could not cross, so `value` is its repr."""
        return bool(self._repr)

    @property
    def error(self) -> Failure | None:
        if self._outcome in ("ok", "paused"):
            return None
        from ._records import Failure

        return Failure(self._outcome, *self._payload)

    @property
    def pending(self) -> list[Call]:
        """The calls that a paused run is waiting for."""
        if self._outcome != "paused":
            return []
        from ._records import Call

        return [Call(*call) for call in self._payload]

    @property
    def truncated(self) -> bool:
        """Output was dropped at its limit."""
        return bool(self._truncated)

    @property
    def rolled_back(self) -> bool:
        """This turn left its session as it was. The tools in `calls` were called all the same."""
        return bool(self._rolled_back)

    @property
    def calls(self) -> list[CallRecord]:
        """Every tool call, in the order that they started."""
        if isinstance(self._calls, bytes):
            from ._records import unpack_calls

            self._calls = list(unpack_calls(self._calls))
        return list(self._calls)

    @property
    def displays(self) -> list[dict[str, Any]]:
        """What the program displayed. Each is a bundle as in Jupyter: the same thing by media type, in several forms."""
        displays = getattr(self, "_displays", None)  # a pickle of the first release has none
        if isinstance(displays, bytes):
            from ._records import unpack_displays

            displays = self._displays = unpack_displays(displays)
        return list(displays or ())

    @property
    def stats(self) -> Stats:
        from ._records import unpack_stats

        return unpack_stats(self._stats)

    def dump(self, *, portable: bool = True) -> bytes:
        """A paused run as bytes, for `resume` in any process. `portable` is as for `Session.dump`."""
        if self._saved is None:
            raise StateError("only a paused result can be dumped")
        return self._saved if isinstance(self._saved, bytes) else self._saved(portable)

    def apply(self, *, force: bool = False) -> None:
        """Writes this run's changes below mounts to the host's folders, each file in one step.

        If the host has changed one of those files since the program read it, this raises ConflictError and
        writes nothing, unless `force`.
        """
        if changes := getattr(self, "_changes", None):
            from ._grants import apply

            apply(changes[0], changes[1], getattr(self, "_session", None), force)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {
            name: getattr(self, name)
            for name in Result.__slots__
            if name != "_session" and hasattr(self, name)
        }

    def __repr__(self) -> str:
        main = {"ok": "value", "paused": "pending"}.get(self._outcome, "error")
        shown = [main, *(name for name in ("stdout", "stderr", "files", "deleted") if getattr(self, name))]
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def failed(kind: str, name: str, message: str) -> Result:
    """The result of a program that left none."""
    return Result(
        (kind, (name, message, ""), "", "", False, False, False, 1, {}, [], [], b"", None, None), None
    )
