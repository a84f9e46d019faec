"""smolagents: `CodeAgent(..., executor=IsoletExecutor())`.

A CodeAgent saves its `executor_type`, which stays "local" when it is given an executor, and so it would be
loaded again with no sandbox. An executor is never shown its agent, and smolagents has no list of types to add
to. So importing this module teaches CodeAgent the type "isolet". Without the import, loading that type fails.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from PIL.Image import Image
from smolagents import CodeAgent, MultiStepAgent
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from . import _prompt
from ._adapters import Repl
from ._engine import Engine
from ._records import Limits
from ._schemas import Parameters
from ._tools import Tool

__all__ = ["IsoletExecutor"]

_TYPE = "isolet"
# A managed agent's whole run falls within one step of its manager.
_MANAGER_LIMITS = Limits(wall=3600)


def _replaced(value: Any, replace: Callable[[Any], Any], levels: int = 3) -> Any:
    """Applies `replace` to a value, or to the items near the top of its lists and dicts."""
    if levels and type(value) in (list, tuple):
        return type(value)(_replaced(item, replace, levels - 1) for item in value)
    if levels and type(value) is dict:
        return {key: _replaced(item, replace, levels - 1) for key, item in value.items()}
    return replace(value)


class _Images:
    """Images stay on the host. A program holds a label for each, which it can pass on to other tools."""

    def __init__(self) -> None:
        self._by_label: dict[str, Image] = {}

    def label(self, value: object) -> object:
        if not isinstance(value, Image):
            return value
        label = f"<image {len(self._by_label) + 1}, kept outside the sandbox>"
        self._by_label[label] = value
        return label

    def find(self, value: object) -> object:
        return self._by_label.get(value, value) if isinstance(value, str) else value


class IsoletExecutor(PythonExecutor):
    """Runs an agent's steps in one session, which lasts until `cleanup`.

    `limits` apply to each step. The default `wall` is an hour for an agent that manages others.
    """

    def __init__(
        self,
        *,
        limits: Limits | None = None,
        engine: Engine | None = None,
        max_print_outputs_length: int = 50_000,
        check: bool = False,
    ) -> None:
        # After an error, this is where the agent looks for what was printed.
        self.state: dict[str, Any] = {"_print_outputs": ""}
        self._given_limits = limits
        self._limits = limits or Limits()
        self._longest_logs = max_print_outputs_length
        self._repl = Repl(engine, check)
        self._images = _Images()
        self.send_tools({})

    def send_tools(self, tools: dict[str, Any]) -> None:
        manages = any(isinstance(tool, MultiStepAgent) for tool in tools.values())
        self._limits = self._given_limits or (_MANAGER_LIMITS if manages else Limits())
        tools = {"final_answer": lambda answer: answer, **tools}
        self._tools = [self._adapt(name, tool) for name, tool in tools.items()]

    def send_variables(self, variables: dict[str, Any]) -> None:
        result, _ = self._repl.step("", [], self._limits, _replaced(dict(variables), self._images.label))
        if not result.ok:
            raise InterpreterError(f"the variables could not be set: {_prompt.failure(result)}")

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        result, answers = self._repl.step(code_action, self._tools, self._limits)
        logs = self.state["_print_outputs"] = _prompt.shorten(_prompt.printed(result), self._longest_logs)
        if not result.ok:
            raise InterpreterError(_prompt.shorten(_prompt.failure(result)))
        output = answers[0] if answers else _prompt.printable(result)
        return CodeOutput(output=output, logs=logs, is_final_answer=bool(answers))

    def cleanup(self) -> None:
        """Forgets all variables and files."""
        self._repl.close()
        self._images = _Images()

    def _adapt(self, name: str, tool: Any) -> Tool:
        def call(*args: Any, **kwargs: Any) -> Any:
            return tool(*_replaced(args, self._images.find), **_replaced(kwargs, self._images.find))

        def labelled(*args: Any, **kwargs: Any) -> Any:
            return _replaced(call(*args, **kwargs), self._images.label)

        if isinstance(tool, MultiStepAgent):
            return Tool(_as_tool(labelled), name=name, description=tool.description)
        declaration: dict[str, Any] = {
            "name": name,
            "description": getattr(tool, "description", ""),
            "signature": _signature(tool),
        }
        return (
            self._repl.final_tool(call, **declaration)
            if name == "final_answer"
            else Tool(labelled, **declaration)
        )


def _as_tool(agent: Callable[..., Any]) -> Callable[..., Any]:
    """An agent passes its keywords on to `run`, whose other options (`max_steps`) are not for a program to set."""

    def call(task: str, additional_args: dict[str, Any] | None = None) -> Any:
        return agent(task, additional_args=additional_args)

    return call


def _signature(tool: Any) -> str | None:
    inputs = getattr(tool, "inputs", None)
    if inputs is None:
        return None
    required = [name for name, schema in inputs.items() if not schema.get("nullable")]
    return Parameters({"properties": inputs, "required": required}).signature()


def _manages_sandboxed(agent: MultiStepAgent) -> bool:
    return any(
        isinstance(getattr(managed, "python_executor", None), IsoletExecutor) or _manages_sandboxed(managed)
        for managed in agent.managed_agents.values()
    )


_plain_to_dict = CodeAgent.to_dict
_plain_from_dict = vars(CodeAgent)["from_dict"].__func__
_plain_create_executor = CodeAgent.create_python_executor


@functools.wraps(_plain_to_dict)
def _to_dict(agent: CodeAgent) -> dict[str, Any]:
    saved = _plain_to_dict(agent)
    # Loading puts a manager's type and keywords in place of its managed agents', unless they are absent.
    if isinstance(executor := agent.python_executor, IsoletExecutor):
        saved.update(executor_type=_TYPE, max_print_outputs_length=executor._longest_logs)
        del saved["executor_kwargs"]
        if executor._given_limits is not None:
            saved["executor_kwargs"] = {"limits": dataclasses.asdict(executor._given_limits)}
    elif saved["executor_type"] == "local" and _manages_sandboxed(agent):
        del saved["executor_type"]
        if not saved["executor_kwargs"]:
            del saved["executor_kwargs"]
    return saved


@functools.wraps(_plain_from_dict)
def _from_dict(cls: type[CodeAgent], agent_dict: dict[str, Any], **kwargs: Any) -> Any:
    """A manager hands down its executor's keywords, which may be for another kind of executor."""
    if kwargs.get("executor_type", agent_dict.get("executor_type")) == _TYPE:
        options = (agent_dict.get("executor_kwargs") or {}) | (kwargs.get("executor_kwargs") or {})
        known = inspect.signature(IsoletExecutor).parameters
        kwargs["executor_kwargs"] = {name: value for name, value in options.items() if name in known}
    return _plain_from_dict(cls, agent_dict, **kwargs)


@functools.wraps(_plain_create_executor)
def _create_executor(agent: CodeAgent) -> PythonExecutor:
    if str(agent.executor_type) != _TYPE:
        return _plain_create_executor(agent)
    options = dict(agent.executor_kwargs)
    if isinstance(options.get("limits"), dict):
        options["limits"] = Limits(**options["limits"])
    if agent.max_print_outputs_length is not None:
        options.setdefault("max_print_outputs_length", agent.max_print_outputs_length)
    return IsoletExecutor(**options)


CodeAgent.to_dict = _to_dict  # type: ignore[method-assign, assignment]
CodeAgent.from_dict = classmethod(_from_dict)  # type: ignore[method-assign, assignment, arg-type]
CodeAgent.create_python_executor = _create_executor  # type: ignore[method-assign, assignment]
