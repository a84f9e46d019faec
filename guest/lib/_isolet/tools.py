"""The names and descriptions of tools."""

import _isolet_core as core
import ast
import builtins
import difflib
import inspect
import keyword
import re
from typing import Any, NoReturn

AWAITABLE = 1  # as in isolet.h

# The globals that were a tool's, until the program or an input took them.
_taken: set[str] = set()


def _alias(name: str) -> str:
    alias = re.sub(r"\W|^(?=\d)", "_", name)
    return alias + "_" if alias in core.reserved else alias


def by_global() -> dict[str, core.Tool]:
    """A name that is no identifier gets one like it, unless another tool has or wants the same."""
    wanted: dict[str, list[core.Tool]] = {}
    for name, tool in core.tools.items():
        wanted.setdefault(_alias(name), []).append(tool)
    return {
        alias: core.tools.get(alias, tools[0])
        for alias, tools in wanted.items()
        if alias in core.tools or len(tools) == 1
    }


def bind() -> None:
    core.namespace.update(by_global())


def forget() -> dict[str, Any]:
    """Returns the variables that have taken a tool's name, and are to keep it."""
    for name, tool in by_global().items():
        if core.namespace.get(name) is tool:
            del core.namespace[name]
        _taken.add(name)
    core.tools.clear()
    _taken.difference_update([name for name in _taken if name not in core.namespace])
    return {name: core.namespace[name] for name in _taken}


def missing(name: str) -> NoReturn:
    names = difflib.get_close_matches(name[:256], core.tools) or list(core.tools)[:20]
    advice = f"try {', '.join(map(repr, names))}" if names else "this run has no tools"
    raise core.ToolError(f"unknown tool {name!r}: {advice}")


class _Verbatim(str):
    """Stands for something of the host's that only its text can show."""

    __repr__ = str.__str__


def _evaluate(node: ast.expr | None, *, annotation: bool) -> Any:
    if node is None:
        return inspect.Parameter.empty
    try:
        if annotation and not any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return eval(ast.unparse(node), {})
        return ast.literal_eval(node)
    except Exception:
        return _Verbatim(ast.unparse(node))


def _signature(text: str) -> inspect.Signature:
    function: Any = ast.parse(f"def tool{text}: pass").body[0]
    args, kinds = function.args, inspect.Parameter
    defaults = dict(zip(reversed(args.posonlyargs + args.args), reversed(args.defaults), strict=False))
    defaults.update(zip(args.kwonlyargs, args.kw_defaults, strict=True))
    groups = (
        (kinds.POSITIONAL_ONLY, args.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, args.args),
        (kinds.VAR_POSITIONAL, [args.vararg]),
        (kinds.KEYWORD_ONLY, args.kwonlyargs),
        (kinds.VAR_KEYWORD, [args.kwarg]),
    )
    parameters = [
        inspect.Parameter(
            arg.arg,
            kind,
            default=_evaluate(defaults.get(arg), annotation=False),
            annotation=_evaluate(arg.annotation, annotation=True),
        )
        for kind, group in groups
        for arg in filter(None, group)
    ]
    return inspect.Signature(parameters, return_annotation=_evaluate(function.returns, annotation=True))


def attribute(tool: core.Tool, name: str) -> Any:
    """The attributes that a tool works out only when asked."""
    match name:
        case "__signature__":
            try:
                return _signature(tool._signature)
            except (SyntaxError, ValueError):
                return _signature("(*args, **kwargs)")
        case "__annotations__":
            signature = inspect.signature(tool)
            annotations = {each.name: each.annotation for each in signature.parameters.values()}
            annotations["return"] = signature.return_annotation
            return {key: value for key, value in annotations.items() if value is not signature.empty}
        case "__deepcopy__":
            return lambda _memo: tool
        case "__module__":
            return "__main__"
        case "_is_coroutine_marker" if tool._flags & AWAITABLE:
            return vars(inspect)["_is_coroutine_mark"]
    raise AttributeError(f"the tool {tool.__name__!r} has no attribute {name!r}")


def install() -> None:
    core.reserved.update(keyword.kwlist, ("tool", "inputs", "ToolError"))
    vars(builtins).update(tool=core.tool, ToolError=core.ToolError)
