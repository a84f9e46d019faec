"""What a program is told about a host function."""

import ast
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple


class Description(NamedTuple):
    name: str | None
    signature: str | None
    description: str | None
    is_async: bool


class _Text(str):
    """Stands in a signature as itself, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def describe(function: Callable[..., Any]) -> Description:
    inner = function
    bound: set[str] = set()
    while isinstance(inner, functools.partial):
        bound.update(inner.keywords)
        inner = inner.func
    try:
        whole = inspect.signature(function)
        # A partial's keywords would show as defaults, and they are often credentials.
        signature = render(
            whole.replace(parameters=[p for p in whole.parameters.values() if p.name not in bound])
        )
    except (TypeError, ValueError):  # some built-in functions have none
        signature = None
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", None)
    is_async = inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)
    return Description(None if name == "<lambda>" else name, signature, inspect.getdoc(inner), is_async)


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
