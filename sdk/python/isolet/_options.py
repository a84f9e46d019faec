"""The options that each kind of call takes.

A public function passes its `**options` on, so Python would blame an unknown one on an inner function.
Each checks them here first, under its own name.
"""

from __future__ import annotations

from ._job import start
from ._programs import start_isolated, start_wasm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

RUN, WASM, ISOLATED = (frozenset(each.__kwdefaults__ or ()) for each in (start, start_wasm, start_isolated))
RESUME = RUN - {"inputs", "files", "argv", "seed"}
MAP = RUN | {"workers", "progress"}


def check(function: str, options: Mapping[str, object], known: frozenset[str]) -> None:
    if known.issuperset(options):
        return
    name = next(name for name in options if name not in known)
    if known is RESUME and name in RUN:
        hint = f"{name} is an option of run, and cannot change when it resumes"
    else:
        hint = f"the options are {', '.join(sorted(known))}"
    raise TypeError(f"{function}() got an unexpected keyword argument {name!r}; {hint}")
