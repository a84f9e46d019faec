"""Stands in for threadpoolctl, which needs ctypes to find native thread pools. The sandbox has none to limit."""

import contextlib
from typing import Any

__version__ = "3.8.0"


class threadpool_limits(contextlib.ContextDecorator, contextlib.nullcontext["threadpool_limits"]):
    def __init__(self, limits: object = None, user_api: object = None) -> None:
        super().__init__(self)

    @classmethod
    def wrap(cls, limits: object = None, user_api: object = None) -> "threadpool_limits":
        return cls()


def threadpool_info() -> list[dict[str, Any]]:
    return []


class ThreadpoolController:
    limit = wrap = staticmethod(threadpool_limits.wrap)
    info = staticmethod(threadpool_info)

    def select(self, **_wanted: object) -> "ThreadpoolController":
        return self
