"""The named types that a set of stubs needs, whether they come from Python's annotations or from JSON Schema."""

from __future__ import annotations

import ast
import builtins
import inspect
import keyword
import re
from collections.abc import Callable, Container, Hashable, Iterable
from typing import NamedTuple

IMPORTS = {
    "collections.abc": ("Collection", "Iterable", "Mapping", "Sequence"),
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "typing": (
        "Any",
        "Dict",
        "List",
        "Literal",
        "NotRequired",
        "Optional",
        "Tuple",
        "TypedDict",
        "Union",
        "overload",
    ),
}
_MOST_CHOICES, _MOST_LITERALS = 100, 1000
KNOWN = frozenset(vars(builtins)).union(*IMPORTS.values())


def identifier(name: str, taken: Container[str] = ()) -> str:
    """A Python name like `name` that is not taken."""
    name = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    while keyword.iskeyword(name) or name == "__debug__" or name in taken:
        name += "_"
    return name


def union(choices: Iterable[str]) -> str:
    """Python's parser recurses on each `|`."""
    names = dict.fromkeys(choices)
    return "Any" if "Any" in names or len(names) > _MOST_CHOICES else " | ".join(names) or "Any"


def literal(values: Iterable[object]) -> str:
    """Only some values can stand in a `Literal`, and a model has no use for thousands."""
    listed = list(values)
    kinds = (str, bytes, int, bool, type(None)) if len(listed) <= _MOST_LITERALS else (type(None),)
    exact = [repr(each) for each in listed if type(each) in kinds]
    others = [type(each) for each in listed if type(each) not in kinds]
    names = [each.__name__ if each in (str, bytes, int, bool, float) else "Any" for each in others]
    return union([f"Literal[{', '.join(exact)}]"] * bool(exact) + names)


def printable(text: str) -> str:
    """Without what cannot be in a source file."""
    return re.sub("[\0\r\f\ud800-\udfff]", "", text)


def docstring(text: str) -> list[str]:
    """The lines of a body that starts with `text`."""
    text = printable(text).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    if "\n" in text or text.endswith('"'):
        text += "\n"
    return [f"    {line}" if line else "" for line in f'"""{text}"""'.split("\n")]


def _comment(text: str) -> str:
    return f"  # {' '.join(printable(text).split())}" if text.strip() else ""


class Field(NamedTuple):
    name: str
    type: str
    is_optional: bool = False
    description: str = ""

    @property
    def annotation(self) -> str:
        return f"NotRequired[{self.type}]" if self.is_optional else self.type


class TypeList:
    """With `inline`, it names nothing, and writes a record as `TypedDict[{...}]`, as a tool's signature has it.

    With `exact`, a record that may have more keys than it lists is a plain dict, as a type checker needs.
    """

    def __init__(self, *, taken: Iterable[str] = (), inline: bool = False, exact: bool = False) -> None:
        self.definitions: dict[str, str] = {}  # each after those that it uses, unless it is recursive
        self.is_recursive = False
        self.is_inline, self._is_exact = inline, exact
        self._taken = {*taken}
        self._hidden = self._taken & KNOWN  # by a tool of the same name
        self._taken |= KNOWN
        self._names: dict[Hashable, str] = {}
        self._unfinished: set[str] = set()
        self._by_content: dict[object, str] = {}

    def record(
        self,
        key: Hashable,
        title: str,
        doc: str,
        read: Callable[[], list[Field]],
        *,
        is_input: bool,
        is_open: bool,
    ) -> str:
        if key in self._names:
            self.is_recursive |= self._names[key] in self._unfinished
            return self._names[key]
        if self.is_inline or (is_open and self._is_exact):
            self._names[key] = "Any"
            fields = [] if is_open and self._is_exact else read()
            del self._names[key]
            listed = ", ".join(f"{each.name!r}: {each.annotation}" for each in fields)
            return f"TypedDict[{{{listed}}}]" if fields else "dict[str, Any]"
        title = identifier("".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", title[:80])))
        choices = (
            title,
            *[f"{title}Input"] * is_input,
            *(f"{title}{n}" for n in range(2, len(self._taken) + 3)),
        )
        name = self._names[key] = next(each for each in choices if each not in self._taken)
        self._taken.add(name)
        self._unfinished.add(name)
        fields = read()
        self._unfinished.remove(name)
        twin = self._by_content.setdefault((title, doc, is_open, *fields), name)
        if twin != name and not any(re.search(rf"\b{name}\b", each) for each in self.definitions.values()):
            self._taken.remove(name)
            self._names[key] = twin
            return twin
        self.definitions[name] = self._define(name, doc, fields, is_open)
        return name

    def _define(self, name: str, doc: str, fields: list[Field], is_open: bool) -> str:
        more = "  # it may have other keys" * is_open
        fields = [each._replace(type=self.unhidden(each.type)) for each in fields]
        if all(identifier(each.name) == each.name and not each.name.startswith("__") for each in fields):
            body = docstring(inspect.cleandoc(doc)) if doc.strip() else []
            body += [f"    {each.name}: {each.annotation}{_comment(each.description)}" for each in fields]
            return "\n".join([f"class {name}(TypedDict):{more}", *(body or ["    pass"])])
        quote = repr if self.is_recursive else str
        body = [
            f"    {each.name!r}: {quote(each.annotation)},{_comment(each.description)}" for each in fields
        ]
        return "\n".join([f"{name} = TypedDict({name!r}, {{{_comment(doc)}{more}", *body, "})"])

    def unhidden(self, source: str) -> str:
        """A type or a function, in which each type that has the name of a tool goes by another."""
        tree = ast.parse(source if self._hidden else "")
        hidden = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in self._hidden]
        for node in hidden:
            node.id = f"_{node.id}"
        return ast.unparse(tree) if hidden else source

    def of_text(self, node: ast.expr, title: str) -> str:
        """An annotation from a signature that was given as text. A name that nothing defines becomes `Any`."""
        match node:
            case ast.Constant(str(text)):
                try:
                    return self.of_text(ast.parse(text, mode="eval").body, title)
                except SyntaxError:
                    return "Any"
            case ast.Constant(value) if value is None or value is ...:
                return ast.unparse(node)
            case ast.Name(name) | ast.Attribute(attr=name):
                return name if name in KNOWN else "Any"
            case ast.BinOp(left, ast.BitOr(), right):
                return union([self.of_text(left, title), self.of_text(right, title)])
            case ast.Subscript(outer, ast.Dict(keys, values)) if self.of_text(outer, title) == "TypedDict":
                names = [str(getattr(key, "value", "")) for key in keys]
                fields = [
                    Field(name, self.of_text(value, name)) for name, value in zip(names, values, strict=True)
                ]
                return self.record(node, title, "", lambda: fields, is_input=False, is_open=False)
            case ast.Subscript(outer, inner) if (name := self.of_text(outer, title)) != "Any":
                parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                if name == "Literal":
                    return ast.unparse(ast.Subscript(ast.Name(name), inner)) if _is_plain(inner) else "Any"
                return f"{name}[{', '.join(self.of_text(each, title) for each in parts) or '()'}]"
        return "Any"

    def module(self, functions: list[str]) -> str:
        """Whole source, with the imports and the types that `functions` need."""
        body = "\n\n".join([*self.definitions.values(), *functions])
        nodes = list(ast.walk(ast.parse(body)))
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        if self.is_recursive:  # some annotations are in quotes
            used.update(re.findall(r"\w+", body))
        head = ["from __future__ import annotations"] * self.is_recursive + [
            f"from {module} import {', '.join(sorted(used.intersection(names)))}"
            for module, names in IMPORTS.items()
            if used.intersection(names)
        ]
        for name in sorted(name for name in self._hidden if f"_{name}" in used):
            module = next((module for module, names in IMPORTS.items() if name in names), "builtins")
            head.append(f"from {module} import {name} as _{name}")
        return "\n\n".join(filter(None, ["\n".join(head), body])) + "\n"


def _is_plain(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name | ast.Call) for each in ast.walk(node))
