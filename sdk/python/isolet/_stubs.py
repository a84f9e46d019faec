"""Tools as Python source that says what a program gives them and really gets."""

from __future__ import annotations

import ast
import inspect
import keyword
from typing import Any

from ._annotations import Translator, description_in, evaluated
from ._tools import Tool, Tools, as_tools, namespace_of, render, signature_of
from ._typelist import TypeList, docstring, union

_ANYTHING = "(*args, **kwargs)"


def _of_objects(signature: inspect.Signature, names: Any, found: TypeList) -> tuple[str, list[str]]:
    def translate(annotation: Any, is_input: bool) -> Any:
        return (
            annotation if annotation is signature.empty else Translator(found, is_input, names).of(annotation)
        )

    returns = translate(signature.return_annotation, False)
    given = signature.parameters.values()
    parameters = [each.replace(annotation=translate(each.annotation, True)) for each in given]
    for place, each in enumerate(parameters):
        if each.default is None and each.annotation is not each.empty:
            parameters[place] = each.replace(
                annotation=union([each.annotation.removesuffix(" | None"), "None"])
            )
    notes = {each.name: description_in(evaluated(each.annotation, names)) for each in given}
    text = render(signature.replace(parameters=parameters, return_annotation=returns))
    return text, [f"{name}: {note}" for name, note in notes.items() if note]


def _of_text(text: str, name: str, found: TypeList) -> str:
    try:
        function: Any = ast.parse(f"def tool{text.strip()}: pass").body[0]
        compile(ast.Module([function], []), "", "exec")
    except (SyntaxError, ValueError, RecursionError):
        return _ANYTHING
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg) and node.annotation:
            node.annotation = ast.Name(found.of_text(node.annotation, node.arg))
    for defaults in function.args.defaults, function.args.kw_defaults:
        for place, default in enumerate(defaults):
            if default and any(isinstance(each, ast.Name) for each in ast.walk(default)):
                defaults[place] = ast.Constant(...)
    returns = f" -> {found.of_text(function.returns, f'{name} result')}" if function.returns else ""
    return f"({ast.unparse(function.args)}){returns}"


def typed_signature(tool: Tool, found: TypeList) -> tuple[str, list[str]]:
    """The signature in the names of `found`, and a line for each parameter that its annotation describes."""
    origin = getattr(tool, "_origin", tool.signature)
    if origin is None:
        return _ANYTHING, []
    if isinstance(origin, str):
        return _of_text(origin, tool.name, found), []
    if hasattr(origin, "typed_signature"):
        return origin.typed_signature(tool.name, found), []
    if isinstance(origin, inspect.Signature):
        return _of_objects(origin, {}, found)
    signature = signature_of(origin)
    return _of_objects(signature, namespace_of(origin), found) if signature is not None else (_ANYTHING, [])


def _has_plain_name(tool: Tool) -> bool:
    return tool.name.isidentifier() and not keyword.iskeyword(tool.name)


def _stub(tool: Tool, found: TypeList, overloads: bool) -> str:
    name, (signature, notes) = tool.name, typed_signature(tool, found)
    if not _has_plain_name(tool):
        rest = signature[1:]
        name, signature = "tool", f"(__name: Literal[{name!r}]{'' if rest.startswith(')') else ', '}{rest}"
    head = (
        "@overload\n" * (overloads and name != tool.name)
        + f"{'async ' * tool.awaitable}def {name}{signature}:"
    )
    head = found.unhidden(f"{head} ...").removesuffix("...").rstrip()
    text = "\n\n".join(filter(None, [tool.description, "\n".join(notes)]))
    return "\n".join([head, *docstring(text)]) if text else f"{head} ..."


def stubs(tools: Tools) -> str:
    """The tools as whole, typed Python, to show a model what its program can call and what it gets back."""
    listed = as_tools(tools)
    found = TypeList(taken=(tool.name for tool in listed))
    overloads = sum(not _has_plain_name(tool) for tool in listed) > 1
    return found.module([_stub(tool, found, overloads) for tool in listed])
