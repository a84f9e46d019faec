"""Turns a host's Python types into the types of the plain data that a program gets, or must give.

It follows the conversions of docs/values.md. Whatever it cannot be sure of is `Any`.
"""

from __future__ import annotations

import builtins
import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import sys
import types
import typing
import uuid
from collections import abc
from collections.abc import Iterator, Mapping
from typing import Any

from ._typelist import Field, TypeList, literal, union

# The first row that a class derives from wins.
_SCALARS: list[tuple[Any, str]] = [
    *((kind, kind.__name__) for kind in (bool, int, float, str, bytes, bytearray, decimal.Decimal)),
    *(
        (kind, kind.__name__)
        for kind in (datetime.datetime, datetime.date, datetime.time, datetime.timedelta)
    ),
    ((uuid.UUID, pathlib.PurePath), "str"),
    (memoryview, "bytes"),
    (range, "list[int]"),
    (types.SimpleNamespace, "dict[str, Any]"),
    (types.NoneType, "None"),
]
_COLLECTIONS: list[tuple[Any, str]] = [
    (frozenset, "frozenset"),
    (set, "set"),
    ((list, collections.deque, abc.MappingView, abc.MutableSequence), "list"),
    (abc.Sequence, "Sequence"),
]
_DEEPEST = 40


class _Names(dict[str, Any]):
    """A name that the host imports only for its type checker, or defines in a function, cannot be looked up."""

    def __missing__(self, name: str) -> Any:
        return getattr(builtins, name, Any)


def evaluated(annotation: Any, names: Mapping[str, Any]) -> Any:
    text = annotation.__forward_arg__ if isinstance(annotation, typing.ForwardRef) else annotation
    if not isinstance(text, str):
        return annotation
    try:
        return eval(text, {}, _Names(names))
    except Exception:
        return Any


def _special(annotation: Any) -> str:
    """The name of one of `typing`'s forms, which `typing_extensions` may have a copy of."""
    return str(getattr(typing.get_origin(annotation) or annotation, "_name", ""))


def _notes(annotation: Any) -> list[Any]:
    return list(annotation.__metadata__) if typing.get_origin(annotation) is typing.Annotated else []


def description_in(annotation: Any) -> str:
    texts = (getattr(note, "description", note) for note in _notes(annotation))
    return next((text for text in texts if isinstance(text, str)), "")


def _changes_dump(serializer: Any) -> bool:
    return getattr(serializer, "when_used", "json") in ("always", "unless-none")


def _has_aliases(kind: Any) -> bool:
    return any(info.validation_alias for info in getattr(kind, "model_fields", {}).values())


@dataclasses.dataclass(frozen=True)
class Translator:
    """With `is_input`, the types are for what the program gives, so a field with a default may be left out."""

    found: TypeList
    is_input: bool
    names: Mapping[str, Any]  # for annotations that are text
    variables: Mapping[Any, str] = dataclasses.field(default_factory=dict)
    depth: int = 0

    def of(self, annotation: Any) -> str:
        annotation = evaluated(annotation, self.names)
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        inner = dataclasses.replace(self, depth=self.depth + 1)
        if annotation is None:
            return "None"
        if self.depth > _DEEPEST or (not self.is_input and any(map(_changes_dump, _notes(annotation)))):
            return "Any"
        if isinstance(annotation, str | typing.ForwardRef):
            return inner.of(annotation)
        if isinstance(annotation, typing.TypeVar):
            return self.variables.get(annotation, "Any")
        if origin is typing.Annotated or (
            args and _special(annotation) in ("Required", "NotRequired", "ReadOnly", "Final")
        ):
            return inner.of(args[0])
        if origin in (typing.Union, types.UnionType):
            return union(map(inner.of, args))
        if _special(annotation) == "Literal":
            return literal(each.value if isinstance(each, enum.Enum) else each for each in args)
        if hasattr(annotation, "__supertype__"):  # a NewType
            return inner.of(annotation.__supertype__)
        kind = origin or annotation
        if type(kind).__name__ == "TypeAliasType":
            return "Any" if kind in self.variables else inner._inside(kind, args).of(kind.__value__)
        return inner._of_class(kind, args) if isinstance(kind, type) else "Any"

    def _inside(self, kind: Any, args: tuple[Any, ...]) -> Translator:
        """For the annotations of a class or an alias, which may be generic."""
        variables = dict(zip(getattr(kind, "__parameters__", ()), map(self.of, args), strict=False))
        names: dict[str, Any] = {}
        for each in reversed(getattr(kind, "__mro__", [kind])):
            names |= getattr(sys.modules.get(each.__module__), "__dict__", {}) | {each.__name__: each}
        aliases = {each: "" for each in self.variables if not isinstance(each, typing.TypeVar)}
        return dataclasses.replace(self, names=names, variables={**aliases, **variables, kind: ""})

    def _of_class(self, kind: Any, args: tuple[Any, ...]) -> str:
        if issubclass(kind, enum.Enum):
            return "int" if issubclass(kind, enum.Flag) else literal(member.value for member in kind)
        if name := next((name for base, name in _SCALARS if issubclass(kind, base)), None):
            return name
        if hasattr(kind, "__pydantic_root_model__") and self._has_own_dump(kind):
            return "Any"
        if getattr(kind, "__pydantic_root_model__", False):
            return self.of(kind.model_fields["root"].rebuild_annotation())
        if any(hasattr(kind, mark) for mark in _RECORD_MARKS):
            return self._of_record(kind, args)
        if issubclass(kind, tuple):
            if hasattr(kind, "_fields"):
                hints, inside = getattr(kind, "__annotations__", {}), self._inside(kind, args)
                return f"tuple[{', '.join(inside.of(hints.get(name, Any)) for name in kind._fields) or '()'}]"
            return (
                f"tuple[{', '.join('...' if each is ... else self.of(each) for each in args or (Any, ...))}]"
            )
        # The parameters of anyone else's generic class may mean anything.
        items = [*map(self.of, args if kind.__module__ in sys.stdlib_module_names else ()), "Any", "Any"]
        if issubclass(kind, Mapping):
            return f"dict[{items[0]}, {'int' if kind is collections.Counter else items[1]}]"
        if kind in (abc.Iterable, abc.Collection, abc.Set, abc.MutableSet):
            return f"Collection[{items[0]}]"
        name = next((name for base, name in _COLLECTIONS if issubclass(kind, base)), None)
        return f"{name}[{'Any' if kind is abc.ItemsView else items[0]}]" if name else "Any"

    def _has_own_dump(self, model: Any) -> bool:
        serializers = model.__pydantic_decorators__.model_serializers.values()
        return not self.is_input and (
            not model.model_dump.__module__.startswith("pydantic.")
            or any(_changes_dump(each.info) for each in serializers)
        )

    def _of_record(self, kind: Any, args: tuple[Any, ...]) -> str:
        inside = self._inside(kind, args)
        read = next(reader for mark, reader in _RECORD_MARKS.items() if hasattr(kind, mark))
        doc = vars(kind).get("__doc__") or ""
        config = getattr(kind, "model_config", {})
        return self.found.record(
            (
                kind,
                tuple(inside.variables.get(each) for each in getattr(kind, "__parameters__", ())),
                self.is_input,
            ),
            kind.__name__,
            "" if doc.startswith(kind.__name__ + "(") else doc,  # `dataclass` writes that one
            lambda: list(read(inside, kind)),
            is_input=self.is_input,
            # An instance of a subclass has more fields.
            is_open=config.get("extra") == "allow"
            or (_has_aliases(kind) if self.is_input else bool(type.__subclasses__(kind))),
        )

    def _field(self, name: str, annotation: Any, has_default: bool, description: str | None = None) -> Field:
        annotation = evaluated(annotation, self.names)
        return Field(
            name,
            self.of(annotation),
            self.is_input and has_default,
            description or description_in(annotation),
        )

    def _of_dataclass(self, kind: Any) -> Iterator[Field]:
        for each in dataclasses.fields(kind):
            has_default = not (each.default is each.default_factory is dataclasses.MISSING)
            description = each.metadata.get("description") or getattr(each.default, "description", None)
            if each.init or not self.is_input:
                yield self._field(each.name, each.type, has_default, description)

    def _of_attrs(self, kind: Any) -> Iterator[Field]:
        for each in kind.__attrs_attrs__:
            yield self._field(each.name, each.type or Any, repr(each.default) != "NOTHING")

    def _of_typed_dict(self, kind: Any) -> Iterator[Field]:
        for name, annotation in kind.__annotations__.items():
            mark = _special(evaluated(annotation, self.names))  # the class does not see one that is text
            is_optional = mark == "NotRequired" or (mark != "Required" and name not in kind.__required_keys__)
            yield self._field(name, annotation, False)._replace(is_optional=is_optional)

    def _of_model(self, model: Any) -> Iterator[Field]:
        serializers = model.__pydantic_decorators__.field_serializers.values()
        changed = {name for each in serializers if _changes_dump(each.info) for name in each.info.fields}
        for name, info in {
            **model.model_fields,
            **({} if self.is_input else model.model_computed_fields),
        }.items():
            if self.is_input:
                aliases = getattr(info.validation_alias, "choices", [info.validation_alias])
                key = next((each for each in aliases if isinstance(each, str)), name)
                yield self._field(key, info.annotation, not info.is_required(), info.description)
            elif not getattr(info, "exclude", False):
                is_computed = name not in model.model_fields
                alias = info.alias if is_computed else info.serialization_alias
                annotation = info.return_type if is_computed else info.rebuild_annotation()
                if is_computed and not isinstance(annotation, type):
                    annotation = getattr(info.wrapped_property, "fget", info.wrapped_property)
                    annotation = getattr(annotation, "__annotations__", {}).get("return", Any)
                key = alias if alias and model.model_config.get("serialize_by_alias") else name
                field = self._field(
                    key, Any if changed & {name, "*"} else annotation, False, info.description
                )
                yield field._replace(is_optional=getattr(info, "exclude_if", None) is not None)


_RECORD_MARKS = {
    "__required_keys__": Translator._of_typed_dict,
    "__dataclass_fields__": Translator._of_dataclass,
    "model_computed_fields": Translator._of_model,
    "__attrs_attrs__": Translator._of_attrs,
}
