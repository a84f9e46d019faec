"""Hides the private event loop from other greenlets.

Under gevent, the loop's thread is a greenlet on the application's own thread. asyncio records the running loop
for each real thread, so every other greenlet would seem to be inside ours, and could not start its own.
We therefore exchange that record whenever control enters or leaves the loop's greenlet and its descendants,
which a tool may make to call async code from blocking code.

A real thread would not do: gevent starts no subprocess there, and its sockets belong to the thread that made them.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def hide_loop_from_others() -> None:
    """Call it where a loop is about to run for ever. On a real thread it does nothing."""
    greenlet = sys.modules.get("greenlet")
    if greenlet is None or (ours := greenlet.getcurrent()).parent is None:
        return
    import asyncio

    aside: tuple[Any, ...] = (None, None, None)
    is_inside = True

    def exchange() -> None:
        nonlocal aside
        loop, *hooks = aside
        aside = (asyncio._get_running_loop(), *sys.get_asyncgen_hooks())
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)

    def is_ours(one: Any) -> bool:
        while one is not None and one is not ours:
            one = one.parent
        return one is ours

    def on_switch(event: str, between: tuple[object, object]) -> None:
        nonlocal is_inside
        if is_ours(between[1]) != is_inside:
            is_inside = not is_inside
            exchange()
        if earlier is not None:
            earlier(event, between)

    exchange()
    earlier = greenlet.settrace(on_switch)
