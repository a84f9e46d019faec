"""Tools that a JSON Schema describes, as functions with Python signatures."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable, Container, Mapping
from typing import Any

from ._tools import Tool, render

Schema = Mapping[str, Any]

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# A schema comes from another program, and its references may loop or multiply.
_MOST_NODES = 200
_MOST_LEVELS = 8


def identifier(name: str, taken: Container[str] = ()) -> str:
    """A Python name like `name` that is not taken."""
    name = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def _member(schema: Schema, key: str, kind: type) -> Any:
    value = schema.get(key)
    return value if isinstance(value, kind) else kind()


def _resolve(schema: object, root: Schema) -> Schema:
    """Follows references inside the same document."""
    for _ in range(_MOST_LEVELS):
        if not isinstance(schema, Mapping):
            break
        reference = _member(schema, "$ref", str)
        if not reference.startswith("#"):
            return schema
        schema = root
        for key in reference.split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            schema = schema.get(key) if isinstance(schema, Mapping) else None
    return {}


def alternatives(schemas: list[object], root: Schema) -> list[Schema]:
    """These schemas, and all that they combine."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting and len(found) < _MOST_NODES:
        schema = _resolve(waiting.pop(0), root)
        if id(schema) not in found:
            found[id(schema)] = schema
            waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in _member(schema, key, list)]
    return list(found.values())


def child_schemas(schemas: list[Schema], key: str | int) -> list[object]:
    """What each of these schemas says of an object's member, or of an array's item."""
    children = []
    for schema in schemas:
        if isinstance(key, str):
            children.append(_member(schema, "properties", dict).get(key, schema.get("additionalProperties")))
        else:
            first = _member(schema, "prefixItems", list)
            children.append(first[key] if key < len(first) else schema.get("items"))
    return [child for child in children if child]


class _Annotation:
    """Writes a schema as a type. An object with known keys is an inline `TypedDict[{...}]`."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes = 0

    def of(self, schema: object, outer: tuple[int, ...] = ()) -> str:
        schema = _resolve(schema, self._root)
        self._nodes += 1
        if self._nodes > _MOST_NODES or len(outer) > _MOST_LEVELS or id(schema) in outer:
            return "Any"
        outer = (*outer, id(schema))
        if values := [schema["const"]] if "const" in schema else _member(schema, "enum", list):
            return f"Literal[{', '.join(map(repr, values))}]"
        choices = _member(schema, "anyOf", list) or _member(schema, "oneOf", list)
        if not choices and len(_member(schema, "allOf", list)) == 1:
            choices = schema["allOf"]
        if choices and "properties" not in schema:
            names = [self.of(choice, outer) for choice in choices]
        else:
            kinds = _member(schema, "type", list) or [schema.get("type", "object" * ("properties" in schema))]
            names = [self._of_kind(str(kind), schema, outer) for kind in kinds]
        return "Any" if "Any" in names else " | ".join(dict.fromkeys(names))

    def _of_kind(self, kind: str, schema: Schema, outer: tuple[int, ...]) -> str:
        if kind == "array":
            return f"list[{self.of(schema.get('items'), outer)}]"
        if kind != "object":
            return _SIMPLE.get(kind, "Any")
        required, fields = _member(schema, "required", list), []
        for key, value in _member(schema, "properties", dict).items():
            name = self.of(value, outer)
            fields.append(f"{key!r}: {name if key in required else f'NotRequired[{name}]'}")
        if fields:
            return f"TypedDict[{{{', '.join(fields)}}}]"
        return f"dict[str, {self.of(schema.get('additionalProperties'), outer)}]"


class Parameters:
    """An object schema's properties as a function's parameters, the required ones first."""

    def __init__(self, schema: Schema) -> None:
        self._root = schema
        schema = _resolve(schema, schema)
        properties = _member(schema, "properties", dict)
        required = {key for key in _member(schema, "required", list) if isinstance(key, str)}
        self._schemas = {
            key: properties[key] for key in sorted(properties, key=lambda key: key not in required)
        }
        self._required = required
        self._open = bool(schema.get("additionalProperties", "properties" not in schema))
        self._keys: dict[str, str] = {}
        for key in self._schemas:
            name = key if identifier(key) == key else identifier(key, {*properties, *self._keys})
            self._keys[name] = key

    def signature(self, returns: str) -> str:
        parameters = []
        for name, key in self._keys.items():
            schema = self._schemas[key]
            default = schema.get("default", ...) if isinstance(schema, Mapping) else ...
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    default=inspect.Parameter.empty if key in self._required else default,
                    annotation=_Annotation(self._root).of(schema),
                )
            )
        if self._open:
            parameters.append(
                inspect.Parameter(identifier("kwargs", self._keys), inspect.Parameter.VAR_KEYWORD)
            )
        return render(inspect.Signature(parameters, return_annotation=returns))

    def notes(self) -> list[str]:
        """A line for each parameter that has a description."""
        described = {
            name: _member(self._schemas[key], "description", str)
            for name, key in self._keys.items()
            if isinstance(self._schemas[key], Mapping)
        }
        return [f"{name}: {text}" for name, text in described.items() if text]

    def bind(self, tool: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by the schema's own keys. Checking their types is left to the tool."""
        if len(args) > len(self._keys):
            raise TypeError(
                f"{tool}() takes at most {len(self._keys)} positional arguments, but got {len(args)}"
            )
        arguments = dict(zip(self._schemas, args, strict=False))
        for name, value in kwargs.items():
            key = self._keys.get(name, name)
            if key in arguments:
                raise TypeError(f"{tool}() got multiple values for argument {name!r}")
            if key not in self._schemas and not self._open:
                raise TypeError(
                    f"{tool}() has no argument {name!r}; it takes {', '.join(self._keys) or 'none'}"
                )
            arguments[key] = value
        if missing := [name for name, key in self._keys.items() if key in self._required - arguments.keys()]:
            raise TypeError(f"{tool}() is missing required arguments: {', '.join(missing)}")
        return arguments


def annotation(schema: object, root: Schema) -> str:
    return _Annotation(root).of(schema)


def schema_tool(
    call: Callable[[dict[str, Any]], Any],
    *,
    name: str,
    description: str | None,
    schema: Schema,
    returns: str = "Any",
    awaitable: bool = False,
    early: bool = False,
) -> Tool:
    """A tool that passes its arguments to `call`, which may be async, as one dict."""
    parameters = Parameters(schema)

    def direct(*args: Any, **kwargs: Any) -> Any:
        return call(parameters.bind(name, args, kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await direct(*args, **kwargs)

    text = "\n\n".join(filter(None, [inspect.cleandoc(description or ""), "\n".join(parameters.notes())]))
    return Tool(
        awaited if inspect.iscoroutinefunction(call) else direct,
        name=name,
        description=text.replace("\0", ""),
        signature=parameters.signature(returns),
        awaitable=awaitable,
        early=early,
    )
