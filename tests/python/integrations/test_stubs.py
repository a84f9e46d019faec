"""Stubs are whole Python, and whatever a tool returns matches its stub, in the SDK and in every adapter."""

import asyncio
import collections.abc
import dataclasses
import datetime
import decimal
import enum
import pathlib
import pickle
import random
import types
import typing
import uuid
from typing import Annotated, Any, Literal

import agents
import pydantic
import pydantic_ai
import pytest
import typing_extensions
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.tools import tool as langchain_tool
from mcp import Client
from mcp.server.mcpserver import MCPServer
from pydantic_ai.models.function import FunctionModel

import isolet
import isolet.langchain
import isolet.mcp
import isolet.openai_agents
import isolet.pydantic_ai
from isolet._schemas import schema_tool


class Status(enum.Enum):
    OPEN = "open"
    LOST = "lost"


@dataclasses.dataclass
class Order:
    """One purchase."""

    id: int
    status: Status
    placed: Annotated[datetime.date, "When it was paid"]
    notes: list[str] = dataclasses.field(default_factory=list)


class OrderPage(pydantic.BaseModel):
    items: list[Order]
    cursor: str | None = pydantic.Field(None, description="For the next page")


def list_orders(status: Status, like: Order | None = None) -> OrderPage:
    """Lists orders."""


def test_stubs_define_every_type():
    assert isolet.stubs([list_orders]) == (
        '''from datetime import date
from typing import Literal, NotRequired, TypedDict

class Order(TypedDict):
    """One purchase."""
    id: int
    status: Literal['open', 'lost']
    placed: date  # When it was paid
    notes: list[str]

class OrderPage(TypedDict):
    items: list[Order]
    cursor: str | None  # For the next page

class OrderInput(TypedDict):
    """One purchase."""
    id: int
    status: Literal['open', 'lost']
    placed: date  # When it was paid
    notes: NotRequired[list[str]]

def list_orders(status: Literal['open', 'lost'], like: OrderInput | None = None) -> OrderPage:
    """Lists orders."""
'''
    )


@dataclasses.dataclass
class Tree:
    children: "list[Tree]"


def test_stubs_run_whatever_their_names_and_texts():
    odd = typing_extensions.TypedDict("list", {"from": int, "a\n'b": Annotated[Tree, "x\ry\0"]})

    def date(value: odd, unknown: "Nowhere") -> Tree:  # noqa: F821
        'Ends with """ and \\ "'

    tools = [
        date,
        isolet.Tool(name="get-it", signature="(x: Missing = os.sep) -> 'list[int]'"),
        isolet.Tool(name="if"),
    ]
    result = isolet.run(isolet.stubs(tools) + "date.__doc__.strip(), Tree.__required_keys__")
    assert result.value == (date.__doc__, {"children"})


def test_a_tool_does_not_hide_a_type_of_the_same_name():
    def today() -> datetime.date: ...

    source = isolet.stubs({"date": today, "list": today, "orders": list_orders, "today": today})
    hints = "import typing\n[typing.get_type_hints(each)['return'].__name__ for each in (today, orders)]"
    assert isolet.run(source + hints).value == ["date", "OrderPage"]


@pytest.mark.parametrize(
    "schema", [{"enum": list(map(str, range(40_000)))}, {"oneOf": [{"const": str(n)} for n in range(4000)]}]
)
def test_a_choice_of_thousands_is_only_its_type(schema):
    tool = schema_tool(dict, name="pick", description="", schema={"properties": {"__debug__": schema}})
    assert "(__debug___: str = ...)" in isolet.stubs([tool])


# ---- The property ----

LEAVES = [
    (int, 7),
    (float, 2.5),
    (bool, True),
    (str, "text"),
    (None, None),
    (Status, Status.LOST),
    (Literal["a", 1], 1),
    (datetime.date, datetime.date(2027, 1, 2)),
    (datetime.datetime, datetime.datetime(2027, 1, 2, 3)),
    (datetime.timedelta, datetime.timedelta(1)),
    (decimal.Decimal, decimal.Decimal("1.5")),
    (uuid.UUID, uuid.UUID(int=1)),
    (pathlib.Path, pathlib.Path("a/b")),
    (bytes, b"data"),
    (set[int], {1}),
]


def typed_value(rng, depth=0):
    """A random annotation, and a value of it."""
    if depth == 3 or rng.random() < 0.15 * (1 + depth):
        return rng.choice(LEAVES)
    (kind, value), (other, second) = typed_value(rng, depth + 1), typed_value(rng, depth + 1)
    kind, other = kind or type(None), other or type(None)
    name, fields = rng.choice(["Item", "Page"]), {"first": value, "second": second}

    def record(made):
        return made, made(**fields)

    return rng.choice(
        [
            lambda: (list[kind], [value]),
            lambda: (dict[str, kind], {"key": value}),
            lambda: (tuple[kind, other], (value, second)),
            lambda: (collections.abc.Sequence[kind], [value]),
            lambda: (typing.Union[kind, other], value),  # noqa: UP007
            lambda: record(dataclasses.make_dataclass(name, [("first", kind), ("second", other)])),
            lambda: record(typing_extensions.TypedDict(name, {"first": kind, "second": other})),
            lambda: record(typing.NamedTuple(name, [("first", kind), ("second", other)])),
            lambda: record(pydantic.create_model(name, first=(kind, ...), second=(other, second))),
        ]
    )()


def fits(value, kind):
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in args)
    if origin is Literal:
        return any(value == each and type(value) is type(each) for each in args)
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        has_keys = type(value) is dict and kind.__required_keys__ <= value.keys() <= hints.keys()
        return has_keys and all(fits(item, hints[key]) for key, item in value.items())
    if origin is None:
        return kind is Any or type(value) is (kind or type(None)) or (kind, type(value)) == (float, int)
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return all(fits(key, args[0]) and fits(item, args[1]) for key, item in value.items())
    if origin is tuple:
        return len(value) == len(args) and all(map(fits, value, args))
    return all(fits(item, args[0]) for item in value)


PROGRAM = "import pickle\npickle.dumps(get()).hex()"


async def in_the_sdk(get):
    return isolet.prompt([get]), isolet.run(PROGRAM, tools=[get]).value


async def in_langchain(get):
    python = isolet.langchain.python_tool([langchain_tool(get)])
    return python.description, await python.ainvoke(PROGRAM)


async def in_openai_agents(get, **options):
    python = isolet.openai_agents.python_tool(
        [agents.function_tool(get, failure_error_function=None, **options)]
    )
    model = ScriptedModel(
        [[function_call("run_python", {"code": PROGRAM}, call_id="1")], [assistant_message("")]]
    )
    result = await agents.Runner.run(agents.Agent("test", model=model, tools=[python]), "task")
    return python.description, result.new_items[1].output


async def in_pydantic_ai(get):
    def script(messages, info):
        seen.append((info.function_tools[0].description, messages[-1].parts[-1].content))
        call = pydantic_ai.ToolCallPart("run_code", {"code": PROGRAM})
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart("done") if seen[1:] else call])

    seen, capability = [], isolet.pydantic_ai.IsoletCapability()
    await pydantic_ai.Agent(FunctionModel(script), tools=[get], capabilities=[capability]).run("task")
    return seen[1]


async def over_mcp(get):
    server = MCPServer("test")
    server.add_tool(get)
    async with Client(server) as client:
        tools = await isolet.mcp.tools(client)
        return isolet.prompt(tools), (await isolet.arun(PROGRAM, tools=tools)).value


def stub_and_value(offer, kind, value, **options):
    def get():
        """Gets it."""
        return value

    get.__annotations__["return"] = kind
    description, reply = asyncio.run(offer(get, **options))
    names = {}
    exec(description.split("```")[1].removeprefix("python"), names)
    return typing.get_type_hints(names["get"])["return"], pickle.loads(bytes.fromhex(reply))


@pytest.mark.parametrize("offer", [in_the_sdk, in_langchain, in_openai_agents, in_pydantic_ai, over_mcp])
def test_what_a_tool_returns_matches_its_stub(offer):
    rng = random.Random(20)
    for kind, value in [*LEAVES, *(typed_value(rng) for _ in range(80))]:
        stub, got = stub_and_value(offer, kind, value)
        assert fits(got, stub), (kind, stub, got)
        assert not fits(object(), stub) or offer is over_mcp, kind  # its server has no schema for some types


def test_an_openai_tool_with_an_output_schema_gives_what_it_describes():
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer"}},
        "required": ["n"],
        "additionalProperties": False,
    }
    stub, got = stub_and_value(in_openai_agents, str, '{"n": 1}', output_json_schema=schema)
    assert (got, typing.get_type_hints(stub)) == ({"n": 1}, {"n": int})


def test_an_openai_argument_that_is_shown_as_optional_may_be_left_out():
    def find(limit: int | None) -> str:
        return repr(limit)

    python = isolet.openai_agents.python_tool([agents.function_tool(find)])
    model = ScriptedModel(
        [[function_call("run_python", {"code": "find()"}, call_id="1")], [assistant_message("")]]
    )
    result = asyncio.run(agents.Runner.run(agents.Agent("test", model=model, tools=[python]), "task"))
    assert "limit: int | None = None" in python.description
    assert result.new_items[1].output == "None"


# ---- The prompt and the report ----


def test_the_prompt_tells_of_packages_grants_and_tools(tmp_path):
    network = isolet.Network(
        allow=["https://api.example.com/v1/"], headers={"https://api.example.com/": {"Key": "s3cret"}}
    )
    text = isolet.prompt(
        [list_orders], engine=isolet.Engine(image="science"), mounts={"project": tmp_path}, network=network
    )
    for part in (
        "numpy",
        "folder project",
        "https://api.example.com/v1/",
        isolet.stubs([list_orders]),
        "afresh",
    ):
        assert part in text
    for part in "s3cret", str(tmp_path), "no network":
        assert part not in text
    assert "no network, subprocesses or host files" in isolet.prompt()
    assert "last from call to call" in isolet.prompt(session=True)


def test_the_report_names_what_a_tool_raised():
    result = isolet.run("print('before')\nfind(99)", tools={"find": {}.__getitem__})
    assert (result.error.type, result.error.message) == ("ToolError", "99")
    assert isolet.report(result).startswith("before\n")
    assert isolet.report(result).endswith("ToolError: 99\nThe tool raised KeyError.")
