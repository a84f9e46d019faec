"""`sessions=` and `check=`, in each adapter that has them."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic_ai.models.function import FunctionModel

import isolet.langchain
import isolet.openai_agents
import isolet.pydantic_ai
from integrations.test_langchain import Script


def in_langchain(code, key, tools=(), **options):
    python = isolet.langchain.python_tool(tools, **options)
    return python.invoke({"code": code}, {"configurable": {"thread_id": key}})


def in_openai_agents(code, key, tools=(), **options):
    model = ScriptedModel(
        [[function_call("run_python", {"code": code}, call_id="1")], [assistant_message("")]]
    )
    agent = agents.Agent("test", model=model, tools=[isolet.openai_agents.python_tool(tools, **options)])
    return (
        asyncio.run(agents.Runner.run(agent, "task", run_config=agents.RunConfig(group_id=key)))
        .new_items[1]
        .output
    )


def in_pydantic_ai(code, key, tools=(), **options):
    def script(messages, info):
        if messages[1:]:
            return pydantic_ai.ModelResponse([pydantic_ai.TextPart(messages[-1].parts[-1].content)])
        return pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart("run_code", {"code": code})])

    capability = isolet.pydantic_ai.IsoletCapability(**options)
    agent = pydantic_ai.Agent(FunctionModel(script), tools=tools, capabilities=[capability])
    return asyncio.run(agent.run("task", conversation_id=key)).output


EACH = pytest.mark.parametrize("run", [in_langchain, in_openai_agents, in_pydantic_ai])


@EACH
def test_each_conversation_keeps_its_own_variables(run):
    sessions = {}
    run("x = 41", "ann", sessions=sessions)
    assert "NameError" in run("x", "bob", sessions=sessions)
    assert run("x + 1", "ann", sessions=dict(sessions), check=True) == "42"
    assert "NameError" in run("x", "ann")


@EACH
def test_check_stops_a_program_before_its_first_call(run):
    sent = []

    def email(to: str) -> None:
        """Sends mail."""
        sent.append(to)

    assert "line 2" in run("email('a')\nemail(2)", "ann", [email], check=True)
    run("email('b')", "ann", [email], check=True)
    assert sent == ["b"]


def test_a_conversation_needs_its_key():
    with pytest.raises(ValueError, match="thread_id"):
        in_langchain("1", None, sessions={})
    with pytest.raises(agents.UserError, match="group_id"):
        in_openai_agents("1", None, sessions={})


def test_a_tool_cannot_enter_the_session_that_called_it():
    def nested():
        return in_langchain("1", "ann", sessions=sessions)

    sessions = {}
    assert "program that called it" in in_langchain("nested()", "ann", [nested], sessions=sessions)


def test_the_model_is_told_of_variables_that_a_waiting_program_has_replaced():
    def ask() -> str:
        return interrupt("?")

    sessions, config = {}, {"configurable": {"thread_id": "ann"}}
    call = AIMessage("", tool_calls=[{"name": "run_python", "args": {"code": "x = ask()"}, "id": "1"}])
    python = isolet.langchain.python_tool([ask], sessions=sessions)
    agent = create_agent(
        Script(messages=iter([call, AIMessage("")])), tools=[python], checkpointer=InMemorySaver()
    )
    agent.invoke({"messages": "task"}, config)
    in_langchain("y = 1", "ann", sessions=sessions)
    assert "are gone" in agent.invoke(Command(resume="yes"), config)["messages"][-2].content
    assert in_langchain("x, 'y' in dir()", "ann", sessions=sessions) == "('yes', False)"
