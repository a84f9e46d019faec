"""What the adapters share: stubs from schemas, and text for a model."""

import ast

import pytest

import isolet
from isolet import _prompt
from isolet._schemas import returning, schema_tool
from isolet._typelist import TypeList
from support import evaluate

NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}, "required": ["next"]}
MAIL = {
    "type": "object",
    "properties": {
        "reply-to": {"type": "string", "default": "nobody"},
        "from": {"type": "string", "description": 'The """sender"""'},
        "cc": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["from"],
}


def annotation(schema, root):
    return returning(schema, root)("tool", TypeList(inline=True))


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["integer", "null"]}, "int | None"),
        ({"anyOf": [{"type": "number"}, {"enum": ["a", 1]}]}, "float | Literal['a', 1]"),
        ({"allOf": [{"const": None}]}, "Literal[None]"),
        ({"type": "object", "additionalProperties": {"type": "boolean"}}, "dict[str, bool]"),
        ({"properties": {"a": {"type": "array"}}}, "TypedDict[{'a': NotRequired[list[Any]]}]"),
        ({"$ref": "#/$defs/node", "$defs": {"node": NODE}}, "TypedDict[{'next': Any}]"),
        ({"$ref": "#"}, "Any"),
        ({"$ref": "#/missing/too"}, "Any"),
        ({"type": 7, "properties": [], "enum": "x"}, "Any"),
        (True, "Any"),
    ],
)
def test_a_schema_becomes_a_type(schema, expected):
    assert annotation(schema, schema) == expected


def test_references_that_multiply_give_a_short_type():
    levels = {str(n): {"properties": {str(k): {"$ref": f"#/{n + 1}"} for k in range(30)}} for n in range(30)}
    assert len(annotation(levels["0"], levels)) < 20_000


def test_a_schema_becomes_a_function():
    tools = [schema_tool(lambda arguments: arguments, name="send", description="Sends.", schema=MAIL)]
    stub = ast.parse(isolet.stubs(tools)).body[-1]
    assert ast.unparse(stub.args) == "from_: str, reply_to: str='nobody', cc: list[str]=..."
    assert ast.get_docstring(stub) == 'Sends.\n\nfrom_: The """sender"""'
    for call in "send('a', 'b')", "send(from_='a', reply_to='b')", "send(**{'from': 'a', 'reply-to': 'b'})":
        assert evaluate(call, tools=tools) == {"from": "a", "reply-to": "b"}
    for call, message in {
        "send()": "missing required arguments: from_",
        "send('a', to='b')": "no argument 'to'; it takes from_, reply_to, cc",
        "send('a', from_='b')": "multiple values",
        "send(1, 2, 3, 4)": "at most 3",
    }.items():
        assert message in isolet.run(call, tools=tools).error.message


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print('a', end='')\n[0]", "a\n[0]"),
        ("0", "0"),
        ("'text'", "text"),
        ("'\\ud800'", "\\ud800"),
        ("x = 1", "The program finished with no output and no value."),
    ],
)
def test_a_report(source, expected):
    assert _prompt.report(isolet.run(source)) == expected


def test_a_report_keeps_the_error_after_a_flood_of_output():
    text = _prompt.report(isolet.run("print('first', 'x' * 2_000_000)\n1 / 0"))
    assert text.startswith("first")
    assert text.endswith("ZeroDivisionError: division by zero")
    assert "Output past the limit was dropped" in text
    assert len(text) < 21_000


def test_a_report_of_what_cannot_be_shown_or_answered():
    assert "cannot be shown" in _prompt.report(isolet.run("10 ** 5000"))
    assert "called ask" in _prompt.report(isolet.run("ask()", tools=[isolet.Tool(name="ask")]))
