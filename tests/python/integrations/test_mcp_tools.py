"""`isolet.mcp.tools`, against a server in a subprocess."""

import asyncio

import pytest
from mcp import Client, ClientSession, StdioServerParameters, stdio_client, types
from mcp.server import Server
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

import isolet
from integrations.servers import SHOP
from support import value_of

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def client():
    async with Client(StdioServerParameters(**SHOP)) as client:
        yield client


async def test_every_page_of_tools_is_listed_with_types(client):
    tools = await isolet.mcp.tools(client)
    assert [tool.name for tool in tools] == "item add-up overlap picture variable header pid die".split()
    assert tools[0].signature == "(name: str) -> TypedDict[{'name': str, 'price': float}]"
    assert tools[1].signature == "(numbers: list[int], start: int = 0) -> int"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("item('tea')", {"name": "tea", "price": 3.5}),
        ("add_up({1, 2}, start=4)", 7),
        ("variable('NO_SUCH')", "unset"),
        ("picture()", ["a picture", {"type": "image", "data": b"\x89PNG", "mimeType": "image/png"}]),
        ("try: item('cake')\nexcept ToolError as e: result = 'there is no cake' in str(e)", True),
    ],
)
async def test_results_arrive_as_values(client, source, expected):
    assert value_of(await isolet.arun(source, tools=await isolet.mcp.tools(client))) == expected


async def test_only_a_trusted_server_has_early_tools(client):
    assert not any(tool.early for tool in await isolet.mcp.tools(client))
    assert [tool.name for tool in await isolet.mcp.tools(client, trusted=True) if tool.early] == [
        "item",
        "overlap",
    ]


async def test_a_blocking_run_on_another_thread_with_awaitable_tools(client):
    tools = await isolet.mcp.tools(client, prefix="shop_", awaitable=True)
    assert value_of(await asyncio.to_thread(isolet.run, "await shop_add_up([1, 2])", tools=tools)) == 3


async def test_a_plain_session_whose_server_dies():
    async with stdio_client(StdioServerParameters(**SHOP)) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = await isolet.mcp.tools(session)
        result = await isolet.arun("print(add_up([1]))\ndie()", tools=tools)
        assert (result.stdout, result.error.type) == ("1\n", "ToolError")
        assert (await isolet.arun("pid()", tools=tools)).error.type == "ToolError"


async def test_a_list_without_end_is_refused():
    async def list_tools(context, params):
        return types.ListToolsResult(tools=[], next_cursor="again")

    async with Client(Server("endless", on_list_tools=list_tools)) as client:
        with pytest.raises(RuntimeError, match="did not end"):
            await isolet.mcp.tools(client)


async def test_a_tool_that_is_only_for_an_app_is_left_out():
    server = MCPServer("app")
    for name, ui in {"app": ["app"], "both": ["model", "app"], "nobody": [], "default": None}.items():
        server.add_tool(lambda: None, name=name, meta={"ui": {"visibility": ui}})
    async with Client(server) as client:
        assert [tool.name for tool in await isolet.mcp.tools(client)] == ["both", "default"]


@pytest.mark.parametrize("action", [None, "decline", "accept"])
async def test_a_servers_question_goes_to_the_clients_callback(action):
    server, erased = MCPServer("asking"), []

    class Nothing(BaseModel):
        pass

    @server.tool()
    async def erase(context: Context) -> None:
        if (await context.elicit("Erase?", Nothing)).action == "accept":
            erased.append(True)

    async def answer(context, params):
        return types.ElicitResult(action=action, content={})

    async with Client(server, mode="legacy", elicitation_callback=action and answer) as client:
        result = await isolet.arun("erase()", tools=await isolet.mcp.tools(client))
    assert (result.ok, bool(erased)) == (action is not None, action == "accept")
