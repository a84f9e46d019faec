"""Lets a tool's `interrupt()` pause the program that called it, and the graph with it.

LangGraph resumes by running a node again from its start. So the program runs in a subgraph, whose checkpoint
holds it once it has paused, and only the node that asks is run again. Each of the program's calls gets a
scratchpad of its own, which is where `interrupt` looks for its answers.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import inspect
import itertools
import secrets
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as keys
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from ._async import in_thread
from ._programs import Paused, Question, Runner, Waiting, at_once, outcome
from ._result import Result
from ._threads import private_loop
from ._tools import Tool


@contextlib.contextmanager
def _own_scratchpad(config: RunnableConfig, about: dict[str, Any], answer: Any) -> Iterator[None]:
    given, unread, earlier = config["configurable"], [answer], list(about["answers"])

    def take_answer(consume: bool = False) -> Any:
        return None if not unread else unread.pop() if consume else unread[0]

    scratchpad = dataclasses.replace(
        given[keys.CONFIG_KEY_SCRATCHPAD],
        resume=earlier,
        get_null_resume=take_answer,
        interrupt_counter=itertools.count().__next__,
        subgraph_counter=itertools.count(about["first_subgraph"]).__next__,
    )
    own = {
        keys.CONFIG_KEY_SCRATCHPAD: scratchpad,
        keys.CONFIG_KEY_RESUMING: "value" in about,
        keys.CONFIG_KEY_SEND: lambda writes: given[keys.CONFIG_KEY_SEND](
            [each for each in writes if each[0] != keys.RESUME]
        ),
    }
    token = var_child_runnable_config.set({**config, "configurable": given | own})
    try:
        yield
    except GraphInterrupt as error:
        first = error.args[0][0]
        raise Question(
            {
                **about,
                "answers": earlier,
                "value": first.value,
                "schema": getattr(first, "response_schema", None),
            }
        ) from None
    finally:
        var_child_runnable_config.reset(token)


def _interruptible(
    tool: Tool, config: RunnableConfig, about: dict[str, Any] | None = None, answer: Any = None
) -> Tool:
    function: Any = tool.function

    def scope() -> contextlib.AbstractContextManager[None]:
        return _own_scratchpad(
            config, about or {"answers": [], "first_subgraph": 1 + secrets.randbits(48)}, answer
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return function(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return await function(*args, **kwargs)

    return tool._calling(function and (awaited if tool._is_async else call), tool._is_async)


class _State(TypedDict, total=False):
    code: str
    paused: str | None
    abouts: list[Any]
    reply: Any


async def run(
    runner: Runner,
    code: str,
    tools: list[Tool],
    key: str | None,
    config: RunnableConfig,
    limit: Callable[[list[Tool]], list[Tool]],
    reply: Callable[[Result], Any],
) -> Any:
    """Returns what `reply` makes of the result. That goes into a checkpoint."""
    offered = limit([_interruptible(tool, config) for tool in tools])

    def state_of(ending: Result | Paused) -> _State:
        if isinstance(ending, Paused):
            return {"paused": ending.text, "abouts": ending.abouts}
        return {"paused": None, "abouts": [], "reply": reply(ending)}

    async def begin(state: _State) -> _State:
        return state_of(await runner.start(state["code"], offered, key))

    async def ask(state: _State) -> _State:
        paused = Paused(state["paused"] or "", state["abouts"])
        call, about = paused.calls[0], paused.abouts[0]
        answer = await _answer_to(about, runner.blocking)
        answered = [_interruptible(tool, config, about, answer) for tool in tools]
        given = await outcome(lambda: _perform(runner, call.among(answered), call))
        return state_of(await runner.resume(paused, {call.id: given}, offered, key))

    if not config["configurable"].get(keys.CONFIG_KEY_CHECKPOINTER):  # then it can ask, but never be answered
        state = await begin({"code": code})
        return (await ask(state) if state["paused"] else state)["reply"]
    graph, own = _subgraph(runner, begin, ask), _for_subgraph(config, code)
    state = graph.invoke({"code": code}, own) if runner.blocking else await graph.ainvoke({"code": code}, own)
    return state["reply"]


def _with_scratchpad(config: RunnableConfig, **changes: Any) -> RunnableConfig:
    given = config["configurable"]
    scratchpad = dataclasses.replace(given[keys.CONFIG_KEY_SCRATCHPAD], **changes)
    return {**config, "configurable": {**given, keys.CONFIG_KEY_SCRATCHPAD: scratchpad}}


def _for_subgraph(config: RunnableConfig, code: str) -> RunnableConfig:
    """LangGraph tells a node's subgraphs apart by the order in which they start. But programs may start side by side,
    and a node that runs again may have other code. So ours goes by its code, and by which time that is."""
    counts = vars(
        config["configurable"][keys.CONFIG_KEY_SCRATCHPAD].get_null_resume
    )  # one for each run of a node
    digest = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:16]
    name = f"{int(digest, 16)}{next(counts.setdefault(digest, itertools.count())):06}"
    return {**_with_scratchpad(config, subgraph_counter=lambda: int(name)), "recursion_limit": 1 << 30}


async def _answer_to(about: dict[str, Any], is_blocking: bool) -> Any:
    """An answer that names no interrupt goes to whichever asks first. Only the one that was shown may take it."""
    ask = functools.partial(
        interrupt, about["value"], **({"response_schema": about["schema"]} if about["schema"] else {})
    )
    config = get_config()
    given = config["configurable"]
    unanswered = _with_scratchpad(config, get_null_resume=lambda consume: None, interrupt_counter=lambda: 0)
    token = var_child_runnable_config.set(unanswered)
    try:
        return ask()
    except GraphInterrupt as question:
        if saver := given.get(keys.CONFIG_KEY_CHECKPOINTER):
            latest = given.get(keys.CONFIG_KEY_CHECKPOINT_MAP, {}).get("")
            root = {
                "configurable": {
                    "thread_id": str(given["thread_id"]),
                    "checkpoint_ns": "",
                    "checkpoint_id": latest,
                }
            }
            saved = saver.get_tuple(root) if is_blocking else await saver.aget_tuple(root)
            writes = [
                value
                for _, channel, value in (saved and saved.pending_writes) or ()
                if channel == keys.INTERRUPT
            ]
            if writes and question.args[0][0].id not in [each.id for value in writes for each in value]:
                raise
    finally:
        var_child_runnable_config.reset(token)
    return ask()


def _perform(runner: Runner, function: Callable[..., Any], call: Waiting) -> Any:
    perform = functools.partial(function, *call.args, **call.kwargs)
    if inspect.iscoroutinefunction(function):
        return (
            asyncio.run_coroutine_threadsafe(perform(), private_loop()).result()
            if runner.blocking
            else perform()
        )
    return perform() if runner.blocking else in_thread(perform)


def _subgraph(runner: Runner, *steps: Callable[[_State], Awaitable[_State]]) -> Any:
    def blocking(step: Any) -> Callable[[_State], _State]:
        return lambda state: at_once(step(state))

    graph: Any = StateGraph(_State)
    for step in steps:
        graph.add_node(step.__name__, blocking(step) if runner.blocking else step)
        graph.add_conditional_edges(step.__name__, lambda state: "ask" if state["paused"] else END)
    graph.add_edge(START, "begin")
    return graph.compile(name="isolet")
