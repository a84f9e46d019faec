"""Runs a model's programs for the adapters whose frameworks can stop and ask a person.

A tool that needs an answer raises `Question`. The program pauses, and the adapter gets a `Paused`, whose text it
keeps in the framework's own state. When the answer comes, perhaps in another process, the adapter calls that
tool itself, and resumes the program with the outcome.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import hashlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from . import _check, _native, _prompt
from ._async import in_thread
from ._engine import Engine, Session, _finish, default_engine
from ._errors import Deferred
from ._job import start
from ._options import Cancel
from ._records import Limits
from ._result import Result
from ._tools import Tool

T = TypeVar("T")
Sessions = MutableMapping[str, bytes]

_POLL_SECONDS = 0.005
_OVERTAKEN = "[The variables and files that other programs made while this one waited are gone.]\n"
_asked: contextvars.ContextVar[list[Question]] = contextvars.ContextVar("isolet_questions")


class Question(Deferred):
    """`about` is whatever the adapter needs in order to ask, and to call the tool again."""

    def __init__(self, about: Any) -> None:
        self.about = about
        _asked.get([]).append(self)


class Waiting(NamedTuple):
    id: int
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def among(self, tools: list[Tool]) -> Callable[..., Any]:
        if function := next((each.function for each in tools if each.name == self.name), None):
            return function
        raise RuntimeError(f"the tool {self.name!r} is no longer offered")


@dataclass(frozen=True)
class Paused:
    """`text` holds the program, the calls that it waits for, and what it has shown. Each call has an `about`."""

    text: str
    abouts: list[Any]

    @functools.cached_property
    def _parts(self) -> Any:
        return from_text(self.text)

    @property
    def calls(self) -> list[Waiting]:
        return [Waiting(*each) for each in self._parts["calls"]]

    @property
    def key(self) -> Any:
        """Of the conversation whose session it is a turn of, or None."""
        return self._parts["key"]

    def is_whole(self) -> bool:
        """For text that may have been forged. It may raise too."""
        kinds = {
            "saved": bytes,
            "stdout": str,
            "stderr": str,
            "displays": list,
            "truncated": bool,
            "key": str | None,
            "version": str | None,
        }
        calls = [tuple(map(type, call)) for call in self.calls]
        has_parts = all(isinstance(self._parts[name], kind) for name, kind in kinds.items())
        return has_parts and calls == [(int, str, tuple, dict)] * len(self.abouts)


def as_text(value: object) -> str:
    """For `from_text`. The run's own limits have bounded the value, or will."""
    return _native.encode(value, 1 << 40).decode()


def from_text(text: str) -> Any:
    return _native.decode(text.encode())


async def outcome(call: Callable[[], Any]) -> object:
    """What a call gives or raises, as an answer. A tool whose program is paused runs outside that."""
    try:
        value = call()
        value = await value if inspect.isawaitable(value) else value
        if not isinstance(value, BaseException):
            as_text(value)
    except Exception as error:
        return error
    return value


def at_once(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never waits, as those of a `blocking` Runner."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking run tried to wait on an event loop")


class Conversations:
    """The session of each conversation, as bytes in a mapping of the user's."""

    def __init__(self, saved: Sessions, engine: Engine | None, limits: Limits | None) -> None:
        self._saved, self._engine, self._limits = saved, engine, limits

    def take(self, key: str) -> Session:
        if key in self._saved:
            return Session.load(
                self._saved[key], engine=self._engine, limits=self._limits, allow_divergence=True
            )
        return Session(engine=self._engine)

    def put(self, key: str, session: Session) -> None:
        self._saved[key] = session.dump(portable=session.portable)

    def version(self, key: str) -> str:
        return hashlib.sha256(self._saved[key]).hexdigest()[:16] if key in self._saved else ""


# The conversations that have a program running. A session takes one at a time.
_busy: dict[tuple[int, str], object] = {}
_held: contextvars.ContextVar[tuple[tuple[int, str], ...]] = contextvars.ContextVar("isolet_conversations")


@dataclass(frozen=True)
class Runner:
    """With `store`, which is like `Conversations`, each program is a turn of the session that `key` names."""

    engine: Engine | None
    limits: Limits | None
    check: bool
    store: Any = None
    blocking: bool = False

    @classmethod
    def of(
        cls, engine: Engine | None, limits: Limits | None, check: bool, sessions: Sessions | None
    ) -> Runner:
        if check:
            _check.require()
        return cls(
            engine, limits, check, None if sessions is None else Conversations(sessions, engine, limits)
        )

    def describe(self, tools: list[Tool]) -> str:
        return _prompt.prompt(tools, engine=self.engine, session=self.store is not None)

    async def start(
        self, code: str, tools: list[Tool], key: str | None, cancel: Cancel | None = None
    ) -> Result | Paused:
        options: dict[str, Any] = {
            "tools": tools,
            "limits": self.limits,
            "cancel": cancel,
            "returns": "brief",
        }
        async with self._asking(key) as questions:
            session = await self._slowly(self.store.take, key) if key else None
            if session is not None:
                result = await self._call(session, "run", code, check=self.check, **options)
            else:
                result = await self._run_once(code, options)
            return await self._end(result, questions, {}, session, key)

    async def resume(
        self,
        paused: Paused,
        answers: Mapping[int, object],
        tools: list[Tool],
        key: str | None,
        cancel: Cancel | None = None,
    ) -> Result | Paused:
        """The calls that `answers` leaves out go on waiting."""
        options: dict[str, Any] = {"tools": tools, "limits": self.limits, "cancel": cancel}
        saved, session = paused._parts["saved"], None
        key = key or (paused.key if self.store is not None else None)
        async with self._asking(key) as questions:
            questions += (each for each in answers.values() if isinstance(each, Question))
            given = {
                call.id: answers[call.id] if call.id in answers else Question(about)
                for call, about in zip(paused.calls, paused.abouts, strict=True)
            }
            if paused.key:
                session = await self._slowly(Session.load, saved, engine=self.engine, limits=self.limits)
                result = await self._call(session, "resume", given, **options)
            else:
                result = await self._call(self.engine or default_engine(), "resume", saved, given, **options)
            if key and not result.pending and self.store.version(key) not in ("", paused._parts["version"]):
                result.stderr = _prompt.lines(result.stderr, _OVERTAKEN)
            return await self._end(result, questions, paused._parts, session, key)

    async def _slowly(self, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        call = functools.partial(function, *args, **kwargs)
        return call() if self.blocking else await in_thread(call)

    async def _call(self, owner: Engine | Session, method: str, *args: Any, **options: Any) -> Any:
        if self.blocking:
            return getattr(owner, method)(*args, **options)
        return await getattr(owner, f"a{method}")(*args, **options)

    async def _run_once(self, code: str, options: dict[str, Any]) -> Result:
        engine = self.engine or default_engine()
        if self.check and (
            refused := await self._slowly(_check.check, code, options["tools"], (), engine.run)
        ):
            return refused
        begin = functools.partial(start, engine._open(), code, options, saved_flags=_native.RUN_SAVABLE)
        return Result(*_finish(begin())) if self.blocking else await engine._arun(begin, False)

    @contextlib.asynccontextmanager
    async def _asking(self, key: str | None) -> AsyncIterator[list[Question]]:
        questions: list[Question] = []
        place = id(getattr(self.store, "_saved", self.store)), key or ""
        outer = _held.get(())
        if key and place in outer:
            raise RuntimeError("a tool cannot run a program in the session of the program that called it")
        while key and _busy.setdefault(place, questions) is not questions:
            time.sleep(_POLL_SECONDS) if self.blocking else await asyncio.sleep(_POLL_SECONDS)
        token, held = _asked.set(questions), _held.set((*outer, place))
        try:
            yield questions
        finally:
            _asked.reset(token)
            _held.reset(held)
            _busy.pop(place, None)

    async def _end(
        self,
        result: Result,
        questions: list[Question],
        earlier: Mapping[str, Any],
        session: Session | None,
        key: str | None,
    ) -> Result | Paused:
        result.stdout = earlier.get("stdout", "") + result.stdout
        result.stderr = earlier.get("stderr", "") + result.stderr
        result._displays = [*earlier.get("displays", ()), *result.displays]
        result._truncated |= earlier.get("truncated", False)
        abouts = {each.deferred_call: each.about for each in questions}
        if not result.pending:
            if session is not None and key:
                await self._slowly(self.store.put, key, session)
            return result
        saved = await self._slowly(result.dump, portable=session is None or session.portable)
        if session is not None:  # the answer may never come
            await self._slowly(session.abandon)
        if not all(call.id in abouts for call in result.pending):  # a tool that has no function
            return result
        parts = {
            "saved": saved,
            "key": key,
            "version": earlier.get("version", key and self.store.version(key)),
            "calls": [(call.id, call.name, tuple(call.args), call.kwargs) for call in result.pending],
            **{name: getattr(result, name) for name in ("stdout", "stderr", "displays", "truncated")},
        }
        return Paused(as_text(parts), [abouts[call.id] for call in result.pending])


def conversation(runner: Runner, key: object, source: str) -> str | None:
    """`source` says where the framework's user gives the key."""
    if runner.store is not None and not key:
        raise ValueError(
            f"with `sessions`, each run needs {source}, to tell which conversation it belongs to"
        )
    return None if runner.store is None else str(key)
