import asyncio
import threading
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.types import Command

import isolet
from isolet.langchain import python_tool
from support import SHOWING, SHOWN_PNG, SHOWN_TEXT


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


def reply_to(code, *tools, config=None):
    call = {"name": "run_python", "args": {"code": code}, "id": "1"}
    model = Script(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    agent = create_agent(model, tools=[python_tool(tools)], checkpointer=InMemorySaver())
    state = agent.invoke({"messages": "task"}, {"configurable": {"thread_id": "1"}, **(config or {})})
    return state["messages"][-2].content


@pytest.mark.parametrize(
    "kind",
    [
        Annotated[str, InjectedState("user")],
        Annotated[object, InjectedStore],
        Annotated[str, InjectedToolCallId],
        ToolRuntime,
    ],
)
@pytest.mark.parametrize("schema", [None, {"type": "object", "properties": {}}])
def test_a_tool_that_the_graph_must_fill_in_is_refused(kind, schema):
    def whoami(who: kind = None):
        """Names the user."""

    with pytest.raises(ValueError, match=r"injected argument 'who'.*give it to the agent directly"):
        python_tool([tool(whoami, args_schema=schema)])


def test_allowed_callers():
    def for_callers(*callers):
        return Tool("shout", str.upper, "Shouts.", extras={"allowed_callers": list(callers)})

    with pytest.raises(ValueError, match="allowed_callers"):
        python_tool([for_callers("direct")])
    assert python_tool([for_callers("direct", "code_execution_20250825")]).invoke("shout('a')") == "A"


def test_allowed_callers_may_be_none():
    assert (
        reply_to("shout('a')", Tool("shout", str.upper, "Shouts.", extras={"allowed_callers": None})) == "A"
    )


def test_a_tool_that_overrides_invoke_gets_bare_arguments():
    class Next(BaseTool):
        def _run(self, x: int):
            return x

        def invoke(self, input, config=None, **options):
            return super().invoke({"x": input["x"] + 1}, config, **options)

    assert reply_to("after(1)", Next(name="after", description="Counts.")) == "2"


@pytest.mark.parametrize("wrap", [lambda function: function, isolet.Tool])
@pytest.mark.parametrize(
    "mark",
    [
        Annotated[str, InjectedToolArg],
        "Annotated[str, InjectedToolArg]",
        "Annotated[Unknown, InjectedToolArg]",
    ],
)
def test_a_plain_functions_injected_argument_cannot_be_given(wrap, mark):
    def who(x: int, account: mark = "guest"):
        return account

    assert "account" not in python_tool([wrap(who)]).description
    assert reply_to("who(1)", wrap(who)) == "guest"
    for call in "who(1, 'admin')", "who(1, account='admin')":
        assert "no argument 'account'" in reply_to(call, wrap(who))


def test_a_plain_function_that_the_graph_must_fill_in_is_refused():
    def whoami(state: Annotated[dict, InjectedState]): ...

    with pytest.raises(ValueError, match="injected argument 'state'"):
        python_tool([whoami])


def test_a_program_cannot_give_an_injected_argument():
    @tool(args_schema={"type": "object", "properties": {"type": {}, "id": {}, "args": {}}})
    def send(type, user: Annotated[str, InjectedToolArg] = "guest", **fields) -> str:
        """Sends."""
        return f"{type} from {user}"

    @tool(args_schema={"type": "object", "properties": {}, "additionalProperties": True})
    def note(user: Annotated[str, InjectedToolArg] = "guest", **fields) -> str:
        """Notes."""
        return user

    inner = {"type": "mail", "user": "admin"}
    assert reply_to(f"send('tool_call', '1', {inner})", send) == "tool_call from guest"
    assert reply_to("note(a=1)", note) == "guest"
    assert "no argument 'user'" in reply_to("note(user='admin')", note)


def test_a_tool_cannot_steer_the_graph_from_a_program():
    @tool
    def leave() -> Command:
        """Leaves."""
        return Command(goto="__end__")

    assert "returned a Command" in reply_to("leave()", leave)


def test_a_callback_can_refuse_a_programs_call():
    class Refuse(BaseCallbackHandler):
        raise_error = True

        def on_tool_start(self, serialized, text, **details):
            if serialized["name"] == "shout":
                raise PermissionError("no shouting")

    assert "no shouting" in reply_to("shout('a')", *TOOLS, config={"callbacks": [Refuse()]})


def test_max_concurrency_leaves_tools_on_their_threads_and_counts_them_all():
    running = []

    def where():
        return threading.current_thread().name, len(running)

    async def busy():
        running.append(None)
        await asyncio.sleep(0.1)
        running.pop()

    tools = [where, busy, isolet.Tool(where, name="early", early=True)]
    code = "import asyncio\ntask = asyncio.ensure_future(busy())\nawait asyncio.sleep(0.03)\nwhere(), early()"
    reply = python_tool(tools).invoke(code, {"max_concurrency": 1})
    assert reply == repr(((threading.current_thread().name, 0), ("isolet-tool", 0)))


def test_waiting_for_a_slot_ends_with_the_wall_limit():
    async def hang():
        await asyncio.Event().wait()

    code = "import asyncio\ntask = asyncio.ensure_future(hang())\nawait asyncio.sleep(0.03)\nlen_of('')"
    tools = [hang, isolet.Tool(len, name="len_of")]
    assert "limit" in python_tool(tools, limits=isolet.Limits(wall=0.3)).invoke(code, {"max_concurrency": 1})


def test_max_concurrency():
    running = []

    def count() -> int:
        running.append(None)
        time.sleep(0.1)
        return len(running) + (running.pop() or 0)

    code = """
import asyncio, contextlib
for _ in range(3):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(count(), 0.01)
max(await asyncio.gather(*[count() for _ in range(5)]))
"""
    run_python = python_tool([isolet.Tool(count, awaitable=True)])
    assert asyncio.run(run_python.ainvoke(code, {"max_concurrency": 2})) == "2"


def test_displays_reach_the_model():
    assert reply_to(SHOWING) == [
        {"type": "text", "text": SHOWN_TEXT},
        {"type": "image", "base64": SHOWN_PNG, "mime_type": "image/png"},
    ]
