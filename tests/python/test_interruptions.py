"""Random programs do the same whether or not they are saved and loaded at every call."""

import collections
import random
import zlib

import pytest

import isolet
from isolet import Tool, _driver, _job, _native

PRELUDE = """
import asyncio, datetime, os, random, tempfile, time, uuid
x, seen = 1, []
log = open("log", "a")
def numbers():
    while True:
        yield ask("generator", x)
stream = numbers()
async def worker(number):
    first = await fetch(number, x)
    seen.append((number, await fetch(first, random.random())))
    return first
"""

STATEMENTS = [
    "x = ask(x, k={k})",
    "x += next(stream)",
    "seen.append(sorted(range({k}), key=ask))",
    "try:\n    x = ask('fail', x)\nexcept ToolError as error:\n    print(error)",
    "print(x, ask(time.time(), time.monotonic(), datetime.datetime.now()))",
    "time.sleep(0.000{k})\nseen.append(time.monotonic_ns())",
    "x += ask(random.random(), os.urandom({k}), uuid.uuid4())",
    "seen.append(ask(tempfile.mktemp()))",
    "seen.append(ask(list({{'a', 'b', str(x), '{k}'}})))",
    "print(x, file=log)",
    "with open(f'file{{x % 3}}', 'a') as file:\n    file.write(str(ask({k})))",
    "seen.append([(name, os.stat(name).st_mtime) for name in os.listdir()])",
    "if os.path.exists('given'):\n    os.remove('given')",
    "x += sum(await asyncio.gather(*map(worker, range({k}))))",
    "x += await asyncio.create_task(worker({k}))",
    "seen.append(len(bytes({k} << 22)))",
    "x += sum(range({k}0_000))",
    "x //= x % 7",
]


def random_block(rng, depth):
    lines = []
    for _ in range(rng.randint(2, 4)):
        if depth and rng.random() < 0.3:
            lines.append(rng.choice(["for _ in range(2):", "if x % 2:"]))
            lines += ["    " + line for line in random_block(rng, depth - 1)]
        else:
            lines += rng.choice(STATEMENTS).format(k=rng.randint(1, 4)).split("\n")
    return lines


def random_turn(rng):
    return "\n".join([*random_block(rng, 2), "log.flush()", "x, seen"])


def answer(args, kwargs):
    number = zlib.crc32(repr((args, kwargs)).encode())
    return ValueError(f"refused {number}") if args[0] == "fail" else number


def declare(function):
    return [Tool(function, name="ask"), Tool(function, name="fetch", awaitable=True)]


def respond(*args, **kwargs):
    if isinstance(outcome := answer(args, kwargs), Exception):
        raise outcome
    return outcome


def clock():
    return 1_800_000_000.0


def summary(results, calls):
    """What the parts of one run or turn add up to."""
    files = {}
    for result in results:
        files |= dict.fromkeys(result.deleted) | result.files
    listed = [(call.name, call.args, call.kwargs) for call in calls]
    return results[-1].value, results[-1].error, "".join(result.stdout for result in results), files, listed


def finish(result, resume):
    results, calls = [result], []
    while result.pending:
        calls += result.pending
        result = resume(result, {call.id: answer(call.args, call.kwargs) for call in result.pending})
        results.append(result)
    return summary(results, calls)


def test_single_runs():
    def resume(paused, answers):
        return isolet.resume(paused.dump(), answers, tools=declare(None), clock=clock)

    rng, totals = random.Random(1), collections.Counter()
    for seed in range(60):
        source = PRELUDE + random_turn(rng)
        options = {"seed": seed, "clock": clock, "files": {"given": b"1"}}
        whole = isolet.run(source, tools=declare(respond), **options)
        parts = finish(isolet.run(source, tools=declare(None), **options), resume)
        assert parts == summary([whole], whole.calls), source
        totals.update(ok=whole.ok, calls=len(whole.calls))
    assert totals["ok"] > 40
    assert totals["calls"] > 200


@pytest.mark.parametrize("portable", [True, False])
def test_sessions(portable):
    def resume(_, answers):
        nonlocal broken
        broken = isolet.Session.load(broken.dump(portable=portable), tools=declare(None))
        return broken.resume(answers, clock=clock)

    rng, calls = random.Random(2), 0
    for _ in range(10):
        steady, broken = isolet.Session(tools=declare(respond)), isolet.Session(tools=declare(None))
        for seed, source in enumerate([PRELUDE, *(random_turn(rng) for _ in range(4))]):
            whole = steady.run(source, seed=seed, clock=clock)
            assert finish(broken.run(source, seed=seed, clock=clock), resume) == summary(
                [whole], whole.calls
            ), source
            calls += len(whole.calls)
    assert calls > 100


@pytest.mark.timeout(20)
def test_a_wait_that_is_over_as_it_begins_ends(engine):
    """A busy machine can put off any thread for longer than its wait."""
    driver = _driver.BlockingDriver(_job.start(engine._open(), "1", {}), ())
    for _ in range(20_000):
        driver.wake()
        driver._on_event(_native.EVENT_WAIT, 1e-9)
        driver._on_event(_native.EVENT_WAIT, 1e-9)
    assert isolet.Result(*driver.finish(None)).value == 1
