"""`Tool(validate=True)`: a call that does not fit never reaches its function, or the person who approves it."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import inspect
import pickle
from typing import Annotated

import pydantic
import pytest

import isolet
from isolet import Tool
from support import evaluate


class Tier(enum.Enum):
    GOLD = "gold"


@dataclasses.dataclass
class Customer:
    name: str
    tier: Tier
    since: datetime.date | None = None


def add_credit(customer: "Customer", cents: Annotated[int, pydantic.Field(gt=0)], *notes: str, **marks: bool):
    return repr((customer, cents, notes, marks))


ANN = {"name": "Ann", "tier": "gold", "since": "2027-01-02"}


def test_arguments_are_converted():
    expected = add_credit(Customer("Ann", Tier.GOLD, datetime.date(2027, 1, 2)), 5, "a", b=True)
    for tool in Tool(add_credit, validate=True), pickle.loads(pickle.dumps(Tool(add_credit, validate=True))):
        assert evaluate(f"add_credit({ANN}, '5', 'a', b=1)", tools=[tool]) == expected
    assert "'five'" in evaluate("add_credit({}, 'five')", tools=[add_credit])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"{ANN}, cents='five'", "cents: Input should be a valid integer"),
        (f"{ANN}, 0", "cents: Input should be greater than 0"),
        ("{'name': 'Ann', 'tier': 'tin'}, 1", "customer['tier']: Input should be 'gold'"),
        (f"{ANN}, 1, 2", "notes[0]"),
        (f"{ANN}", "missing a required argument: 'cents'"),
    ],
)
def test_a_wrong_call_is_a_tool_error(arguments, words):
    error = isolet.run(f"add_credit({arguments})", tools=[Tool(add_credit, validate=True)]).error
    assert error.type == "ToolError"
    assert words in error.message


def test_an_async_tool_and_a_partial():
    async def double(number: int, key: str) -> int:
        return 2 * number

    tools = [Tool(functools.partial(double, key="secret"), validate=True)]
    assert asyncio.run(isolet.arun("await double('2')", tools=tools)).value == 4
    assert "unexpected keyword" in isolet.run("await double(2, key='mine')", tools=tools).error.message


def test_a_default_may_be_a_field():
    def take(count: int = pydantic.Field(5, gt=0)):
        return count

    tools = [Tool(take, validate=True)]
    assert evaluate("take(), take(2)", tools=tools) == (5, 2)
    assert "greater than 0" in isolet.run("take(0)", tools=tools).error.message


def pausing(signature, **options):
    return [Tool(name="f", signature=signature, validate=True, **options)]


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("int", "1, -2**80", "True, 1.0, '1', None"),
        ("float", "1, 2.5, float('nan'), 2**80", "'lots', False"),
        ("str", r"'', '\ud800'", "b'', 1"),
        ("bytes", "b'a', bytearray(1)", "'a'"),
        ("bool | None", "True, None", "0"),
        ("typing.Optional[list[int]]", "None, [], (1,)", "[1, 'a'], {1}, 1"),
        ("tuple[int, str]", "(1, 'a'), [1, 'a']", "(1,), (1, 'a', 2), ('a', 1)"),
        ("tuple[int, ...]", "(), (1, 2)", "(1, None),"),
        ("set[str]", "{'a'}, frozenset()", "{1}, ['a']"),
        ("dict[str, int]", "{}, {'a': 1}, {'$py:int': 1}", "{1: 1}, {'a': 'b'}, []"),
        ("dict[int, str]", "{1: 'a'},", "{'1': 'a'}, {1: 1}"),
        ("Literal['a', -1, True]", "'a', -1, True", "'b', 1, '-1', 'True', None"),
        (
            "TypedDict[{'a': int, 'b': NotRequired[str]}]",
            "{'a': 1}, {'a': 1, 'b': ''}",
            "{}, {'a': 1, 'c': 1}, {1: 1}",
        ),
        ("date | Decimal", "date.min, Decimal(1)", "datetime.min, '2027-01-01'"),
        ("int = None", "1, None", "'1',"),
        ("Any", "None, {1: {2}}", ""),
    ],
)
def test_a_pausing_tool_is_checked_by_its_signature(kind, right, wrong):
    names = "from datetime import *\nfrom decimal import Decimal\n"
    source = f"""{names}import asyncio
for value in [{wrong}]:
    try:
        await f(value)
    except ToolError as error:
        assert str(error).startswith('f(): x'), error
await asyncio.gather(*map(f, [{right}]))"""
    result = isolet.run(source, tools=pausing(f"(x: {kind})", awaitable=True))
    assert repr([call.args[0] for call in result.pending]) == evaluate(f"{names}repr([{right}])")


@pytest.mark.parametrize(
    "signature",
    ["(a, b=1)", "(a, /, b=')', *, c)", "(*a, b=(1, [2]))", "(a, /, **b)", "()", "(a=1, *b, c, **d) -> X"],
)
def test_arguments_bind_as_in_python(signature):
    names = {"X": None}
    exec(f"def f{signature}: return True", names)
    for places in "", "1,", "1, 2,", "1, 2, 3,":
        for keywords in "", "a=1", "b=1", "c=1", "a=1, b=1", "b=1, c=1", "z=1, c=1":
            call = f"f({places} {keywords})"
            try:
                expected = eval(call, names)
            except TypeError:
                expected = False
            assert bool(isolet.run(call, tools=pausing(signature)).pending) == expected, call


def test_a_wrong_call_does_not_reach_the_approver_after_a_resumption():
    tools = pausing("(order: int, dollars: float)")
    paused = isolet.run("f(1, 2)\nf(order=2, dollars='lots')", tools=tools)
    result = isolet.resume(paused.dump(), {paused.pending[0].id: None}, tools=tools)
    assert (result.pending, result.error.message) == ([], "f(): dollars must be float, not 'lots'")


def test_a_signature_object_may_name_classes():
    def f(customer: Customer): ...

    class Regular(Customer): ...

    tools = pausing(inspect.signature(f))
    assert isolet.run("f({'name': 'Ann', 'tier': 'gold'})", tools=tools).pending
    assert "customer['tier']" in isolet.run("f({'name': 'Ann', 'tier': 'tin'})", tools=tools).error.message


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        (None, "needs a signature"),
        ("(x: Order)", "Order cannot be checked"),
        ("(x: list[int", "ends too soon"),
        ("x", "cannot be read"),
        ("(x: Literal[b'x'])", "literal b cannot be checked"),
        ("(x: Literal[1.5])", "literal 1.5 cannot be checked"),
        (inspect.signature(add_credit), "Customer cannot be checked"),
        (f"(x: {'list[' * 40}int{']' * 40})", "too deeply"),
        (f"(x: {'int | ' * 5000}int)", "more than 4096 parts"),
    ],
)
def test_a_signature_that_cannot_be_checked_is_refused(signature, words):
    with pytest.raises(ValueError, match=words):
        isolet.run("1", tools=pausing(signature))
