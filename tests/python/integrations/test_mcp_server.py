"""`isolet-mcp`, with real clients and servers."""

import ast
import asyncio
import base64
import os
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from integrations.servers import COMMAND, SHOP, error, listening, over_stdio, run_python, value, write_config
from isolet import Tool
from isolet._mcp.catalogue import Catalogue
from support import ROOT, SHOWING, SHOWN_PNG, SHOWN_TEXT

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    config = write_config(
        folder,
        shop=SHOP | {"env": {"COLOUR": "green"}},
        ours=SHOP | {"trusted": True},
        missing={"command": str(folder / "no-such-command")},
        isolet={"command": COMMAND, "args": ["--config", str(folder / "mcp.json")]},
    )
    async with over_stdio("--config", config, "--cpu", 0.5, "--sessions", 2) as client:
        await run_python(client, "shop_, ours_, missing_, isolet_")  # which waits for them all
        yield client


@pytest.fixture(scope="module")
def url():
    with listening(COMMAND, "--listen", "0") as (url, _):
        yield url


async def new_session(client, code):
    return (await run_python(client, code, session="new")).structured_content["session"]


async def test_the_description_holds_the_stubs_that_fit(tmp_path):
    async with over_stdio("--config", write_config(tmp_path, shop=SHOP)) as client:
        await value(client, "shop_pid()")
        [tool] = (await client.list_tools()).tools
    stubs = ast.parse(tool.description.split("```")[1].removeprefix("python")).body
    assert (tool.name, sum(isinstance(each, ast.FunctionDef) for each in stubs)) == ("run_python", 8)
    assert "def shop_add_up(numbers: list[int], start: int = 0) -> int" in tool.description
    assert "numpy" not in tool.description


async def test_servers_that_cannot_be_reached_are_named(client):
    assert "could not be reached: missing, isolet" in (await client.list_tools()).tools[0].description


@pytest.mark.parametrize("about", ["Small.", "\N{TEACUP WITHOUT HANDLE} " * 700])
def test_a_description_is_never_long_enough_to_be_cut(about):
    for count in *range(30), 500:
        tools = [Tool(name=f"tool_{number}", description="Does a thing. " * 5) for number in range(count)]
        catalogue = Catalogue(tools, about, [], ["gone"])
        assert len(catalogue.description.encode("utf-16-le")) <= 2 * 2048
        for tool in tools[-3:]:
            shown = catalogue.search(tool.name, 1) if catalogue.needs_search else catalogue.description
            assert f"def {tool.name}(" in shown


async def test_check_stops_a_program_before_its_first_call(tmp_path):
    async with over_stdio("--check", "--config", write_config(tmp_path, shop=SHOP)) as client:
        pid = await value(client, "shop_pid()")
        assert "line 2" in await error(client, "shop_die()\nshop_add_up('one')")
        assert await value(client, "shop_pid()") == pid


async def test_every_file_is_named_and_can_be_read(client):
    files = {"out/a b#.xlsx": b"PK\xff\0", "chart.svg": b"<svg/>", **{f"many/{n}": b"" for n in range(150)}}
    code = f"import os\nos.mkdir('out'), os.mkdir('many')\nfor name, data in {files}.items(): open(name, 'wb').write(data)"
    text, *links = (await run_python(client, code)).content
    assert all(repr(name) in text.text for name in files)
    listed = {each.name: each for each in (await client.list_resources()).resources}
    assert {link.uri for link in links} < {each.uri for each in listed.values()}
    [sheet] = (await client.read_resource(listed["out/a b#.xlsx"].uri)).contents
    [chart] = (await client.read_resource(listed["chart.svg"].uri)).contents
    assert (base64.b64decode(sheet.blob), sheet.mime_type[-5:]) == (b"PK\xff\0", "sheet")
    assert (chart.text, chart.mime_type) == ("<svg/>", "image/svg+xml")
    with pytest.raises(MCPError, match="no such file"):
        await client.read_resource("isolet://files/0/chart.svg")


async def test_clients_over_http_do_not_see_each_others_files(url):
    async with Client(url) as client, Client(url) as other:
        _, link = (await run_python(client, "open('mine', 'w').write('text')")).content
        assert (await other.list_resources()).resources == []
        assert (await client.read_resource(link.uri)).contents[0].text == "text"


async def test_a_long_run_sends_progress(client):
    reports = []

    async def on_progress(progress, total, message):
        reports.append(progress)

    await client.call_tool(
        "run_python", {"code": "for _ in range(9): shop_overlap(0)"}, progress_callback=on_progress
    )
    assert reports[:2] == [1, 2]


async def test_a_tool_that_the_file_disables_cannot_be_called(tmp_path):
    config = write_config(tmp_path, shop=SHOP | {"disabledTools": ["add-up"]})
    async with over_stdio("--config", config) as client:
        assert await value(client, "shop_item('tea')['price']") == 3.5
        assert "NameError" in await error(client, "shop_add_up([1])")


async def test_output_value_and_errors(client):
    result = await run_python(client, "print('hello')\n{'price': shop_item('tea')['price']}")
    assert result.content[0].text == "hello\n{'price': 3.5}"
    assert result.structured_content["value"] == {"price": 3.5}
    assert "ToolError" in (text := await error(client, "print('before')\nshop_item('cake')"))
    assert text.startswith("before\n")
    assert text.endswith("there is no cake")
    assert (await run_python(client, "while True: pass")).structured_content["error"]["kind"] == "cpu"


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("{1}", "{1}"),
        ("float('nan')", "nan"),
        ("[b'hi']", "[b'hi']"),
        ("{1: 'a', '1': 'b'}", "{1: 'a', '1': 'b'}"),
        ("'\\ud800'", "\\ud800"),
        ("10 ** 5000", "[The value cannot be shown"),
        ("list(range(100_000))", "[0, 1, 2"),
        ("x = []\nfor _ in range(300): x = [x]\nx", "[[[["),
    ],
)
async def test_a_value_that_json_cannot_carry_arrives_as_text(client, code, start):
    text = await value(client, code)
    assert text.startswith(start)
    assert len(text) < 21_000


async def test_the_science_image_can_be_chosen():
    async with over_stdio("--image", "science") as client:
        assert await value(client, "import numpy\nnumpy.arange(4).sum()") == 6
        [tool] = (await client.list_tools()).tools
        assert "installed: dateutil, numpy, pandas" in tool.description


async def test_images_are_shown(client):
    result = await run_python(
        client, r"for n in 'ab': open(n, 'wb').write(b'\x89PNG\r\n\x1a\n' * (n == 'a'))"
    )
    assert [base64.b64decode(image.data) for image in result.content[1:-2]] == [b"\x89PNG\r\n\x1a\n"]


async def test_wrong_calls(client):
    assert "'code' is a required" in (await client.call_tool("run_python", {})).content[0].text
    assert "code: 7 is not of type 'string'" in await error(client, 7)
    with pytest.raises(MCPError, match="unknown tool 'search'"):
        await client.call_tool("search", {"query": "x"})


async def test_state_lasts_only_in_a_session(client):
    first, second = await new_session(client, "x = 1"), await new_session(client, "x = 2")
    assert "NameError" in await error(client, "x")
    assert "back as they were" in await error(client, "x = 5\nwhile True: pass", session=second)
    assert await value(client, "x", session=second) == 2
    turns = [value(client, "x += shop_add_up([1])\nx", session=first) for _ in range(3)]
    assert sorted(await asyncio.gather(*turns)) == [2, 3, 4]
    await new_session(client, "")
    assert "does not exist" in await error(client, "x", session=second)
    assert (await run_python(client, "x", session=first)).content[0].text == f"4\n[session: {first}]"


async def test_reads_overlap_only_on_a_trusted_server(client):
    assert await value(client, "max([shop_overlap(n) for n in range(3)])") == 1
    assert await value(client, "max([ours_overlap(n) for n in range(8)])") > 1


async def test_a_server_gets_its_own_variables_and_not_ours(client):
    assert await value(client, "shop_variable('COLOUR'), shop_variable('OTEL_SDK_DISABLED')") == [
        "green",
        "unset",
    ]


async def test_a_server_that_dies_fails_its_call_and_is_started_again(client):
    shop, ours = await value(client, "shop_pid(), ours_pid()")
    assert "server 'shop' was lost" in await error(client, "shop_die()")
    assert await value(client, f"shop_pid() != {shop}, ours_pid() == {ours}") == [True, True]


async def test_many_tools_are_searched_and_servers_end_with_us(tmp_path):
    config = write_config(tmp_path, shop=SHOP | {"args": [*SHOP["args"], "40"]})
    async with over_stdio("--config", config, mode="legacy") as client:
        pid = await value(client, "shop_report39()\nshop_pid()")
        run, search = (await client.list_tools()).tools
        assert "48 functions" in run.description
        assert "def " not in run.description
        for query, start in (
            ("look up items", "def shop_item("),
            ("shop_report7", "def shop_report7("),
            ("zebra", "No function matches. These are all that there are: shop_item, shop_add_up"),
        ):
            text = (await client.call_tool(search.name, {"query": query})).content[0].text
            assert text[max(0, text.find("def ")) :].startswith(start)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_servers_over_http_and_sse(tmp_path):
    shop = [SHOP["command"], *SHOP["args"], "0"]
    with listening(*shop, "http") as (new, process), listening(*shop, "sse") as (old, _):
        headers = {"X-Key": "${env:OTEL_SDK_DISABLED}"}
        config = write_config(
            tmp_path,
            new={"url": new, "headers": headers},
            old={"type": "sse", "url": old, "headers": headers},
        )
        async with over_stdio("--config", config) as client:
            assert await value(client, "new_header('x-key'), old_header('x-key')") == ["true", "true"]
            assert "ToolError" in await error(client, "new_die()")
            assert "ToolError" in await error(client, "old_die()")
            assert process.wait() == 1
            assert await value(client, "1 + 1") == 2


def test_a_server_that_never_answers_is_left_out(tmp_path):
    config = write_config(tmp_path, mute={"command": sys.executable, "args": ["-c", "open(0).read()"]})
    with listening(
        sys.executable, "-m", "isolet.mcp", "--listen", "0", "--config", config, "--connect-timeout", "0.2"
    ) as (_, process):
        assert "'mute': it did not answer within 0.2 s" in process.stderr.readline()


async def test_a_session_outlasts_its_http_connection(url):
    async with Client(url, mode="legacy") as client:
        handle = await new_session(client, "x = 41")
    async with Client(url) as client:
        assert await value(client, "x + 1", session=handle) == 42


@pytest.mark.parametrize("headers", [{"Origin": "http://localhost:1"}, {"Host": "other.invalid"}])
def test_a_web_page_is_refused(url, headers):
    assert httpx2.post(url, json={}, headers=headers).status_code in (403, 421)


async def test_a_token_is_required_when_set():
    with listening(COMMAND, "--listen", "127.0.0.1:0", ISOLET_TOKEN="sesame") as (url, _):
        for headers in {}, {"Authorization": "Bearer sesam"}:
            assert httpx2.post(url, json={}, headers=headers).status_code == 401
        http = httpx2.AsyncClient(headers={"Authorization": "Bearer sesame"})
        async with http, Client(streamable_http_client(url, http_client=http)) as client:
            assert await value(client, "6 * 7") == 42


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--listen", "0.0.0.0:0"], "needs ISOLET_TOKEN"),
        (["--listen", "99999"], "HOST:PORT"),
        (["--config", "no-such.json"], "no-such.json: No such file"),
        (["--memory", "1"], "memory"),
        (["--cpu", "nan"], "not a positive number"),
    ],
)
def test_wrong_usage(args, message):
    done = subprocess.run([COMMAND, *args], input="", capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr


# The suite's other scenarios need its own example tools, prompts and resources.
@pytest.mark.parametrize(
    "scenario",
    ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"],
)
def test_the_protocols_conformance_suite(url, scenario, tmp_path):
    suite = subprocess.check_output([ROOT / "deps/get", "mcp-conformance"], text=True).strip()
    command = [f"{suite}/node_modules/.bin/conformance", "server", "--url", url, "--scenario", scenario]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SUCCESS" in done.stdout


async def test_displays_reach_the_model(client):
    text, image = (await run_python(client, SHOWING)).content
    assert (text.text, image.data) == (SHOWN_TEXT, SHOWN_PNG)
