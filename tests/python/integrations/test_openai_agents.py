import pytest
from agents import Agent, RunConfig, RunContextWrapper, Runner, ToolCallOutputItem, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from isolet.openai_agents import python_tool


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
    assert "def divide(by: int, extra: int = 0, note: str | None = ...)" in description
    assert "async def greet(name: str) -> str" in description


@pytest.mark.parametrize("guard", [{"needs_approval": True}, {"is_enabled": lambda context, agent: False}])
def test_a_guarded_tool_is_refused(guard):
    with pytest.raises(ValueError, match="give it to the agent directly"):
        python_tool([function_tool(greet, **guard)])
