import asyncio

import pytest
from agents import (
    Agent,
    AgentHooks,
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    Runner,
    ToolCallOutputItem,
    ToolExecutionConfig,
    ToolInputGuardrail,
    ToolOutputGuardrail,
    ToolTimeoutError,
    UserError,
    function_tool,
)
from agents.mcp import MCPServerStdio, MCPUtil
from agents.testing import ScriptedModel, assistant_message, function_call

from integrations.servers import SHOP
from isolet.openai_agents import python_tool
from support import SHOWING, SHOWN_PNG, SHOWN_TEXT


@function_tool(failure_error_function=None)
def divide(context: RunContextWrapper[int], by: int, extra: int = 0, note: str | None = None) -> dict:
    """Divides the run's number."""
    return {"quotient": context.context // by + extra}


async def greet(name: str) -> str:
    return f"hello {name}"


@pytest.mark.anyio
async def test_an_agent():
    arguments = [
        {"code": "divide(4)['quotient'], await greet('you')"},
        {"code": "print('so far')\ndivide(0)"},
        {},
    ]
    calls = [
        [function_call("run_python", each, call_id=str(number))] for number, each in enumerate(arguments)
    ]
    model = ScriptedModel([*calls, [assistant_message("Done.")]])
    agent = Agent("test", model=model, tools=[python_tool([divide, greet])])
    result = await Runner.run(agent, "task", context=100, run_config=RunConfig(tracing_disabled=True))
    fine, failed, empty = (item.output for item in result.new_items if isinstance(item, ToolCallOutputItem))
    assert fine == "(25, 'hello you')"
    assert failed.startswith("so far\n")
    assert "ToolError" in failed
    assert "error" in empty
    description = model.first_call.tools[0].description
    assert "def divide(by: int, extra: int = 0, note: str | None = None)" in description
    assert "async def greet(name: str) -> str" in description


@pytest.mark.parametrize(
    "guard",
    [
        {"is_enabled": lambda context, agent: False},
        {"allowed_callers": ["direct"]},
        {"tool_input_guardrails": [ToolInputGuardrail(print)]},
        {"tool_output_guardrails": [ToolOutputGuardrail(print)]},
    ],
)
def test_a_guarded_tool_is_refused(guard):
    with pytest.raises(ValueError, match=f"{next(iter(guard))}.*give it to the agent directly"):
        python_tool([function_tool(greet, **guard)])


async def outputs_of(*programs, tools, execution=None, **options):
    calls = [[function_call("run_python", {"code": code}, call_id=code)] for code in programs]
    model = ScriptedModel([*calls, [assistant_message("Done.")]])
    agent = Agent("test", model=model, tools=[python_tool(tools)], **options)
    config = RunConfig(tracing_disabled=True, tool_execution=execution)
    result = await Runner.run(agent, "task", context=100, run_config=config)
    return [item.output for item in result.new_items if isinstance(item, ToolCallOutputItem)]


STUBBORN = "for _ in range(3):\n    try: {}\n    except ToolError: pass"


@pytest.mark.anyio
@pytest.mark.parametrize("callers", [["programmatic"], ["direct", "programmatic"]])
async def test_a_tool_that_allows_programs(callers):
    tool = function_tool(greet, allowed_callers=callers)
    assert await outputs_of("greet('you')", tools=[tool]) == ["hello you"]


@pytest.mark.anyio
async def test_the_agents_hooks_see_a_programs_calls_and_can_end_the_run():
    seen = []

    class Hooks(AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool.name)
            if context.tool_arguments == '{"by":0}':
                raise PermissionError("not by zero")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(result)

    with pytest.raises(UserError, match="not by zero"):
        await outputs_of("divide(4)\n" + STUBBORN.format("divide(0)"), tools=[divide], hooks=Hooks())
    assert seen == ["run_python", "divide", {"quotient": 25}, "divide"]


@pytest.mark.anyio
async def test_a_timeout_is_text_or_ends_the_run():
    async def wait() -> None:
        await asyncio.Event().wait()

    [text] = await outputs_of("wait()", tools=[function_tool(wait, timeout=0.01)])
    assert "timed out" in text
    fatal = function_tool(wait, timeout=0.01, timeout_behavior="raise_exception")
    with pytest.raises(ToolTimeoutError):
        await outputs_of(STUBBORN.format("wait()"), tools=[fatal])


@pytest.mark.anyio
async def test_an_agent_as_a_tool_keeps_its_own_guards():
    ran = []

    @function_tool(needs_approval=True)
    def erase() -> None:
        ran.append("erase")

    model = ScriptedModel([[function_call("erase", {}, call_id="1")]])
    asking = Agent("asking", model=model, tools=[erase]).as_tool("ask", "Asks.")
    await outputs_of("ask('go')", tools=[asking])
    assert (model.first_call.tools[0].name, ran) == ("erase", [])

    tripped = GuardrailFunctionOutput(output_info=None, tripwire_triggered=True)
    guardrail = InputGuardrail(lambda context, agent, text: tripped, run_in_parallel=False)
    guarded = Agent("guarded", model=ScriptedModel([]), input_guardrails=[guardrail])
    with pytest.raises(InputGuardrailTripwireTriggered):
        await outputs_of(
            STUBBORN.format("ask('go')"), tools=[guarded.as_tool("ask", "Asks.", failure_error_function=None)]
        )


@pytest.mark.anyio
async def test_the_agents_approval_policy_covers_an_mcp_tool():
    async with MCPServerStdio(SHOP, client_session_timeout_seconds=200) as server:
        listed = next(tool for tool in await server.list_tools() if tool.name == "item")
        tools = [MCPUtil.to_function_tool(listed, server, convert_schemas_to_strict=False)]
        [allowed] = await outputs_of("item('tea')", tools=tools)
        [refused] = await outputs_of("item('tea')", tools=tools, mcp_config={"tool_needs_approval": True})
    assert ("3.5" in allowed, "tool_needs_approval" in refused) == (True, True)


@pytest.mark.anyio
async def test_max_function_tool_concurrency():
    running = []

    async def count() -> int:
        running.append(None)
        await asyncio.sleep(0.1)
        return len(running) + (running.pop() or 0)

    code = "import asyncio\nmax(await asyncio.gather(*[count() for _ in range(5)]))"
    execution = ToolExecutionConfig(max_function_tool_concurrency=2)
    assert await outputs_of(code, tools=[count], execution=execution) == ["2"]


@pytest.mark.anyio
async def test_displays_reach_the_model():
    [[text, image]] = await outputs_of(SHOWING, tools=[])
    assert (text.text, image.image_url) == (SHOWN_TEXT, f"data:image/png;base64,{SHOWN_PNG}")
