import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel

from isolet.pydantic_ai import IsoletToolset
from support import SHOWING, SHOWN_PNG, SHOWN_TEXT

pytestmark = pytest.mark.anyio


class Point(BaseModel):
    x: int
    y: int


toolset = FunctionToolset()


@toolset.tool
def shift(ctx: RunContext[int], point: Point, times: int = 1) -> Point:
    """Moves a point."""
    if times < 0:
        raise ModelRetry("times must not be negative")
    return Point(x=point.x + times * ctx.deps, y=point.y)


@toolset.tool_plain(requires_approval=True)
def erase() -> str:
    raise AssertionError("it was not approved")


@toolset.tool_plain
def spend() -> str:
    raise ApprovalRequired


async def replies_to(*programs, toolset=toolset, capabilities=(), **options):
    """What the model is told about each program, and the tools that it is offered."""
    steps, replies, offered = iter(programs), [], {}

    def script(messages, info):
        offered.update((tool.name, tool) for tool in info.function_tools)
        replies.append(messages[-1].parts[-1])
        code = next(steps, None)
        return ModelResponse([TextPart("done") if code is None else ToolCallPart("run_code", {"code": code})])

    agent = Agent(
        FunctionModel(script),
        toolsets=[IsoletToolset(toolset, **options)],
        capabilities=capabilities,
    )
    assert (await agent.run("task", deps=10)).output == "done"
    return replies[1:], offered


async def test_tools_get_validated_arguments_and_the_runs_deps():
    [reply], offered = await replies_to("shift({'x': '1', 'y': 2}, times=2)")
    assert reply.content == "{'x': 21, 'y': 2}"
    assert list(offered) == ["run_code", "erase"]
    assert "def shift(point: Point, times: int = 1) -> Point" in offered["run_code"].description


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("shift({'x': 'one', 'y': 2})", "valid integer"),
        ("shift({'x': 1, 'y': 2}, -1)", "ToolError: times must not be negative"),
        ("erase()", "erase needs approval"),
        ("spend()", "spend needs approval"),
    ],
)
async def test_a_failure_asks_the_model_to_try_again(code, message):
    (failed, _, fine), _ = await replies_to(code, code, "1")
    assert (failed.outcome, fine.content) == ("retried", "1")
    assert message in failed.content


async def test_the_agents_hooks_see_a_programs_calls():
    seen = []

    async def before(ctx, *, call, tool_def, args):
        seen.append(call.tool_name)
        return args

    await replies_to("shift({'x': 1, 'y': 2})", capabilities=[Hooks(before_tool_execute=before)])
    assert seen == ["run_code", "shift"]


@pytest.mark.parametrize(("sequential", "expected"), [(False, "True"), (True, "False")])
async def test_awaited_calls_overlap_unless_a_tool_is_sequential(sequential, expected):
    running = []

    async def count() -> int:
        running.append(None)
        await asyncio.sleep(0.2)
        running.pop()
        return len(running)

    counting = FunctionToolset([count], sequential=sequential)
    code = "import asyncio\nany(await asyncio.gather(count(), count(), count()))"
    [reply], _ = await replies_to(code, toolset=counting, awaitable=True)
    assert reply.content == expected


async def test_displays_reach_the_model():
    [reply], _ = await replies_to(SHOWING)
    text, image = reply.content
    assert (text, image.data_uri, reply.files) == (SHOWN_TEXT, f"data:image/png;base64,{SHOWN_PNG}", [image])
