"""One step of an agent whose program needs approval, in each framework, with a script for its model.

Usage: approvals.py FRAMEWORK FOLDER [yes | no]
Without an answer it starts the agent on the folder's program. With one it resumes from the state in the folder.
It prints {"asked": ...} or {"told": ...}. The tools write their effects to the folder's log.
"""

import asyncio
import functools
import json
import pickle
import sys
from pathlib import Path


def log(folder, line):
    with (folder / "log").open("a") as file:
        print(line, file=file)


def langgraph(folder, code, answer, *, is_async):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    from isolet.langchain import python_tool

    class Script(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    @tool
    def email(to: str) -> None:
        """Sends mail."""
        log(folder, f"email {to}")

    @tool
    def refund(dollars: int) -> int:
        """Pays back."""
        if interrupt({"dollars": dollars}) != "yes":
            raise PermissionError("not allowed")
        log(folder, f"refund {dollars}")
        return dollars

    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    if answer:
        storage, writes, blobs = pickle.loads((folder / "state").read_bytes())
        saver.storage["1"].update(storage)
        saver.writes.update(writes)
        saver.blobs.update(blobs)
    call = AIMessage("", tool_calls=[{"name": "run_python", "args": {"code": code}, "id": "1"}])
    model = Script(messages=iter([call] * (not answer) + [AIMessage("Done.")]))
    agent = create_agent(model, tools=[python_tool([email, refund])], checkpointer=saver)
    given = Command(resume=answer) if answer else {"messages": "task"}
    state = asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)
    (folder / "state").write_bytes(
        pickle.dumps([dict(saver.storage["1"]), dict(saver.writes), dict(saver.blobs)])
    )
    if "__interrupt__" in state:
        return {"asked": state["__interrupt__"][0].value}
    return {"told": state["messages"][-2].content}


def pydantic_ai(folder, code, answer, *, as_toolset, is_raised=False):
    import pydantic_ai as ai
    from pydantic_ai.models.function import FunctionModel

    from isolet.pydantic_ai import IsoletCapability, IsoletToolset

    toolset, told = ai.FunctionToolset(), []

    @toolset.tool_plain
    def email(to: str) -> None:
        log(folder, f"email {to}")

    @toolset.tool(requires_approval=not is_raised)
    def refund(ctx: ai.RunContext, dollars: int) -> int:
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        log(folder, f"refund {dollars}")
        return dollars

    def script(messages, info):
        told.append(messages[-1].parts[-1].content)
        return ai.ModelResponse(
            [ai.TextPart("Done.") if messages[1:] else ai.ToolCallPart("run_code", {"code": code}, "1")]
        )

    agent = ai.Agent(
        FunctionModel(script),
        toolsets=[IsoletToolset(toolset) if as_toolset else toolset],
        capabilities=[] if as_toolset else [IsoletCapability()],
        output_type=[str, ai.DeferredToolRequests],
    )
    if answer:
        history = ai.ModelMessagesTypeAdapter.validate_json((folder / "state").read_bytes())
        results = ai.DeferredToolResults(approvals={"1": answer == "yes" or ai.ToolDenied("not allowed")})
        result = agent.run_sync(message_history=history, deferred_tool_results=results)
    else:
        result = agent.run_sync("task")
    (folder / "state").write_bytes(result.all_messages_json())
    if isinstance(result.output, ai.DeferredToolRequests):
        return {"asked": result.output.metadata["1"]["args"]}
    return {"told": told[-1]}


async def openai_agents(folder, code, answer, *, is_nested):
    import agents
    from agents.testing import ScriptedModel, assistant_message, function_call

    from isolet.openai_agents import python_tool

    @agents.function_tool
    def email(to: str) -> None:
        log(folder, f"email {to}")

    @agents.function_tool(needs_approval=True)
    def refund(dollars: int) -> int:
        log(folder, f"refund {dollars}")
        return dollars

    guarded = refund
    if is_nested:
        asking = [[function_call("refund", {"dollars": 5}, call_id="2")]] * (not answer)
        inner = agents.Agent(
            "inner", model=ScriptedModel([*asking, [assistant_message("paid")]]), tools=[refund]
        )
        guarded = inner.as_tool("ask", "Asks.")
    first = [[function_call("run_python", {"code": code}, call_id="1")]] * (not answer)
    model = ScriptedModel([*first, [assistant_message("Done.")]])
    agent, given = agents.Agent("test", model=model, tools=[python_tool([email, guarded])]), "task"
    if answer:
        given = await agents.RunState.from_string(agent, (folder / "state").read_text())
        item = given.get_interruptions()[0]
        given.approve(item) if answer == "yes" else given.reject(item, rejection_message="not allowed")
    result = await agents.Runner.run(agent, given)
    if result.interruptions:
        (folder / "state").write_text(result.to_state().to_string())
        return {"asked": json.loads(result.interruptions[0].arguments)}
    return {"told": model.first_call.input[-1]["output"] if answer else result.new_items[1].output}


async def mcp(folder, code, answer):
    from mcp import types
    from servers import DESK, over_stdio, write_config

    async def never(context, params):
        raise AssertionError

    config = write_config(folder, shop=DESK | {"env": {"LOG": str(folder / "log")}})
    arguments, more = {"code": "email, refund = shop_email, shop_refund\n" + code}, {}
    if answer:
        key, state = json.loads((folder / "state").read_text())
        response = (
            types.ElicitResult(action="accept", content={})
            if answer == "yes"
            else types.ElicitResult(action="decline")
        )
        more = {"input_responses": {key: response}, "request_state": state}
    async with over_stdio("--config", config, elicitation_callback=never) as client:
        result = await client.session.call_tool("run_python", arguments, allow_input_required=True, **more)
    if isinstance(result, types.CallToolResult):
        return {"told": result.content[0].text}
    [(key, request)] = result.input_requests.items()
    (folder / "state").write_text(json.dumps([key, result.request_state]))
    return {"asked": {"dollars": int(request.params.message.removeprefix("shop: Refund ").removesuffix("?"))}}


FRAMEWORKS = {
    "langgraph": functools.partial(langgraph, is_async=False),
    "langgraph-async": functools.partial(langgraph, is_async=True),
    "pydantic-ai": functools.partial(pydantic_ai, as_toolset=False),
    "pydantic-ai-raised": functools.partial(pydantic_ai, as_toolset=False, is_raised=True),
    "pydantic-ai-toolset": functools.partial(pydantic_ai, as_toolset=True),
    "openai-agents": functools.partial(openai_agents, is_nested=False),
    "openai-agents-nested": functools.partial(openai_agents, is_nested=True),
    "mcp": mcp,
}

if __name__ == "__main__":
    name, path, answer = [*sys.argv[1:], None][:3]
    ending = FRAMEWORKS[name](Path(path), Path(path, "program").read_text(), answer)
    print(json.dumps(asyncio.run(ending) if asyncio.iscoroutine(ending) else ending))
