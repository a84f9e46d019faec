"""Tools that a JSON Schema describes, as functions with Python signatures."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ._annotations import Translator, evaluated
from ._tools import Tool, namespace_of, render, signature_of
from ._typelist import Field, TypeList, identifier, literal, printable, union

Schema = Mapping[str, Any]

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# The values of the keyword "x-python", for types that JSON Schema lacks. It may also be "set" or "dict".
_EXTRA = ("bytes", "date", "time", "datetime", "timedelta", "Decimal")
# A schema comes from another program, and its references may loop or multiply.
_MOST_NODES = 200
_MOST_LEVELS = 8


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
    """Writes a schema as a type. An object with known keys is a record of `found`."""

    def __init__(self, root: Schema, found: TypeList, is_input: bool) -> None:
        self._root, self._found, self._is_input = root, found, is_input
        # A named record is written only once, so those can go further.
        self._nodes, self._levels = (_MOST_NODES, _MOST_LEVELS) if found.is_inline else (5000, 30)

    def of(self, schema: object, title: str, outer: tuple[int, ...] = ()) -> str:
        if isinstance(schema, Mapping) and (
            reference := _member(schema, "$ref", str).rpartition("/")[2].strip("#")
        ):
            title = reference
        schema = _resolve(schema, self._root)
        self._nodes -= 1
        is_record = bool(_member(schema, "properties", dict))
        if self._nodes < 0 or len(outer) > self._levels or (id(schema) in outer and not is_record):
            return "Any"
        outer = (*outer, id(schema))
        if kind := _member(schema, "x-python", str):
            return self._of_extra(kind, schema, title, outer)
        if values := [schema["const"]] if "const" in schema else _member(schema, "enum", list):
            return literal(values)
        choices = _member(schema, "anyOf", list) or _member(schema, "oneOf", list)
        if not choices and len(_member(schema, "allOf", list)) == 1:
            choices = schema["allOf"]
        if choices and all(isinstance(each, Mapping) and "const" in each for each in choices):
            names = [literal(each["const"] for each in choices)]
        elif choices and "properties" not in schema:
            names = [self.of(choice, title, outer) for choice in choices]
        else:
            kinds = _member(schema, "type", list) or [schema.get("type", "object" * ("properties" in schema))]
            names = [self._of_kind(str(kind), schema, title, outer) for kind in kinds]
        return union(names + ["None"] * (schema.get("nullable") is True))

    def _of_extra(self, kind: str, schema: Schema, title: str, outer: tuple[int, ...]) -> str:
        if kind == "set":
            return f"set[{self.of(schema.get('items'), f'{title} item', outer)}]"
        if kind == "dict":
            keys = self.of(schema.get("propertyNames"), f"{title} key", outer)
            return f"dict[{keys}, {self.of(schema.get('additionalProperties'), f'{title} value', outer)}]"
        return kind if kind in _EXTRA else "Any"

    def _of_kind(self, kind: str, schema: Schema, title: str, outer: tuple[int, ...]) -> str:
        if kind == "array":
            first = _member(schema, "prefixItems", list)
            is_closed = bool(first) and (schema.get("maxItems") == len(first) or schema.get("items") is False)
            items = first if is_closed else [*first, schema.get("items")]
            return f"list[{union(self.of(each, f'{title} item', outer) for each in items)}]"
        if kind != "object":
            return _SIMPLE.get(kind, "Any")
        properties, required = _member(schema, "properties", dict), _member(schema, "required", list)
        if not properties:
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            return f"dict[str, {self.of(others, f'{title} value', outer)}]"
        others = (
            "additionalProperties",
            "patternProperties",
            "allOf",
            "anyOf",
            "oneOf",
            "then",
            "dependentSchemas",
        )
        return self._found.record(
            _Same(schema),
            _member(schema, "title", str) or title,
            _member(schema, "description", str) if "title" in schema else "",
            lambda: [
                Field(key, self.of(each, key, outer), key not in required, _description(each))
                for key, each in properties.items()
            ],
            is_input=self._is_input,
            # A schema that is silent allows other keys, but one with a title was most likely made from a class.
            is_open=any(schema.get(key, False) is not False for key in others)
            or not {"title", "additionalProperties"} & schema.keys(),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class _Same:
    """A key for one schema. It keeps that alive, so that no other gets its address."""

    schema: Schema

    def __hash__(self) -> int:
        return id(self.schema)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.schema is self.schema


def _description(schema: object) -> Any:
    return _member(schema, "description", str) if isinstance(schema, Mapping) else ""


# Writes the type of a tool's answer, given the tool's name and where to put its records.
Returns = Callable[[str, TypeList], str]


def returning(schema: object, root: Schema | None = None) -> Returns:
    whole = root or (schema if isinstance(schema, Mapping) else {})
    return lambda name, found: _Annotation(whole, found, False).of(schema, f"{name} result")


class Parameters:
    """An object schema's properties as a function's parameters, the required ones first."""

    def __init__(self, schema: Schema, returns: Returns | None = None) -> None:
        self._root, self._returns = schema, returns or returning({})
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

    def signature(self, tool: str = "") -> str:
        return self.typed_signature(tool, TypeList(inline=True))

    def typed_signature(self, tool: str, found: TypeList) -> str:
        returns = self._returns(tool, found)
        parameters = []
        for name, key in self._keys.items():
            schema = self._schemas[key]
            default = schema.get("default", ...) if isinstance(schema, Mapping) else ...
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    default=inspect.Parameter.empty if key in self._required else default,
                    annotation=_Annotation(self._root, found, True).of(schema, key),
                )
            )
        if self._open:
            parameters.append(
                inspect.Parameter(identifier("kwargs", self._keys), inspect.Parameter.VAR_KEYWORD)
            )
        return render(inspect.Signature(parameters, return_annotation=returns))

    def notes(self) -> list[str]:
        """A line for each parameter that has a description."""
        described = {name: _description(self._schemas[key]) for name, key in self._keys.items()}
        return [f"{name}: {text}" for name, text in described.items() if text]

    def outline(self) -> dict[str, Any]:
        """What `bind` goes by, for a client in another language."""
        named = self._keys.items()
        listed = [{"name": name, "key": key, "required": key in self._required} for name, key in named]
        return {"parameters": listed, "open": self._open}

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


def returning_as(function: Callable[..., Any], adjust: Callable[[Any], Any] = lambda given: given) -> Returns:
    """For a framework that hands on what a Python function returns. `adjust` may pick a part of its annotation."""
    signature, names = signature_of(function), namespace_of(function)
    annotation = adjust(evaluated(signature.return_annotation, names)) if signature is not None else Any
    return lambda _name, found: Translator(found, False, names).of(annotation)


def or_text(returns: Returns) -> Returns:
    """For a tool that returns its failure as text."""
    return lambda name, found: union([returns(name, found), "str"])


def schema_tool(
    call: Callable[[dict[str, Any]], Any],
    *,
    name: str,
    description: str | None,
    schema: Schema,
    returns: Returns | None = None,
    awaitable: bool = False,
    early: bool = False,
) -> Tool:
    """A tool that passes its arguments to `call`, which may be async, as one dict."""
    parameters = Parameters(schema, returns)

    def direct(*args: Any, **kwargs: Any) -> Any:
        return call(parameters.bind(name, args, kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await direct(*args, **kwargs)

    text = "\n\n".join(filter(None, [inspect.cleandoc(description or ""), "\n".join(parameters.notes())]))
    tool = Tool(
        awaited if inspect.iscoroutinefunction(call) else direct,
        name=name,
        description=printable(text),
        signature=parameters.signature(name),
        awaitable=awaitable,
        early=early,
    )
    tool._origin = parameters
    return tool
