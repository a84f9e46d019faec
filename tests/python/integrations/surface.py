"""Lists what a program may rely on outside C, one fact to a line: Python's names, flags and routes.

At a release, its output replaces surface.txt. tests/c/test_surface.c does the same for C.
"""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import isolet
from cli.command import output
from service.client import OPENAPI

ADAPTERS = ("dspy", "fastmcp", "langchain", "mcp", "openai_agents", "pydantic_ai", "ray", "smolagents")
COMMANDS = ("run", "repl", "isolated", "serve", "image", "info")
METHODS = ("get", "post", "delete")
PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__aiter__")


def function_facts(name, function):
    """A parameter that was optional stays so, with its default, and a required one is never added."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and not p.kind.name.startswith("VAR")]
    yield f"{name}({', '.join(required)}){' is async' if inspect.iscoroutinefunction(function) else ''}"
    for place, parameter in enumerate(parameters):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {parameter.name} at {place}"
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            is_plain = isinstance(parameter.default, (type(None), int, float, str, tuple))
            yield f"{name} takes {parameter.name}={repr(parameter.default) if is_plain else ''}"


def class_facts(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("isolet")]
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-1] if base.__name__[0] != "_")
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    members = {
        *fields,
        *getattr(kind, "__optional_keys__", ()),
        *(key for base in ours for key in vars(base)),
    }
    for member in sorted(members):
        value = getattr(kind, member, None)
        if member[0] != "_" or member in PROTOCOLS:
            yield f"{name}.{member}"
        if (member[0] != "_" or member == "__init__") and (
            inspect.isfunction(value) or inspect.ismethod(value)
        ):
            yield from function_facts(f"{name}.{member}", value)


def python_facts():
    for module in isolet, *(importlib.import_module(f"isolet.{name}") for name in ADAPTERS):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            yield name
            if inspect.isclass(value):
                yield from class_facts(name, value)
            elif inspect.isfunction(value):
                yield from function_facts(name, value)


def flag_facts():
    helps = {f"isolet {name}": output(name, "--help") for name in COMMANDS}
    mcp = Path(sys.executable).with_name("isolet-mcp")
    helps["isolet-mcp"] = subprocess.check_output([mcp, "--help"], text=True)
    for command, text in helps.items():
        for flag, value in re.findall(r"^ +(?:-\w, )?(--?[a-z][a-z-]*)( [A-Z\[])?", text, re.M):
            yield f"{command} {flag}{' VALUE' if value else ''}"


def route_facts():
    """The service's own tests check its replies against this description."""
    for path, operations in OPENAPI["paths"].items():
        yield from (f"{method.upper()} {path}" for method in METHODS if method in operations)

    def fields(name, schema):
        for field, inner in schema.get("properties", {}).items():
            yield f"field {name}.{field}"
            yield from fields(f"{name}.{field}", inner.get("items", inner))

    for name, schema in OPENAPI["components"]["schemas"].items():
        yield from fields(name, schema)


def facts():
    return [*python_facts(), *flag_facts(), *route_facts()]


if __name__ == "__main__":
    print("\n".join(facts()))
