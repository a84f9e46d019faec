"""DSPy: `dspy.RLM(..., interpreter_factory=IsoletInterpreter)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.utils.callback import with_callbacks

from . import _prompt
from ._adapters import Repl
from ._engine import Engine
from ._errors import IsoletError
from ._records import Limits
from ._tools import Tool

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["IsoletInterpreter"]

# Steps wait for language models, and their inputs are long documents.
_LIMITS = Limits(wall=3600, message=128 << 20)
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")


class IsoletInterpreter:
    """A `CodeInterpreter` whose state is one session.

    `output_fields` are SUBMIT's parameters, as dicts with a "name"; without them it takes `output`.
    DSPy may change both that and `tools` between steps.
    """

    execution_instructions = f"{_prompt.SANDBOX} Variables and files last from step to step."

    def __init__(
        self,
        tools: dict[str, Callable[..., Any]] | None = None,
        output_fields: list[dict[str, Any]] | None = None,
        *,
        limits: Limits | None = None,
        engine: Engine | None = None,
        check: bool = False,
    ) -> None:
        self.tools = dict(tools or {})
        self.output_fields = output_fields
        self._limits = limits or _LIMITS
        self._repl = Repl(engine, check)
        self._shut_down = False

    def start(self) -> None:
        if self._shut_down:
            raise CodeInterpreterError("this interpreter has been shut down: make a new one")
        self._repl.open()

    @with_callbacks  # type: ignore[type-var]
    def execute(self, code: str, variables: dict[str, Any] | None = None) -> Any:
        """A FinalOutput after SUBMIT; otherwise what was printed, then the value; or the value alone."""
        try:
            self.start()
            tools = [Tool(function, name=name, awaitable=False) for name, function in self.tools.items()]
            result, answers = self._repl.step(code, [*tools, self._submit()], self._limits, variables)
        except (IsoletError, TypeError, ValueError) as error:
            raise CodeInterpreterError(str(error)) from error
        if answers:
            return FinalOutput(answers[0])
        if not result.ok:
            is_syntax = result.error is not None and result.error.type in _SYNTAX_ERRORS
            raise (SyntaxError if is_syntax else CodeExecutionError)(_prompt.report(result))
        printed = _prompt.printed(result)
        return _prompt.lines(printed, _prompt.shown(result)) if printed else _prompt.printable(result)

    def shutdown(self) -> None:
        self._shut_down = True
        self._repl.close()

    def provide_dspy(self) -> None:
        """DSPy asks before it tells a model to `import dspy`, and carries on without if this raises."""
        raise CodeExecutionError("the sandbox has no dspy package")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _submit(self) -> Tool:
        names = ["output"] if self.output_fields is None else [field["name"] for field in self.output_fields]
        signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        )

        def submit(*args: Any, **kwargs: Any) -> dict[str, Any]:
            try:
                return dict(signature.bind(*args, **kwargs).arguments)
            except TypeError as error:
                raise TypeError(f"SUBMIT{signature}: {error}") from None

        return self._repl.final_tool(submit, name="SUBMIT", signature=signature)
