"""The options that each kind of call takes, and `Cancel`, which is one of them.

A public function passes its `**options` on as a dict, so it first checks them here, under its own name.
Their types are in _types.py, which is too slow to import for that.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

RESUME = frozenset(
    ("tools", "limits", "on_output", "cancel", "early_reads", "clock", "frames", "mounts", "network")
)
RUN = RESUME | {"inputs", "files", "argv", "seed", "returns", "stdin", "env", "wide_maxsize", "check"}
GRANTS = frozenset(("env", "mounts", "network"))
MAP = RUN | {"workers", "progress"}
WASM = frozenset(("args", "stdin", "env", "files", "limits", "on_output", "cancel", "name"))
ISOLATED = frozenset(("runners", "bound", "cpu", "memory", "cancel"))

# Whether `check` has nothing to find in the options of a run. Asking this first saves a short run 1%.
needs_no_check = (RUN - {"cancel", "check"}).issuperset


class Cancel:
    """Ends the runs that it is given to, from any thread or signal handler. It stays cancelled."""

    __slots__ = ("_callbacks", "_cancelled")

    def __init__(self) -> None:
        self._cancelled = False
        self._callbacks: set[Callable[[], object]] = set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        self._cancelled = True
        for callback in self._callbacks.copy():
            callback()


def check(function: str, options: Mapping[str, object], known: frozenset[str]) -> None:
    for name in options:
        if name not in known:
            if known is RESUME and name in RUN:
                hint = f"{name} is an option of run, and cannot change when it resumes"
            else:
                hint = f"the options are {', '.join(sorted(known))}"
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}; {hint}")
        if name == "cancel" and not isinstance(options[name], Cancel | None):
            raise TypeError(f"cancel must be an isolet.Cancel, not {type(options[name])}")
