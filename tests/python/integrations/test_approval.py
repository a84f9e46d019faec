"""A guarded tool pauses its program, and each answer comes in a process of its own."""

import json
import subprocess
import sys

import agents
import pydantic_ai as ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic_ai.models.function import FunctionModel

import isolet
from integrations import approvals
from isolet.langchain import python_tool as langchain_tool
from isolet.openai_agents import python_tool as openai_tool
from isolet.pydantic_ai import IsoletCapability

PROGRAM = """
import random
drawn = random.random()
print('start')
email('first')
paid = refund(5)
email('second')
try:
    refund(paid + 1)
except ToolError as error:
    print('denied', 'not allowed' in str(error))
email('third')
paid
"""


def steps(folder, framework, program, *answers):
    """What each process printed, with the effects up to then."""
    (folder / "program").write_text(program)
    for answer in (), *zip(answers):
        done = subprocess.run(
            [sys.executable, approvals.__file__, framework, folder, *answer], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        yield json.loads(done.stdout), (folder / "log").read_text().splitlines()


@pytest.mark.parametrize("framework", [name for name in approvals.FRAMEWORKS if "nested" not in name])
def test_an_approval_and_a_denial(framework, tmp_path):
    effects = ["email first", "refund 5", "email second", "email third"]
    assert list(steps(tmp_path, framework, PROGRAM, "yes", "no")) == [
        ({"asked": {"dollars": 5}}, effects[:1]),
        ({"asked": {"dollars": 6}}, effects[:3]),
        ({"told": "start\ndenied True\n5"}, effects),
    ]


def test_an_approval_inside_an_agent_that_is_a_tool(tmp_path):
    assert list(steps(tmp_path, "openai-agents-nested", "email('first')\nask('go').upper()", "yes")) == [
        ({"asked": {"dollars": 5}}, ["email first"]),
        ({"told": "PAID"}, ["email first", "refund 5"]),
    ]


# ---- Each answer goes to its own question ----


def test_programs_that_share_a_langgraph_node():
    def echo(number):
        return number, interrupt(number)

    graph = (
        StateGraph(MessagesState)
        .add_node("tools", ToolNode([langchain_tool([echo])]))
        .add_edge(START, "tools")
    )
    calls = [{"name": "run_python", "args": {"code": f"echo({n})"}, "id": str(n)} for n in range(3)]
    for thread in range(25):
        agent, config = graph.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": thread}}
        state = agent.invoke({"messages": [AIMessage("", tool_calls=calls)]}, config)
        while "__interrupt__" in state:
            state = agent.invoke(Command(resume=str(state["__interrupt__"][0].value)), config)
        assert [each.content for each in state["messages"][1:]] == [f"({n}, '{n}')" for n in range(3)]


def test_a_langgraph_node_may_run_again_with_other_code():
    programs = iter(["1", "2"])

    def node(state):
        text = langchain_tool().invoke(next(programs))
        return {"messages": text + interrupt("?")}

    agent = (
        StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(checkpointer=InMemorySaver())
    )
    agent.invoke({"messages": []}, config := {"configurable": {"thread_id": 1}})
    assert agent.invoke(Command(resume="!"), config)["messages"][-1].content == "2!"


def test_a_pydantic_ai_approval_may_change_the_call_and_name_its_question():
    paid = []

    def script(messages, info):
        return ai.ModelResponse([ai.ToolCallPart("run_code", {"code": "refund(5), refund(5000)"}, "1")])

    tool = ai.Tool(lambda dollars: paid.append(dollars), name="refund", requires_approval=True)
    agent = ai.Agent(
        FunctionModel(script),
        tools=[tool],
        capabilities=[IsoletCapability()],
        output_type=[str, ai.DeferredToolRequests],
    )
    first = agent.run_sync("task")
    answer = ai.DeferredToolResults(
        approvals={"1": ai.ToolApproved(override_args={"dollars": 4})}, metadata=first.output.metadata
    )
    second = agent.run_sync(message_history=first.all_messages(), deferred_tool_results=answer)
    with pytest.raises(ai.UserError, match="not an answer to the question"):
        agent.run_sync(message_history=second.all_messages(), deferred_tool_results=answer)
    assert paid == [4]


@pytest.mark.anyio
async def test_openai_agents_asks_only_when_it_must_and_keeps_the_conversation():
    async def is_large(context, arguments, call_id):
        return arguments["dollars"] > 100

    @agents.function_tool(needs_approval=is_large, failure_error_function=None)
    def refund(dollars: int) -> int:
        return {1: 1}[dollars]

    code = "got = [refund(1)]\nfor n in 500, 600:\n    try: refund(n)\n    except ToolError as e: got.append(str(e))"
    model = ScriptedModel(
        [[function_call("run_python", {"code": code}, call_id="1")], [assistant_message("")]]
    )
    agent = agents.Agent("test", model=model, tools=[openai_tool([refund], sessions=(sessions := {}))])
    state = (await agents.Runner.run(agent, "task", run_config=agents.RunConfig(group_id="ann"))).to_state()
    state.approve(state.get_interruptions()[0])
    state = (await agents.Runner.run(agent, state)).to_state()
    state.reject(state.get_interruptions()[0], rejection_message="value: 600")
    await agents.Runner.run(agent, state)
    assert isolet.Session.load(sessions["ann"]).run("got").value == [1, "500", "value: 600"]
