"""An agent's guards hold for a program's calls, whether Isolet is a toolset or a capability."""

import asyncio
import time
from dataclasses import dataclass, replace

import pytest
from pydantic_ai import (
    Agent,
    ConcurrencyLimit,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    ModelRetry,
    TextPart,
    Tool,
    ToolCallPart,
    UsageLimitExceeded,
    UsageLimits,
    WrapperToolset,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    Capability,
    CapabilityOrdering,
    HandleDeferredToolCalls,
    Hooks,
    PrepareTools,
    SetToolMetadata,
    ToolSearch,
)
from pydantic_ai.models.function import FunctionModel

import isolet.pydantic_ai

pytestmark = pytest.mark.anyio


@dataclass
class Wrapping(AbstractCapability):
    wrap: object

    def get_ordering(self):
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset):
        return self.wrap(toolset)


class Shop:
    """An agent whose model sends the programs of each step at once."""

    def __init__(self, form):
        self.form = form
        self.ran, self.replies, self.offered = [], [], {}
        self.running = self.most_running = 0

    def read(self) -> str:
        self.ran.append("read")
        return "text"

    def erase(self) -> str:
        self.ran.append("erase")
        return "erased"

    def slow(self) -> None:
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        time.sleep(0.1)
        self.running -= 1

    async def run(self, *steps, tools=None, awaitable=False, capabilities=(), agent=None, **options):
        remaining = iter(steps)

        def script(messages, info):
            self.offered = {tool.name: tool for tool in info.function_tools}
            self.replies += [str(part.content) for part in messages[-1].parts if hasattr(part, "tool_name")]
            name = next((name for name in self.offered if name.endswith("_run_code")), "run_code")
            step = next(remaining, [])
            programs = [step] if isinstance(step, str) else step
            calls = [ToolCallPart(name, {"code": code}) for code in programs]
            return ModelResponse(calls or [TextPart("done")])

        toolset = FunctionToolset(tools or [self.read, self.erase, self.slow], id="shop")
        if self.form == "toolset":
            toolset, added = isolet.pydantic_ai.IsoletToolset(toolset, awaitable=awaitable), []
        else:
            added = [isolet.pydantic_ai.IsoletCapability(awaitable=awaitable)]
        toolsets = [options.pop("around", lambda toolset: toolset)(toolset)]
        if owner := options.pop("owner", None):
            toolsets, added = [], [Capability(id=owner, toolsets=toolsets), *added]
        return await Agent(
            FunctionModel(script),
            toolsets=toolsets,
            capabilities=[*capabilities, *added],
            output_type=[str, DeferredToolRequests],
            **(agent or {}),
        ).run("task", capabilities=options.pop("for_run", None), **options)


@pytest.fixture(params=["toolset", "capability"])
def shop(request):
    return Shop(request.param)


def changing(**changes):
    return PrepareTools(lambda ctx, tools: [replace(t, **changes) if t.name == "erase" else t for t in tools])


def without_erase(ctx, tools):
    return [tool for tool in tools if tool.name != "erase"]


@pytest.mark.parametrize("given_to", ["capabilities", "for_run"])
@pytest.mark.parametrize(
    "guard",
    [
        PrepareTools(without_erase),
        Hooks(prepare_tools=without_erase),
        PrepareTools(lambda ctx, tools: [t for t in tools if (t.toolset_id, t.name) != ("shop", "erase")]),
        Wrapping(lambda toolset: toolset.filtered(lambda ctx, tool: tool.name != "erase")),
    ],
)
async def test_a_hidden_tool_is_neither_shown_nor_run(shop, guard, given_to):
    await shop.run("read()\nerase()", **{given_to: [guard]})
    assert (shop.ran, list(shop.offered)) == (["read"], ["run_code"])
    assert "NameError" in shop.replies[0]
    assert "erase" not in shop.offered["run_code"].description


async def test_a_tool_is_hidden_by_its_owner(shop):
    hide = PrepareTools(
        lambda ctx, tools: [t for t in tools if (t.capability_id, t.name) != ("admin", "erase")]
    )
    await shop.run("read()\nerase()", owner="admin", capabilities=[hide])
    assert (shop.ran, list(shop.offered)) == (["read"], ["run_code"])


class Renaming(WrapperToolset):
    async def get_tools(self, ctx):
        tools = await super().get_tools(ctx)
        return {f"p_{n}": replace(t, tool_def=replace(t.tool_def, name=f"p_{n}")) for n, t in tools.items()}

    async def call_tool(self, name, args, ctx, tool):
        return await super().call_tool(name[2:], args, ctx, tool)


@pytest.mark.parametrize("layer", [lambda toolset: toolset, lambda toolset: toolset.prefixed("p"), Renaming])
@pytest.mark.parametrize(
    ("around", "hidden"),
    [
        (lambda toolset: toolset, "erase"),
        (lambda toolset: toolset.prefixed("a"), "a_erase"),
        (lambda toolset: toolset.renamed({"wipe": "erase"}).prefixed("a"), "a_wipe"),
    ],
)
async def test_guards_see_new_names_and_programs_the_tools_own(around, hidden, layer):
    shop = Shop("toolset")
    hide = PrepareTools(lambda ctx, tools: [tool for tool in tools if tool.name != hidden])
    await shop.run("read()\nerase()", around=around, capabilities=[hide, Wrapping(layer)])
    assert (shop.ran, len(shop.offered)) == (["read"], 1)
    assert "'erase' is not defined" in shop.replies[0]


async def test_a_tool_is_hidden_step_by_step(shop):
    first_step_only = PrepareTools(lambda ctx, tools: without_erase(ctx, tools) if shop.ran else tools)
    await shop.run("erase()", "erase()", capabilities=[first_step_only])
    assert shop.ran == ["erase"]


@pytest.mark.parametrize(
    "changes", [{"kind": "unapproved"}, {"kind": "external"}, {"ui_visibility": "private"}], ids=str
)
async def test_a_marked_tool_stays_a_tool_of_its_own(shop, changes):
    await shop.run("read()\nerase()", capabilities=[changing(**changes)])
    assert (shop.ran, list(shop.offered)) == (["read"], ["run_code", "erase"])
    assert shop.offered["erase"] == replace(shop.offered["erase"], **changes)


async def test_a_tool_that_must_be_searched_for_stays_outside(shop):
    await shop.run("read()\nerase()", capabilities=[ToolSearch(strategy="keywords", tools=["erase"])])
    assert shop.ran == ["read"]
    assert "search_tools" in shop.offered
    assert "search_tools" not in shop.offered["run_code"].description


async def test_a_capability_that_is_not_loaded_stays_outside(shop):
    later = Capability(id="later", description="Erases.", tools=[shop.erase], defer_loading=True)
    await shop.run("read()\nerase()", tools=[shop.read], capabilities=[later])
    assert shop.ran == ["read"]
    assert "load_capability" in shop.offered


@pytest.mark.parametrize(("answer", "ran"), [(None, []), (False, []), (True, ["erase"])])
async def test_a_wrappers_approval_needs_a_handlers_yes(shop, answer, ran):
    def decide(ctx, requests):
        return requests.build_results(approvals={call.tool_call_id: answer for call in requests.approvals})

    asking = Wrapping(lambda toolset: toolset.approval_required(lambda ctx, tool, args: tool.name == "erase"))
    handlers = [] if answer is None else [HandleDeferredToolCalls(decide)]
    await shop.run("erase()", capabilities=[asking, *handlers])
    has_failed = [] if answer is None else [not answer]  # with no handler, the run waits
    assert (shop.ran, ["ToolError" in reply for reply in shop.replies]) == (ran, has_failed)


async def test_a_wrapper_is_started_and_keeps_its_state_for_the_run(shop):
    @dataclass
    class Once(WrapperToolset):
        async def __aenter__(self):
            self.left = 1
            return await super().__aenter__()

        async def call_tool(self, name, *args):
            self.left -= name == "erase"
            if name == "erase" and self.left < 0:
                raise ModelRetry("only once")
            return await super().call_tool(name, *args)

    await shop.run("erase()", "erase()", capabilities=[Wrapping(Once)])
    assert shop.ran == ["erase"]
    assert "only once" in shop.replies[1]


async def test_a_hook_sees_the_metadata_that_a_capability_sets(shop):
    async def before(ctx, *, call, tool_def, args):
        if (tool_def.metadata or {}).get("dangerous"):
            raise ModelRetry("too dangerous")
        return args

    capabilities = [SetToolMetadata(tools=["erase"], dangerous=True), Hooks(before_tool_execute=before)]
    await shop.run("read()\nerase()", capabilities=capabilities)
    assert shop.ran == ["read"]


async def test_a_tools_own_validator_and_timeout(shop):
    def refuse(ctx):
        raise ModelRetry("not today")

    async def wait() -> None:
        await asyncio.Event().wait()

    tools = [Tool(shop.erase, args_validator=refuse), Tool(wait, timeout=0.01)]
    await shop.run("erase()", "wait()", tools=tools)
    assert shop.ran == []
    assert ("not today" in shop.replies[0], "Timed out" in shop.replies[1]) == (True, True)


GATHER = "import asyncio\nlen(await asyncio.gather(*[slow() for _ in range(5)]))"


@pytest.mark.parametrize("limit", [1, 2, ConcurrencyLimit(2, max_queued=1)], ids=str)
@pytest.mark.parametrize("programs", [1, 2])
async def test_max_tool_concurrency(shop, limit, programs):
    await shop.run([GATHER] * programs, awaitable=True, agent={"max_tool_concurrency": limit})
    assert (shop.replies, shop.most_running) == (["5"] * programs, getattr(limit, "max_running", limit))


async def test_a_cancelled_call_keeps_its_slot_while_its_thread_runs(shop):
    code = """
import asyncio, contextlib
for _ in range(5):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(slow(), 0.02)
await slow()
"""
    await shop.run(code, awaitable=True, agent={"max_tool_concurrency": 1})
    assert shop.most_running == 1


@pytest.mark.parametrize(
    "code",
    [
        "while True:\n    try: await read()\n    except ToolError: pass",
        "import asyncio\nawait asyncio.gather(*[read() for _ in range(9)], return_exceptions=True)",
    ],
)
async def test_tool_calls_limit_ends_the_run_within_a_program(shop, code):
    with pytest.raises(UsageLimitExceeded, match="tool_calls_limit of 4"):
        await shop.run(code, awaitable=True, usage_limits=UsageLimits(tool_calls_limit=4))
    assert len(shop.ran) <= 3


async def test_a_cancelled_call_counts_against_tool_calls_limit(shop):
    async def send() -> None:
        shop.ran.append("send")
        await asyncio.Event().wait()

    code = """
import asyncio, contextlib
for _ in range(9):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(send(), 0.05)
"""
    with pytest.raises(UsageLimitExceeded):
        await shop.run(code, tools=[send], awaitable=True, usage_limits=UsageLimits(tool_calls_limit=4))
    assert len(shop.ran) <= 3


@pytest.mark.parametrize(("sequential", "agent"), [(False, {"max_tool_concurrency": 1}), (True, {})])
async def test_a_cancelled_call_keeps_its_slot_after_its_program(shop, sequential, agent):
    code = "import asyncio\ncall = asyncio.ensure_future(slow())\nawait asyncio.sleep(0.02)\ncall.cancel()"
    await shop.run(*[code] * 4, tools=[Tool(shop.slow, sequential=sequential)], awaitable=True, agent=agent)
    assert shop.most_running == 1


async def test_a_program_may_use_all_of_tool_calls_limit(shop):
    result = await shop.run("read(), read(), read()", usage_limits=UsageLimits(tool_calls_limit=4))
    assert (len(shop.ran), result.usage.tool_calls) == (3, 4)
