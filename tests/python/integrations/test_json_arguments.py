"""Bytes, and the other values that JSON lacks, on their way to and from a tool."""

import base64

import pytest
from agents import Agent, RunConfig, Runner, ToolCallOutputItem, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp import Client, types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from pydantic import Base64Bytes, Base64UrlBytes, BaseModel

import isolet
import isolet.mcp
from isolet._json_arguments import json_arguments
from isolet.openai_agents import python_tool
from support import value_of

pytestmark = pytest.mark.anyio

DATA = b"\xfb\xff\xfe"


async def through_mcp(source, schema=None, content=()):
    """The result of a program that can call `echo`, which answers with the JSON that the server got."""

    async def list_tools(context, params):
        input_schema = {"type": "object", "properties": {"x": schema or {}}, "$defs": DEFINITIONS}
        return types.ListToolsResult(tools=[types.Tool(name="echo", input_schema=input_schema)])

    async def call_tool(context, params):
        return types.CallToolResult(content=content, structured_content=None if content else params.arguments)

    async with Client(Server("echo", on_list_tools=list_tools, on_call_tool=call_tool)) as client:
        return await isolet.arun(source, inputs={"data": DATA}, tools=await isolet.mcp.tools(client))


URL = {"type": "string", "format": "base64url"}
DEFINITIONS = {"loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"items": {"$ref": "#/$defs/loop"}}, URL]}}


@pytest.mark.parametrize(
    ("value", "schema", "sent"),
    [
        ("data", {}, "+//+"),
        ("bytearray(data)", {"type": "string"}, "+//+"),
        ("b'hi'", {}, "aGk="),
        ("b''", {}, ""),
        ("{'a': [(data,), {data}], data: 1, 2: 3}", {}, {"a": [["+//+"], ["+//+"]], "+//+": 1, "2": 3}),
        ("data", {"format": "binary", "contentEncoding": "base64"}, "+//+"),
        ("data", URL, "-__-"),
        ("[data, data]", {"prefixItems": [{}], "items": URL}, ["+//+", "-__-"]),
        (
            "{'a': data, 'b': data}",
            {"properties": {"a": {}}, "additionalProperties": URL},
            {"a": "+//+", "b": "-__-"},
        ),
        ("[[data]]", {"$ref": "#/$defs/loop"}, [["-__-"]]),
        ("__import__('datetime').date(2024, 2, 29)", {}, "2024-02-29"),
    ],
)
async def test_what_an_mcp_server_gets(value, schema, sent):
    assert value_of(await through_mcp(f"echo({value})['x']", schema)) == sent


@pytest.mark.parametrize(
    ("value", "schema", "message"),
    [
        ("[data]", {"items": {"format": "binary"}}, "arguments['x'][0] is bytes that are not UTF-8"),
        ("{1: 'a', '1': 'b'}", {}, "two keys that are the same"),
        ("float('nan')", {}, "is nan, which JSON cannot hold"),
    ],
)
async def test_what_would_be_lost_is_refused(value, schema, message):
    assert message in (await through_mcp(f"echo({value})", schema)).error.message


@pytest.mark.parametrize("text", ["+//+/w==", "-__-_w==", "-__-_w", "+//+\n/w==\n"])
async def test_a_servers_base64_of_either_alphabet(text):
    blob = types.BlobResourceContents(uri="file:///a", blob=text)
    content = [types.ImageContent(data=text, mime_type="image/png"), types.EmbeddedResource(resource=blob)]
    image, file = value_of(await through_mcp("echo()", content=content))
    assert image["data"] == file["resource"]["blob"] == DATA + b"\xff"


async def test_a_servers_data_that_is_not_base64():
    content = [types.ImageContent(data="data:image/png;base64,AAAAA", mime_type="image/png")]
    assert "not Base64" in (await through_mcp("echo()", content=content)).error.message


class Upload(BaseModel):
    parts: list[Base64Bytes]


def store(plain: bytes, standard: Base64Bytes, url: Base64UrlBytes | None, upload: Upload) -> str:
    return b"|".join([plain, standard, url, *upload.parts]).hex()


STORE = f"bytes.fromhex(store('é'.encode(), b'abcd', url={DATA}, upload={{'parts': [bytearray({DATA})]}}))"
STORED = b"|".join(["é".encode(), b"abcd", DATA, DATA])


async def test_a_python_mcp_server_gets_the_programs_bytes():
    server = MCPServer("store")
    server.add_tool(store)
    server.add_tool(lambda text: base64.b64decode(text).hex(), name="decode")
    async with Client(server) as client:
        result = await isolet.arun(f"{STORE}, decode({DATA})", tools=await isolet.mcp.tools(client))
    assert value_of(result) == (STORED, DATA.hex())


async def test_an_openai_tool_gets_the_programs_bytes():
    def shout(text: str) -> str:
        return text.upper()

    programs = [STORE, "shout(b'hi')", f"shout({DATA})"]
    calls = [[function_call("run_python", {"code": code}, call_id=code)] for code in programs]
    tools = [python_tool([function_tool(store), function_tool(shout)])]
    agent = Agent("test", model=ScriptedModel([*calls, [assistant_message("Done.")]]), tools=tools)
    result = await Runner.run(agent, "task", run_config=RunConfig(tracing_disabled=True))
    stored, text, refused = (item.output for item in result.new_items if isinstance(item, ToolCallOutputItem))
    assert (stored, text) == (repr(STORED), "HI")
    assert "arguments['text'] is bytes that are not UTF-8" in refused


def test_the_schema_is_read_only_on_the_way_to_bytes():
    class Counting(dict):
        reads = 0

        def get(self, *args):
            Counting.reads += 1
            return super().get(*args)

    schema = {"properties": {"rows": Counting(items=Counting(type="object")), "data": URL}}
    rows = [{"a": [0, 1.5, None]}] * 9
    sent = json_arguments({"rows": rows, "data": DATA}, schema, default="text", allow_nan=False)
    assert (sent, Counting.reads) == ({"rows": rows, "data": "-__-"}, 0)
