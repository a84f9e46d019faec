import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import Tool, tool

import isolet
from isolet.langchain import python_tool


class Script(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@tool
def scale(numbers: list[int], config: RunnableConfig, extra: int = 0) -> list[int]:
    """Scales numbers."""
    return [number * config["configurable"]["factor"] + extra for number in numbers]


@tool
async def user(config: RunnableConfig) -> str:
    """Names the user."""
    return config["configurable"]["user"]


TOOLS = [scale, user, Tool("shout", str.upper, "Shouts."), abs]


@pytest.mark.parametrize(
    "invoke",
    [lambda agent, *args: agent.invoke(*args), lambda agent, *args: asyncio.run(agent.ainvoke(*args))],
)
def test_an_agent(invoke):
    programs = ["print('so far')\nscale('x')", "while True: pass", "scale([1, abs(-2)]), shout(user())"]
    calls = [{"name": "run_python", "args": {"code": code}, "id": code} for code in programs]
    model = Script(messages=iter([AIMessage("", tool_calls=calls), AIMessage("Done.")]))
    agent = create_agent(model, tools=[python_tool(TOOLS, limits=isolet.Limits(cpu=0.2))])
    state = invoke(agent, {"messages": "task"}, {"configurable": {"factor": 10, "user": "guest"}})
    wrong, endless, fine = (message for message in state["messages"] if isinstance(message, ToolMessage))
    assert (wrong.status, endless.status, fine.status) == ("error", "error", "success")
    assert wrong.content.startswith("so far\n")
    assert "valid list" in wrong.content
    assert fine.content == "([10, 20], 'GUEST')"


def test_the_description_has_stubs_without_injected_arguments():
    assert "def scale(numbers: list[int], extra: int = 0)" in python_tool(TOOLS).description


def test_each_call_is_fresh():
    python = python_tool()
    assert python.invoke("x = 1\nx") == "1"
    assert "NameError" in python.invoke({"code": "x"})
