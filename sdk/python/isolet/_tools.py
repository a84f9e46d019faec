"""Tools, and their declarations to the library."""

from __future__ import annotations

import functools
import inspect
import keyword
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from . import _native, _signatures
from ._job import plain_tools

Function: TypeAlias = Callable[..., Any]
Listed: TypeAlias = list[Any] | dict[str, Any]
# A name, a signature, a description and flags.
Declaration: TypeAlias = tuple[str, str | None, str | None, int]


class Tool:
    """A host function that a program may call.

    The name, description and signature default to the function's, and the program awaits the tool if the
    function is `async`. A tool without a function pauses the run. `early` promises that the tool only reads
    and is thread-safe, so that its calls may start before the program reaches them. Calling a `final` tool
    ends the run, with the answer as its value.
    """

    __slots__ = ("__weakref__", "_declaration", "_function", "_is_async")

    def __init__(
        self,
        function: Function | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
        signature: str | inspect.Signature | None = None,
        awaitable: bool | None = None,
        early: bool = False,
        final: bool = False,
    ) -> None:
        if function is not None and not callable(function):
            raise TypeError(f"a tool must be a function or an isolet.Tool, not {type(function)}")
        own = _NOTHING if function is None else _describe(function)
        name = own.name if name is None else name
        if name is None:
            raise ValueError("this tool needs a name: pass Tool(..., name=...), or the tools as a dict")
        if isinstance(signature, inspect.Signature):
            signature = _signatures.render(signature)
        flags = (
            _native.TOOL_AWAITABLE * bool(own.is_async if awaitable is None else awaitable)
            | _native.TOOL_EARLY * bool(early)
            | _native.TOOL_FINAL * bool(final)
            | _native.TOOL_PAUSES * (function is None)
        )
        self._function = function
        self._is_async = own.is_async
        self._declaration: Declaration = (
            name,
            own.signature if signature is None else signature,
            own.description if description is None else description,
            flags,
        )

    @property
    def function(self) -> Function | None:
        return self._function

    @property
    def name(self) -> str:
        return self._declaration[0]

    @property
    def signature(self) -> str | None:
        return self._declaration[1]

    @property
    def description(self) -> str | None:
        return self._declaration[2]

    @property
    def awaitable(self) -> bool:
        return bool(self._declaration[3] & _native.TOOL_AWAITABLE)

    @property
    def early(self) -> bool:
        return bool(self._declaration[3] & _native.TOOL_EARLY)

    @property
    def final(self) -> bool:
        return bool(self._declaration[3] & _native.TOOL_FINAL)

    def __repr__(self) -> str:
        return f"<Tool {self.name}{self.signature or ''}>"

    def _renamed(self, name: str) -> Tool:
        twin = object.__new__(Tool)
        twin._function, twin._is_async = self._function, self._is_async
        twin._declaration = (name, *self._declaration[1:])
        return twin

    @staticmethod
    def _set(tools: Tools) -> ToolSet:
        return tools if type(tools) is ToolSet else ToolSet(tools)


class _Layout:
    """All of a list of tools but its functions, which it must not keep alive."""

    __slots__ = ("all_inline", "declared", "early", "is_async", "watchers", "wrapped")

    def __init__(self, listed: Listed, given: tuple[Any, ...]) -> None:
        tools = _as_tools(listed)
        self.declared = _declare(tuple([tool._declaration for tool in tools]))
        self.is_async = [tool._is_async for tool in tools]
        self.early = [tool.early for tool in tools]
        self.all_inline = not any(self.is_async + self.early)
        self.wrapped = any(isinstance(tool, Tool) for tool in given)
        self.watchers: list[object] = []


# By the names and identities of the tools, for as long as all of those live.
_layouts: dict[bytes, _Layout] = {}
_LAYOUTS_MAX = 256


def _remember(key: bytes, layout: _Layout, given: tuple[Any, ...]) -> _Layout:
    def forget(_: object, caches: tuple[dict[bytes, Any], ...] = (plain_tools, _layouts)) -> None:
        for cache in caches:
            cache.pop(key, None)

    try:
        layout.watchers = [weakref.ref(tool, forget) for tool in given if tool is not None]
    except TypeError:
        return layout
    if len(_layouts) >= _LAYOUTS_MAX:
        plain_tools.clear()
        _layouts.clear()
    _layouts[key] = layout
    if layout.all_inline and not layout.wrapped and len(layout.watchers) == len(given):
        plain_tools[key] = layout.declared, layout.watchers
    return layout


class ToolSet:
    """A run's tools, in the order that the library numbers them."""

    __slots__ = ("functions", "layout")

    def __init__(self, tools: Tools) -> None:
        listed = _listed(tools)
        key, given = _native.identify_tools(listed)
        self.layout = layout = _layouts.get(key) or _remember(key, _Layout(listed, given), given)
        if layout.wrapped:
            given = tuple([tool._function if isinstance(tool, Tool) else tool for tool in given])
        self.functions: tuple[Any, ...] = given

    def inline(self, early_reads: bool) -> tuple[Function | None, ...]:
        """The functions that a blocking run calls on its own thread, and None for the others."""
        layout = self.layout
        if layout.all_inline:
            return self.functions
        each = zip(self.functions, layout.is_async, layout.early, strict=True)
        return tuple([None if is_async or (early and early_reads) else f for f, is_async, early in each])


Tools: TypeAlias = Iterable[Tool | Function] | Mapping[str, Tool | Function | None] | ToolSet

_declare = functools.lru_cache(maxsize=128)(_native.new_tools)


def _listed(tools: Any) -> Listed:
    """A copy, which no other thread can change."""
    if type(tools) is dict or type(tools) is list:
        return tools.copy()
    if not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list or a dict, not {type(tools)}")
    return dict(tools) if isinstance(tools, Mapping) else list(tools)


def _as_tools(listed: Listed) -> list[Tool]:
    if isinstance(listed, list):
        return [tool if isinstance(tool, Tool) else Tool(tool) for tool in listed]
    pairs = listed.items()
    return [tool._renamed(name) if isinstance(tool, Tool) else Tool(tool, name=name) for name, tool in pairs]


_NOTHING = _signatures.Description(None, None, None, False)

# Inspecting a function takes as long as a run. The keys are weak, so that no closure is kept alive.
_functions: weakref.WeakKeyDictionary[Function, _signatures.Description] = weakref.WeakKeyDictionary()
_methods: weakref.WeakKeyDictionary[Function, _signatures.Description] = weakref.WeakKeyDictionary()


def _describe(function: Function) -> _signatures.Description:
    cache, key = (_methods, function.__func__) if inspect.ismethod(function) else (_functions, function)
    try:
        return cache[key]
    except KeyError:
        return cache.setdefault(key, _signatures.describe(function))
    except TypeError:  # it has no hash, or allows no weak reference
        return _signatures.describe(function)


def stubs(tools: Tools) -> str:
    """The tools as typed Python stubs, to show a model what its program can call."""
    return "\n\n".join(map(_stub, _as_tools(_listed(tools)))) + "\n"


def _stub(tool: Tool) -> str:
    name, signature = tool.name, tool.signature or "(*args, **kwargs)"
    if not name.isidentifier() or keyword.iskeyword(name):
        rest = signature.lstrip()[1:].lstrip()
        name, signature = "tool", f"(__name: Literal[{name!r}]{'' if rest.startswith(')') else ', '}{rest}"
    head = f"{'async ' if tool.awaitable else ''}def {name}{signature}:"
    if not tool.description:
        return f"{head} ..."
    text = tool.description.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    if "\n" in text or text.endswith('"'):
        text += "\n"
    lines = f'"""{text}"""'.split("\n")
    return "\n".join([head, *(f"    {line}" if line else "" for line in lines)])
