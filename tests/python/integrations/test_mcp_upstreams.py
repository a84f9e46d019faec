"""`isolet-mcp` with servers that are slow, change, restart, refuse and ask, in both eras of the protocol."""

import asyncio
import contextlib
import os
import signal
from urllib.parse import urlsplit

import pytest
from mcp import MCPError, types

from integrations.servers import DESK, error, listening, over_stdio, run_python, value, write_config
from isolet._mcp.upstream import _OpenCalls

pytestmark = pytest.mark.anyio

ERAS = {"modern": {}, "legacy": {"LEGACY": "1"}}
MODES = ("auto", "legacy")


def desk_over(transport, port=0, **variables):
    return listening(DESK["command"], *DESK["args"], transport, str(port), **variables)


@contextlib.asynccontextmanager
async def hearing(config, mode):
    """A client, and an event that is set when it is told that the tools have changed."""
    changed = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def follow(events):
        async for _ in events:
            changed.set()

    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            over_stdio("--config", config, mode=mode, message_handler=on_message)
        )
        assert client.server_capabilities.tools.list_changed
        if mode == "auto":
            events = await stack.enter_async_context(client.listen(tools_list_changed=True))
            stack.callback(asyncio.ensure_future(follow(events)).cancel)
        yield client, changed


async def description(client):
    return (await client.session.list_tools()).tools[0].description


@pytest.mark.parametrize("mode", MODES)
async def test_a_silent_server_holds_back_only_the_programs_that_name_it(mode, tmp_path):
    config = write_config(tmp_path, slow=DESK | {"env": {"GATE": str(tmp_path / "go")}}, quick=DESK)
    async with hearing(config, mode) as (client, changed):
        assert await value(client, "slow_count = 2\nquick_text(slow_count)") == "xx"
        run, search = (await client.session.list_tools()).tools
        assert ("still starting: slow" in run.description, search.name) == (True, "search_tools")
        changed.clear()
        waiting = asyncio.ensure_future(value(client, "slow_text(1)"))
        (tmp_path / "go").touch()
        assert await waiting == "x"
        await changed.wait()
        assert "slow_text" in await description(client)


@pytest.mark.parametrize(("era", "mode"), [("modern", "legacy"), ("legacy", "auto")])
async def test_a_servers_new_tool_is_offered(era, mode, tmp_path):
    async with hearing(write_config(tmp_path, desk=DESK | {"env": ERAS[era]}), mode) as (client, changed):
        await value(client, "desk_grow()")
        while "desk_shoot" not in await description(client):
            await changed.wait()
            changed.clear()
        assert await value(client, "desk_shoot()") == "grown"


async def test_a_server_on_stdio_that_died_while_idle_is_started_again(tmp_path):
    async with over_stdio("--config", write_config(tmp_path, desk=DESK)) as client:
        pid = await value(client, "desk_pid()")
        os.kill(pid, signal.SIGKILL)
        while os.path.exists(f"/proc/{pid}"):
            await asyncio.sleep(0.05)
        await description(client)
        assert await value(client, "desk_pid()") != pid


@pytest.mark.parametrize(("transport", "era"), [("http", "modern"), ("http", "legacy"), ("sse", "modern")])
async def test_a_remote_server_that_restarts_sends_much_and_refuses(transport, era, tmp_path):
    (key := tmp_path / "key").write_text("sesame")
    variables = {"KEY": str(key), **ERAS[era]}
    with desk_over(transport, **variables) as (url, process):
        entry = {"type": transport, "url": url}
        config = write_config(tmp_path, desk=entry | {"headers": {"X-Key": "sesame"}}, locked=entry)
        async with over_stdio("--config", config) as client:
            assert await value(client, "len(desk_text(5_000_000))") == 5_000_000
            assert "NameError" in await error(client, "locked_pid()")
            assert "locked (it answered 401 Unauthorized" in await description(client)
            process.kill()
            process.wait()
            with desk_over(transport, urlsplit(url).port, **variables) as (_, second):
                assert await value(client, "desk_pid()") == second.pid
                key.write_text("changed")
                assert "401 Unauthorized" in await error(client, "desk_pid()")
            second.wait()
            text = await error(client, "desk_pid()")
            assert ("cannot connect" in text, "may or may not" in text) == (True, False)


# ---- Questions ----

PROGRAM = """
desk_email('first')
open('receipt.txt', 'w').write('made before')
paid = desk_refund(5)
try:
    desk_refund(6)
except ToolError as error:
    print(error)
paid
"""


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("era", ERAS)
async def test_a_servers_question_reaches_the_user(era, mode, tmp_path):
    asked = []

    async def answer(context, params):
        asked.append(params.message)
        return (
            types.ElicitResult(action="decline")
            if asked[1:]
            else types.ElicitResult(action="accept", content={"extra": 2})
        )

    config = write_config(tmp_path, desk=DESK | {"env": {"LOG": str(tmp_path / "log"), **ERAS[era]}})
    async with over_stdio("--config", config, mode=mode, elicitation_callback=answer) as client:
        reply = (await run_python(client, PROGRAM, session="new")).structured_content
        assert (reply["value"], [each["name"] for each in reply["files"]]) == (7, ["receipt.txt"])
        assert reply["stdout"].startswith("the user did not agree")
        assert await value(client, "paid", session=reply["session"]) == 7
    assert asked == ["desk: Refund 5?", "desk: Refund 6?"]
    assert (tmp_path / "log").read_text() == "email first\nrefund 5\n"


async def test_a_question_that_could_be_either_of_two_calls_is_put_to_nobody():
    calls = _OpenCalls()
    steps = [asyncio.ensure_future(calls.step(asyncio.Future())) for _ in range(2)]
    await asyncio.sleep(0)
    assert "cannot tell" in (await calls.on_question(None, None)).message
    assert [step.cancel() for step in steps] == [True, True]


async def test_a_server_is_told_that_nobody_can_be_asked(tmp_path):
    async with over_stdio("--config", write_config(tmp_path, desk=DESK)) as client:
        assert await value(client, "desk_may_ask()") is False
        assert "ToolError" in await error(client, "desk_refund(1)")


async def test_a_state_that_the_server_did_not_give_is_refused():
    async with over_stdio() as client:
        for state in "", "[]", '["x", [], null]', '["{}", [{}], 1]', "[" * 100_000:
            with pytest.raises(MCPError, match="requestState"):
                await client.call_tool("run_python", {"code": "1"}, request_state=state)
