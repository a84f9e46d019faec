"""Runs in an isolate: of a type checker's findings, keeps those that are certain. _check.py gives the globals below.

A type checker also objects to much that runs well, such as a value that might be None, and it believes annotations
and forgets what a program puts into a container. So a finding counts only if it is about an unknown name, or about a
value that can be traced to a literal or a tool's reply, and the program has done nothing that could make it untrue.
"""

import ast
import builtins
import difflib
import re
from collections.abc import Iterator
from typing import Any

given = globals()
source: str = given["source"]
findings: list[Any] = given["findings"]  # a rule, a message and the positions of each
types: str = given["types"]  # the stubs that the checker had
names: list[str] = given["names"]  # of the inputs
known: dict[str, Any] = given["known"]  # the globals that the program would start with

MOST_FAULTS = 10
BINDING = {
    "missing-argument",
    "unknown-argument",
    "too-many-positional-arguments",
    "parameter-already-assigned",
    "positional-only-parameter-as-kwarg",
}
SEE_GLOBALS = {
    "exec",
    "eval",
    "globals",
    "locals",
    "vars",
    "dir",
    "setattr",
    "__import__",
    "__main__",
    "builtins",
    "__builtins__",
    "*",
}
EXPECTED = {
    "NameError",
    "KeyError",
    "LookupError",
    "AttributeError",
    "TypeError",
    "Exception",
    "BaseException",
}
ADD_KEYS, ADD_ITEMS = {"update", "setdefault", "__setitem__"}, {"append", "extend", "insert"}
CONTAINERS = ast.Dict | ast.List | ast.Set | ast.DictComp | ast.ListComp | ast.SetComp
NEW_CONTAINERS = {"dict", "list", "set", "defaultdict", "Counter", "OrderedDict", "deque"}
LAZY = ast.Lambda | ast.TypeAlias | ast.TypeVar
WORDS_FOR_BOOL = {"true", "false", "yes", "no", "on", "off", "t", "f", "y", "n"}
# A tool takes a value of any of these kinds for another of its group.
KINDS = {
    **dict.fromkeys(("bool", "int", "float"), "number"),
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "Sequence", "Collection"), "items"),
    **dict.fromkeys(("str", "LiteralString", "bytes", "bytearray"), "text"),
    "dict": "dict",
    "None": "none",
}


class Program:
    def __init__(self) -> None:
        self.tree = ast.parse(source)
        self.lines = re.split(r"\r\n|\r|\n", source)
        self.nodes: list[Any] = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.records = set(re.findall(r"^(?:class )?(\w+)(?:\(| = )TypedDict", types, re.M))
        self.bound = {name for node in self.nodes for name in bound_by(node)}
        self.used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in self.nodes}
        self.places: dict[tuple[int, int], list[Any]] = {}
        for node in self.nodes:
            if hasattr(node, "end_lineno"):
                self.places.setdefault((node.lineno, node.col_offset), []).append(node)
        self.used |= {
            part for node in self.nodes if isinstance(node, ast.alias) for part in node.name.split(".")
        }
        self.values: dict[str, list[Any]] = {}  # what each name is given; None for what cannot be told
        for node in self.nodes:
            for name in (
                [*bound_by(node), *node.names]
                if isinstance(node, ast.Global | ast.Nonlocal)
                else bound_by(node)
            ):
                self.values.setdefault(name, []).append(self.value_for(node))
        # What an earlier turn has defined may do anything.
        self.has_helpers = any(
            is_own(value) for name, value in known.items() if name in self.used and name not in self.bound
        )
        self.changed = {key for node in self.nodes for key in self.changes(node)}

    # ---- Tracing values ----

    def value_for(self, target: Any) -> Any:
        outer = self.parents.get(target)
        if isinstance(outer, ast.For | ast.comprehension):
            return ast.Subscript(outer.iter, ast.Constant(0))
        return outer.value if isinstance(outer, ast.Assign | ast.NamedExpr) else None

    def is_fresh(self, node: Any) -> bool:
        """The name of a container that the program has made itself."""
        values = self.values.get(node.id, [None]) if isinstance(node, ast.Name) else [None]
        return all(isinstance(each, CONTAINERS) or called(each) in NEW_CONTAINERS for each in values)

    def changes(self, node: Any) -> list[Any]:
        """The keys of replies that it may set, with `...` for any."""
        if (
            isinstance(node, ast.Subscript)
            and isinstance(node.ctx, ast.Store)
            and not self.is_fresh(node.value)
        ):
            return [node.slice.value if isinstance(node.slice, ast.Constant) else ...]
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.BitOr):
            return [...]
        if not isinstance(node, ast.Attribute) or node.attr not in ADD_KEYS | ADD_ITEMS:
            return []
        holder = node.value
        while node.attr in ADD_ITEMS and isinstance(holder, ast.Subscript | ast.Call | ast.Attribute):
            holder = holder.func if isinstance(holder, ast.Call) else holder.value
        return [] if self.is_fresh(holder) else [...]

    def is_reply(self, node: Any, seen: frozenset[str] = frozenset()) -> bool:
        """It is a tool's reply, or a part of one, as that came."""
        if self.has_helpers or ... in self.changed or len(seen) > 8:
            return False
        if isinstance(node, ast.Subscript) and getattr(node.slice, "value", None) in self.changed:
            return False
        if isinstance(node, ast.Await | ast.Subscript):
            return self.is_reply(node.value, seen)
        if isinstance(node, ast.Name):
            values = [None] if node.id in known else self.values.get(node.id, [None])
            return node.id in seen or (
                all(self.is_reply(each, seen | {node.id}) for each in values[:8]) and not values[8:]
            )
        if called(node) in {"sorted", "list", "reversed", "min", "max"} - self.bound and len(node.args) == 1:
            return self.is_reply(node.args[0], seen)
        return bool(self.tool_name(node))

    def is_traced(self, node: Any) -> bool:
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            return all(map(self.is_traced, node.values if isinstance(node, ast.Dict) else node.elts))
        values = (
            self.values.get(node.id, [None])
            if isinstance(node, ast.Name) and not self.has_helpers
            else [node]
        )
        return self.is_reply(node) or all(
            isinstance(each, ast.Constant | ast.JoinedStr)
            or called(each) in {"str", "int", "float", "len"} - self.bound
            for each in values
        )

    # ---- Judging findings ----

    def offset(self, position: dict[str, int]) -> tuple[int, int]:
        """The checker counts characters from 1, and `ast` bytes from 0."""
        line = self.lines[min(position["line"], len(self.lines)) - 1]
        return position["line"], len(line[: position["column"] - 1].encode())

    def node_at(self, positions: Any) -> Any:
        end = self.offset(positions["end"])
        found = self.places.get(self.offset(positions["begin"]), [])
        return next((each for each in reversed(found) if (each.end_lineno, each.end_col_offset) == end), None)

    def above(self, node: Any) -> Iterator[tuple[Any, Any]]:
        """Each node that holds this one, with its child on the way."""
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def is_excused(self, node: Any) -> bool:
        """The program may expect a failure here, or never come here."""
        for outer, child in self.above(node):
            if isinstance(outer, ast.Try | ast.TryStar) and child in outer.body and outer.handlers:
                handlers = [each for each in outer.handlers if not isinstance(each.body[-1], ast.Raise)]
                caught = {
                    each.id
                    for handler in handlers
                    for each in ast.walk(handler.type or handler)
                    if isinstance(each, ast.Name)
                }
                caught |= {"Exception" for handler in handlers if not handler.type}
                is_call = self.tool_name(node) or self.tool_call_of(node)
                if caught & EXPECTED or (is_call and caught & {"ToolError", "RuntimeError"}):
                    return True
            is_fallback = (
                isinstance(outer, ast.BoolOp)
                and isinstance(outer.op, ast.Or)
                and child is not outer.values[0]
            )
            if is_fallback or (
                isinstance(outer, LAZY) and not isinstance(self.parents[outer], ast.keyword | ast.Call)
            ):
                return True
            if isinstance(outer, ast.With) and re.search(r"suppress|[rR]aises", ast.unparse(outer.items[0])):
                return True
            is_function = isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef)
            if (
                is_function
                and child in outer.body
                and outer.name not in self.used
                and not outer.decorator_list
            ):
                return True
        return False

    def tool_name(self, call: Any) -> str | None:
        name = call.func.id if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else None
        tool: Any = known.get(name or "")
        return (
            name
            if name not in self.bound and type(tool).__name__ == "Tool" and tool.__name__ == name
            else None
        )

    def tool_call_of(self, node: Any) -> Any:
        """The call of a tool to which this is an argument, or a part of one that is written out."""
        for outer, child in self.above(node):
            if not isinstance(outer, ast.keyword | ast.Dict | ast.List | ast.Tuple):
                return outer if self.tool_name(outer) and child is not outer.func else None
        return None

    def kinds(self, text: str) -> set[str] | None:
        """Of the members of a union, as the checker writes it. None if one is not a plain kind."""
        found = set()
        for member in members(text):
            head = member.partition("[")[0]
            if head == "Literal":
                found |= {
                    KINDS[type(each).__name__ if each is not None else "None"] for each in constants(member)
                }
            elif head in KINDS or head in self.records:
                found.add(KINDS.get(head, "dict"))
            else:
                return None
        return found

    def cannot_fit(self, expected: str, found: str) -> bool:
        wanted, given = self.kinds(expected), self.kinds(found)
        if not wanted or not given:
            return False
        if all(each.startswith(("Literal[", "None")) for each in (*members(expected), *members(found))):
            allowed = [value for each in members(expected) for value in constants(each)]
            return not any(value in allowed for each in members(found) for value in constants(each))
        if "number" in wanted and "text" in given and not wanted & given:  # many tools convert that
            texts = members(found)
            return all(
                each.startswith("Literal[") and not any(map(is_numeric, constants(each))) for each in texts
            )
        if not wanted & given:
            return True
        lists = [re.fullmatch(r"list\[(.*)\]", each) for each in (expected, found)]
        return bool(lists[0] and lists[1] and self.cannot_fit(lists[0][1], lists[1][1]))

    def is_unknown_name(self, node: Any) -> bool:
        is_dynamic = self.has_helpers or self.used & SEE_GLOBALS
        is_lazy = "annotations" in self.used and any(
            child in (getattr(outer, "annotation", None), getattr(outer, "returns", None))
            for outer, child in self.above(node)
        )
        in_local_annotation = any(
            isinstance(outer, ast.AnnAssign) and child is outer.annotation
            for outer, child in self.above(node)
        )
        if not isinstance(node, ast.Name) or is_dynamic or is_lazy:
            return False
        if in_local_annotation and any(
            isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef) for outer, _ in self.above(node)
        ):
            return False
        return node.id not in {*self.bound, *known, *names, *vars(builtins)}

    def is_unknown_field(self, node: Any) -> bool:
        """A program that names the key elsewhere may be asking whether it is there."""
        subscript = self.parents.get(node)
        if not (isinstance(node, ast.Constant) and isinstance(subscript, ast.Subscript)):
            return False
        is_asked = any(
            isinstance(each, ast.Constant)
            and each.value == node.value
            and isinstance(self.parents[each], ast.Compare | ast.Call)
            for each in self.nodes
        )
        return not is_asked and self.is_reply(subscript)

    def is_record(self, text: str) -> bool:
        return set(members(text)) - {"None"} <= self.records - self.bound and text != "None"

    def judge(self, rule: str, message: str, node: Any) -> str | None:
        quoted = re.findall(r"`([^`]*)`", message)
        call = node if isinstance(node, ast.Call) and rule == "missing-argument" else self.tool_call_of(node)
        if rule == "unresolved-reference" and self.is_unknown_name(node):
            tools = [name for name, value in known.items() if type(value).__name__ == "Tool"]
            if node.id in self.records:
                return f"`{node.id}` only describes a dict, and is not defined"
            close = difflib.get_close_matches(node.id, tools, 1)
            return f"`{node.id}` is not defined" + (f". Did you mean `{close[0]}`?" if close else "")
        if self.tool_name(call):
            is_spread = any(
                isinstance(each, ast.Starred) or (isinstance(each, ast.keyword) and not each.arg)
                for each in (*call.args, *call.keywords)
            )
            is_wrong_type = (
                rule == "invalid-argument-type"
                and self.is_traced(node.value if isinstance(node, ast.keyword) and node.arg else node)
                and len(quoted) > 2
                and self.cannot_fit(quoted[-3 if "TypedDict" in message else -2], quoted[-1])
            )
            # Most tools ignore a key that they do not know.
            is_misspelt = rule == "unknown-typed-dict-constructor-key" and "did you mean" in message
            is_wrong_key = is_misspelt or rule == "missing-typed-dict-key"
            is_whole = not any(isinstance(each, ast.Dict) and None in each.keys for each in ast.walk(call))
            if (rule in BINDING and not is_spread) or is_wrong_type or (is_wrong_key and is_whole):
                return re.sub(r"`tool_(\w+)`", r"`\1`", message)
        if (
            rule == "invalid-typed-dict-key"
            and quoted
            and self.is_record(quoted[-1])
            and len(set(members(quoted[-1])) - {"None"}) == 1
            and self.is_unknown_field(node)
        ):
            return message
        if not isinstance(node, ast.Attribute | ast.Subscript) or not self.is_reply(
            getattr(node.value, "value", None) if isinstance(node, ast.Subscript) else node.value
        ):
            return None
        if rule == "missing-attribute" and message.startswith("Object of type") and self.is_record(quoted[0]):
            return None if hasattr({}, quoted[-1]) else f"`{quoted[0]}` is a dict: write [{quoted[-1]!r}]"
        method = re.search(r"`bound method (\w+)\.(\w+)\(", message)
        if rule in ("not-iterable", "not-subscriptable") and method and self.is_record(method[1]):
            return f"`{method[1]}` is a dict: write [{method[2]!r}]"
        return None

    def faults(self) -> Iterator[tuple[int, str]]:
        for rule, message, positions in findings:
            node = self.node_at(positions)
            if node and not self.is_excused(node) and (words := self.judge(rule, message, node)):
                yield node.lineno, words
        tools = __import__("_isolet_core").tools
        for node in self.nodes if "tool" not in {*self.bound, *known} else ():
            match node:
                case ast.Call(ast.Name("tool"), [ast.Constant(str(name)), *_]) if name not in tools:
                    if not any(
                        isinstance(outer, ast.Try) for outer, _ in self.above(node)
                    ) and not self.is_excused(node):
                        yield node.lineno, f"there is no tool named {name!r}"


def called(node: Any) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def is_own(value: object) -> bool:
    return "__main__" in (type(value).__module__, isinstance(value, type | type(is_own)) and value.__module__)


def is_numeric(text: Any) -> bool:
    try:
        return str(text).lower() in WORDS_FOR_BOOL or float(text) is not None
    except (ValueError, TypeError):
        return False


def bound_by(node: Any) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    named = [
        getattr(node, "name", None),
        getattr(node, "rest", None),
        node.arg if isinstance(node, ast.arg) else None,
    ]
    return [each for each in named if isinstance(each, str)]


def members(text: str) -> list[str]:
    try:
        node = ast.parse(text.replace("float*", "float"), mode="eval").body
    except SyntaxError:
        return ["unknown"]
    found = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        found.append(ast.unparse(node.right))
        node = node.left
    return [*found, ast.unparse(node)]


def constants(member: str) -> list[Any]:
    try:
        return [None] if member == "None" else list(ast.literal_eval(member.removeprefix("Literal")))
    except ValueError:  # an enum's member
        return []


program = Program()
result = [
    f"line {line}: {words[:500]}\n    {program.lines[line - 1].strip()[:200]}"
    for line, words in sorted(set(program.faults()))[:MOST_FAULTS]
]
