"""Host functions as tools: how they are declared, called and shown."""

import ast
import asyncio
import contextvars
import functools
import gc
import pickle
import threading
import time
import weakref
from pathlib import Path

import pytest

import isolet
from isolet import Tool
from support import evaluate, value_of


def forecast(city: str, days: int = 1, *, into: Path = Path("/secret")) -> dict[str, Path]:
    """The weather.

    It may be \\wrong\\, or \"\"\"late\"\"\"."""
    return {"city": city, "days": days}


async def double(x):
    await asyncio.sleep(0)
    return 2 * x


@pytest.fixture(params=["run", "arun"])
def run(request):
    """Each way to drive a run, as a blocking function."""
    if request.param == "run":
        return isolet.run
    return lambda *args, **options: asyncio.run(isolet.arun(*args, **options))


def test_calls_and_their_record(run):
    result = run("forecast('Oslo', days=2), tool('a-b')", tools=[forecast, Tool(lambda: 1, name="a-b")])
    assert value_of(result) == ({"city": "Oslo", "days": 2}, 1)
    assert [(call.name, call.args, call.kwargs, call.state) for call in result.calls] == [
        ("forecast", ("Oslo",), {"days": 2}, "answered"),
        ("a-b", (), {}, "answered"),
    ]
    first, second = result.calls
    assert 0 < first.start <= first.end <= second.start <= second.end <= result.stats.wall


@pytest.mark.parametrize("awaitable", [False, True])
@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("function", [double, lambda x: 2 * x, lambda x: double(x)])
def test_either_kind_can_look_plain_or_awaitable(run, function, awaitable, early):
    tools = {"f": Tool(function, name="renamed", awaitable=awaitable, early=early)}
    assert value_of(run("await f(4)" if awaitable else "f(4)", tools=tools)) == 8


def fail(error):
    raise error


async def fail_later(error):
    raise error


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: fail(ValueError("no \ud800 such city")), "such city"),
        (lambda: fail_later(LookupError()), "LookupError"),
        (lambda: fail_later(asyncio.CancelledError()), "CancelledError"),
        (lambda: fail(StopIteration("spent")), "spent"),
        (lambda: [threading.Lock()], "reply[0] is of type"),
        (lambda: "x" * 2000, "message limit"),
        (lambda needed: 1, "needed"),
    ],
)
def test_a_failure_reaches_the_program_without_the_hosts_traceback(run, function, message):
    result = run("f()", tools={"f": function}, limits=isolet.Limits(message=1000))
    assert result.error.type == "ToolError"
    assert message in result.error.message
    assert __file__ not in result.error.traceback
    assert [call.state for call in result.calls] == ["failed"]


@pytest.mark.parametrize("function", [fail, fail_later])
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_a_tool_can_stop_the_host(run, function, error):
    with pytest.raises(error):
        run("f()", tools={"f": lambda: function(error())})


@pytest.mark.parametrize("awaitable", [False, True])
@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("kind", ["plain", "async", "returns a coroutine"])
@pytest.mark.parametrize("error", [ValueError, StopIteration, SystemExit])
def test_an_exception_that_a_tool_returns_fails_the_call(run, error, kind, awaitable, early):
    async def later():
        return error("sold out")

    function = {"plain": lambda: error("sold out"), "async": later, "returns a coroutine": lambda: later()}
    tools = {"f": Tool(function[kind], name="f", awaitable=awaitable, early=early)}
    result = run("await f()" if awaitable else "f()", tools=tools)
    assert (result.error.type, result.error.message) == ("ToolError", "sold out")
    assert [call.state for call in result.calls] == ["failed"]


def test_a_final_tool_ends_the_run(run):
    source = "try:\n    answer(41)\nexcept BaseException:\n    print('caught')\nprint('after')"
    result = run(source, tools=[Tool(lambda x: x + 1, name="answer", final=True)])
    assert (value_of(result), result.stdout) == (42, "")


def test_gather_overlaps_async_tools(run):
    arrived = []

    async def meet(number):
        arrived.append(number)
        while len(arrived) < 10:
            await asyncio.sleep(0.001)
        return number

    source = "import asyncio\nawait asyncio.gather(*map(meet, range(10)))"
    assert value_of(run(source, tools=[meet], limits=isolet.Limits(wall=10))) == list(range(10))


@pytest.mark.parametrize(
    "source", ["await never()", "import asyncio\nawait asyncio.gather(never(), never())"]
)
def test_an_async_tool_that_never_answers_meets_the_wall_limit_and_is_cancelled(run, source):
    cancelled = threading.Event()

    async def never():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    result = run(source, tools=[never], limits=isolet.Limits(wall=0.2))
    assert result.error.kind == "wall"
    assert 0.2 <= result.stats.wall < 5
    assert {call.state for call in result.calls} == {"cancelled"}
    assert cancelled.wait(10)
    assert value_of(run("1")) == 1


def test_a_blocking_tool_is_not_interrupted_but_the_program_does_not_go_on():
    result = isolet.run(
        "slow()\nprint(1)", tools={"slow": lambda: time.sleep(0.2)}, limits=isolet.Limits(wall=0.1)
    )
    assert (result.error.kind, result.stdout) == ("wall", "")


def test_run_calls_plain_tools_on_the_callers_thread():
    assert evaluate("get_ident()", tools=[threading.get_ident]) == threading.get_ident()


def test_run_keeps_one_loop_for_async_tools():
    async def loop_id():
        return id(asyncio.get_running_loop())

    async def inside_a_loop():
        return evaluate("await loop_id()", tools=[loop_id])

    assert evaluate("await loop_id()", tools=[loop_id]) == asyncio.run(inside_a_loop())


def test_tools_see_the_callers_context(run):
    user = contextvars.ContextVar("user")
    user.set("ada")

    async def later():
        return user.get()

    tools = [later, Tool(user.get, name="plain"), Tool(user.get, name="early", early=True)]
    assert value_of(run("await later(), plain(), early()", tools=tools)) == ("ada",) * 3


def test_a_tool_may_make_a_run(run):
    async def outer(x):
        return evaluate("await double(x)", inputs={"x": x}, tools=[double])

    tools = [outer, Tool(lambda: evaluate("3"), name="plain")]
    assert value_of(run("await outer(plain())", tools=tools)) == 6


def test_a_run_keeps_no_tool_alive(run):
    class Client:
        def get(self):
            return 1

    client = Client()
    watch = weakref.ref(client)
    assert value_of(run("get() + also()", tools={"get": client.get, "also": lambda c=client: c.get()})) == 2
    del client
    deadline = time.monotonic() + 10
    while watch() and time.monotonic() < deadline:
        gc.collect()
    assert watch() is None


def test_tools_that_change_between_runs_are_never_confused():
    tools = {}
    for number in range(600):
        tools.clear()
        tools["f"] = functools.partial(double, number) if number % 3 else functools.partial(abs, 2 * number)
        for _ in range(2):
            assert evaluate("await f()" if number % 3 else "f()", tools=tools) == 2 * number


def test_tools_that_are_given_again_work_as_the_first_time():
    def stop():
        raise KeyboardInterrupt

    tools = {"double": lambda x: 2 * x, "later": lambda x: double(x), "stop": stop}
    slow = "import time\nfirst = double(n)\ntime.sleep(0.01)\nsum(range(10**6))\ndouble(later(first))"
    for _ in range(3):
        assert evaluate(slow, inputs={"n": 1}, tools=tools) == 8
        assert isolet.run("while True: pass", tools=tools, limits=isolet.Limits(cpu=0.05)).error.kind == "cpu"
        with pytest.raises(KeyboardInterrupt):
            isolet.run("stop()", tools=tools)
        with pytest.raises(TypeError, match="limits"):
            isolet.run("1", tools=tools, limits={})


def test_the_same_functions_under_other_names_are_other_tools():
    def one():
        return 1

    def two():
        return 2

    for _ in range(3):
        assert evaluate("a(), bc()", tools={"a": one, "bc": two}) == (1, 2)
        assert evaluate("ab(), c()", tools={"ab": one, "c": two}) == (1, 2)
        assert evaluate("a(), bc()", tools={"bc": one, "a": two}) == (2, 1)
        assert evaluate("one(), two()", tools=[two, one]) == (1, 2)
    with pytest.raises(TypeError, match="name must be a str"):
        isolet.run("1", tools={1: one})


def test_the_program_sees_the_signature_and_docstring():
    signature, doc = evaluate(
        "import inspect\nstr(inspect.signature(forecast)), forecast.__doc__", tools=[forecast]
    )
    assert signature.startswith("(city: str, days: int = 1, *, into: ")
    assert "secret" not in signature
    assert doc.startswith("The weather.\n\nIt may")


def test_a_partials_keywords_are_not_shown():
    assert "hunter2" not in isolet.stubs([functools.partial(forecast, days="hunter2")])


def test_stubs_are_python():
    tools = [
        forecast,
        double,
        Tool(name="a-b", signature="(x: int) -> None", description='Say "hi"'),
        Tool(name="if"),
    ]
    text = isolet.stubs(tools)
    assert "def forecast(city: str, days: int = 1, *, into: str = ...) -> dict[str, str]:\n" in text
    assert "async def double(x): ...\n" in text
    assert "def tool(__name: Literal['a-b'], x: int) -> None:\n" in text
    docs = [ast.get_docstring(node) for node in ast.parse(text).body[1:]]
    assert [doc and doc.strip() for doc in docs] == [Tool(forecast).description, None, 'Say "hi"', None]


def test_a_callable_that_can_change_is_described_afresh():
    class Changing:
        __hash__ = None

        def __call__(self):
            return 1

    tool = Changing()
    for name in "one", "two":
        tool.__name__ = name
        assert isolet.Tool(tool).name == name


def test_pickles_of_the_first_release_find_their_names():
    for module, name in ("_batch", "map"), ("_batch", "imap"), ("_job", "Cancel"), ("_records", "Limits"):
        assert pickle.loads(f"cisolet.{module}\n{name}\n.".encode()) is getattr(isolet, name)
