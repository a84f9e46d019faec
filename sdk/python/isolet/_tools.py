"""Tools: how a host function is described to a program, and how a run's tools are declared to the library."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import MethodType
from typing import Any, NamedTuple, TypeAlias

from . import _native

Function: TypeAlias = Callable[..., Any]
Listed: TypeAlias = list[Any] | dict[str, Any]
# A name, a signature, a description and flags.
Declaration: TypeAlias = tuple[str, str | None, str | None, int]


class Tool:
    """A host function that a program may call.

    The name, description and signature default to the function's, and the program awaits the tool if the
    function is `async`. A tool without a function pauses the run. `early` promises that the tool only reads
    and is thread-safe, so that its calls may start before the program reaches them. Calling a `final` tool
    ends the run, with the answer as its value. With `validate`, a call fails unless its arguments fit the function's
    annotations, to which they are converted, and any `signature` that is given.
    """

    __slots__ = ("__weakref__", "_declaration", "_function", "_is_async", "_origin")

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
        validate: bool = False,
    ) -> None:
        if function is not None and not callable(function):
            raise TypeError(f"a tool must be a function or an isolet.Tool, not {type(function)}")
        own = _NOTHING if function is None else _describe(function)
        name = own.name if name is None else name
        if name is None:
            raise ValueError("this tool needs a name: pass Tool(..., name=...), or the tools as a dict")
        self._origin: Any = function if signature is None else signature  # where its stub's types come from
        checks_signature = bool(validate) and (function is None or signature is not None)
        if isinstance(signature, inspect.Signature):
            signature = _spelt_out(signature) if validate else render(signature)
        if validate and function is not None and (parameters := signature_of(function)) is not None:
            from ._validation import Validated

            function = Validated(function, name, parameters, namespace_of(function))
        flags = (
            _native.TOOL_AWAITABLE * bool(own.is_async if awaitable is None else awaitable)
            | _native.TOOL_EARLY * bool(early)
            | _native.TOOL_FINAL * bool(final)
            | _native.TOOL_PAUSES * (function is None)
            | _native.TOOL_VALIDATES * checks_signature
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
        twin = self._calling(self._function, self._is_async)
        twin._declaration = (name, *self._declaration[1:])
        return twin

    def _calling(self, function: Function | None, is_async: bool) -> Tool:
        """The same to a program, with another function behind it."""
        twin = object.__new__(Tool)
        twin._function, twin._is_async, twin._declaration = function, is_async, self._declaration
        twin._origin = getattr(self, "_origin", self.signature)  # a pickle of the first release has none
        return twin


def _spelt_out(signature: inspect.Signature) -> str:
    """With each class written as the plain data that stands for it, so that the library can check a call."""
    from ._annotations import Translator
    from ._typelist import TypeList

    found = TypeList(inline=True, exact=True)
    given = signature.parameters.values()
    # Text is left for the library to refuse, if it names a class: there is nowhere to look that up.
    parameters = [
        each
        if isinstance(each.annotation, str)
        else each.replace(annotation=Translator(found, True, {}).of(each.annotation))
        for each in given
    ]
    return render(signature.replace(parameters=parameters))


# ---- The cache ----

# Inspecting one function takes as long as a run, so what was worked out is kept: the description of a function,
# and the layout of a list of tools. A key names a bare function by its address, so as not to keep it alive.
# Beside each value are weak references, which remove it before such an address can be used again.
_cache: dict[Hashable, tuple[Any, list[object]]] = {}
_CACHE_MAX = 1024
# No weak reference removes the layout of Tool objects, whose descriptions may be large, so fewer of those stay.
_LAYOUTS_MAX = 128


def _keep(key: Hashable, value: Any, functions: Iterable[object]) -> tuple[Any, list[object]]:
    """Returns the entry, which stays in the cache for as long as all of `functions` live."""

    def forget(_: object, cache: dict[Hashable, Any] = _cache) -> None:  # globals are gone at the exit
        cache.pop(key, None)

    try:
        entry: tuple[Any, list[object]] = value, [weakref.ref(_lasting(each), forget) for each in functions]
    except TypeError:  # one allows no weak reference
        return value, []
    if len(_cache) >= _CACHE_MAX:
        _cache.clear()
    _cache[key] = entry
    return entry


def _lasting(function: object) -> object:
    """A bound method is a new object each time that it is named, so its function stands for it."""
    return function.__func__ if type(function) is MethodType else function


def _describe(function: Function) -> _Description:
    if not isinstance(_lasting(function), Hashable):  # it is meant to change
        return inspect_function(function)
    key = id(_lasting(function)), type(function) is MethodType
    return (_cache.get(key) or _keep(key, inspect_function(function), [function]))[0]  # type: ignore[no-any-return]


# ---- A run's tools ----


class _Layout:
    """All of a list of tools but its functions."""

    __slots__ = ("all_inline", "declared", "early", "is_async")

    def __init__(self, tools: list[Tool]) -> None:
        self.declared = _native.new_tools(tuple([tool._declaration for tool in tools]))
        self.is_async = [tool._is_async for tool in tools]
        self.early = [tool.early for tool in tools]
        self.all_inline = not any(self.is_async + self.early)


def _lay_out(key: Hashable, listed: Listed) -> tuple[_Layout, list[object]]:
    """A Tool object's key is what it declares. So new closures, once wrapped, find the layout of the old ones."""
    given = listed.values() if isinstance(listed, dict) else listed
    bare = [tool for tool in given if tool is not None and not isinstance(tool, Tool)]
    tools = _as_tools(listed)
    if not bare and sum(not references for _, references in _cache.copy().values()) >= _LAYOUTS_MAX:
        _cache.clear()
    return _keep(key, tool_set(tools).layout if bare else _Layout(tools), bare)


class ToolSet:
    """A run's tools, in the order that the library numbers them."""

    __slots__ = ("functions", "given", "layout")

    given: Listed
    functions: tuple[Any, ...]
    layout: _Layout

    def inline(self, options: Mapping[str, Any]) -> tuple[Function | None, ...]:
        """The functions that a blocking run calls on its own thread, and None for the others."""
        layout = self.layout
        early_reads = options.get("early_reads", True)
        each = zip(self.functions, layout.is_async, layout.early, strict=True)
        return tuple([None if is_async or (early and early_reads) else f for f, is_async, early in each])


def tool_set(tools: Any) -> ToolSet:
    """Every run with tools comes here, and an `__init__` would cost it 1%."""
    kind = type(tools)
    if kind is not list and kind is not dict:
        return tools if kind is ToolSet else tool_set(_listed(tools))
    made = ToolSet()
    made.given = tools
    key, made.functions = _native.identify_tools(tools, Tool, MethodType)
    if (entry := _cache.get(key)) is None:
        listed = tools.copy()  # another thread could change it while its functions are inspected
        key, made.functions = _native.identify_tools(listed, Tool, MethodType)
        entry = _lay_out(key, listed)
    made.layout = entry[0]
    return made


Tools: TypeAlias = Iterable[Tool | Function] | Mapping[str, Tool | Function | None] | ToolSet


def _listed(tools: Any) -> Listed:
    if not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list or a dict, not {type(tools)}")
    return dict(tools) if isinstance(tools, Mapping) else list(tools)


def as_tools(tools: Tools | None) -> list[Tool]:
    return _as_tools(tools.given if isinstance(tools, ToolSet) else _listed(() if tools is None else tools))


def _as_tools(listed: Listed) -> list[Tool]:
    if isinstance(listed, list):
        return [tool if isinstance(tool, Tool) else Tool(tool) for tool in listed]
    pairs = listed.items()
    return [tool._renamed(name) if isinstance(tool, Tool) else Tool(tool, name=name) for name, tool in pairs]


# ---- What a program is told about a function ----


class _Description(NamedTuple):
    name: str | None
    signature: str | None
    description: str | None
    is_async: bool


_NOTHING = _Description(None, None, None, False)


class _Text(str):
    """Stands in a signature as itself, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _without_partials(function: Any) -> tuple[Any, set[str]]:
    bound: set[str] = set()
    while isinstance(function, functools.partial):
        bound.update(function.keywords)
        function = function.func
    return function, bound


def signature_of(function: Function) -> inspect.Signature | None:
    """A partial's keywords would show as defaults, and they are often credentials, so they are left out."""
    try:
        whole = inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions have none
        return None
    bound = _without_partials(function)[1]
    return whole.replace(parameters=[each for each in whole.parameters.values() if each.name not in bound])


def namespace_of(function: Function) -> dict[str, Any]:
    """Where the names in its annotations are defined."""
    inner = inspect.unwrap(_without_partials(inspect.unwrap(function))[0])
    return getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})


def inspect_function(function: Function) -> _Description:
    inner, parameters = _without_partials(function)[0], signature_of(function)
    signature = None if parameters is None else render(parameters)
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", None)
    is_async = inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)
    return _Description(None if name == "<lambda>" else name, signature, inspect.getdoc(inner), is_async)


def render(signature: inspect.Signature) -> str:
    """The signature as valid Python that names none of the host's modules."""
    parameters = [
        parameter.replace(annotation=_annotation(parameter.annotation), default=_default(parameter.default))
        for parameter in signature.parameters.values()
    ]
    return str(
        signature.replace(parameters=parameters, return_annotation=_annotation(signature.return_annotation))
    )


def _annotation(annotation: object) -> object:
    if annotation is inspect.Parameter.empty:
        return annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(
        r"""('[^']*'|"[^"]*")|(?:(?:[^\W\d]\w*|<locals>)\.)+(?=\w)""", lambda match: match[1] or "", text
    )
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:
        return inspect.Parameter.empty
    return _Text(text)


def _default(default: object) -> object:
    if default is inspect.Parameter.empty:
        return default
    try:
        ast.literal_eval(repr(default))
    except (SyntaxError, ValueError):
        return _Text("...")
    return default
