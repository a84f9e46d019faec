"""Runs a program that may `return` at its top level, as the body of a function whose variables are global."""

import _isolet_core as core
import ast
import inspect
import linecache
import types
from typing import Any

from . import source

_NAME = "<program>"


class _TopLevel(ast.NodeTransformer):
    """Rewrites what a module may hold and such a function may not."""

    def __init__(self) -> None:
        self.future_flags = 0

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Global():
                return ast.copy_location(ast.Pass(), node)
            case ast.AnnAssign():
                node.simple = 0
            case ast.ImportFrom(module="__future__"):
                self.future_flags |= compile(ast.Module([node], []), _NAME, "exec").co_flags
                return ast.copy_location(ast.Pass(), node)
            case ast.ImportFrom(names=[ast.alias("*")]):
                call = ast.parse(
                    f"__import__('builtins').exec({ast.unparse(node)!r}, __import__('__main__').__dict__)"
                )
                return ast.increment_lineno(call.body[0], node.lineno - 1)
        return self.generic_visit(node)


def _compile(text: str) -> types.CodeType:
    top = _TopLevel()
    body = top.visit(compile(text, _NAME, "exec", ast.PyCF_ONLY_AST)).body
    if body and isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    module: Any = ast.parse("async def program(): pass")
    function = module.body[0]
    function.name, function.body = "<module>", function.body + body

    def code() -> types.CodeType:
        outer = compile(ast.fix_missing_locations(module), _NAME, "exec", top.future_flags, dont_inherit=True)
        return next(constant for constant in outer.co_consts if isinstance(constant, types.CodeType))

    draft = code()
    if draft.co_flags & inspect.CO_ASYNC_GENERATOR:
        raise SyntaxError("'yield' outside function")
    if names := [name for name in draft.co_varnames + draft.co_cellvars if name.isidentifier()]:
        function.body.insert(0, ast.Global(names))
    return code()


async def run() -> Any:
    """The program is the input `__source__`. Without a `return`, its value is its last expression."""
    del core.namespace["__source__"]
    text = source.prepare(core.namespace["inputs"].pop("__source__").encode()).decode()
    linecache.cache[_NAME] = (len(text), None, text.splitlines(keepends=True), _NAME)
    return await types.FunctionType(_compile(text), core.namespace)()
