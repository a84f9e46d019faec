"""Nothing of one run reaches the next, however it wrote and however it ended."""

import os
import random

import pytest

import isolet
from support import in_fork, value_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# Each leaves the text in `secret` somewhere.
SCRIBBLES = [
    "import json, sys; json.dumps = json.secret = secret; sys.modules['secret'] = sys; sys.path.append(secret)",
    "import builtins, os; builtins.secret = secret; os.environ['SECRET'] = secret; os.chdir('/tmp')",
    "import decimal, random; decimal.getcontext().prec = 3; random.seed(secret)",
    "import wave, sched, colorsys",
    "heap = [secret + str(i) for i in range(size * 50)]",
    "def down(n): return n and sum(map(down, [n - 1]))\ndown(size % 300)",
    "for path in 'secret', '/tmp/secret': open(path, 'w').write(secret * size)",
    "grown = secret.encode() * (size * 4000)",
    "scattered = bytearray(size * 16384); scattered[::8192] = b'x' * (size * 2)",
    "import asyncio; task = asyncio.ensure_future(echo_later(secret)); await asyncio.sleep(0)",
    "print(echo(secret * size))",
]

# A source, its limits, and the outcome.
ENDINGS = [
    ("secret", {}, "ok"),
    ("raise ValueError(secret)", {}, "exception"),
    ("import sys; sys.exit(3)", {}, "exception"),
    ("finish(secret)", {}, "ok"),
    ("pause(secret)", {}, "paused"),
    ("while True: pass", {"cpu": 0.03}, "cpu"),
    ("import time; time.sleep(30)", {"wall": 0.03}, "wall"),
    ("bomb = []\nwhile True: bomb.append(secret * 100_000)", {"memory": 160 << 20}, "memory"),
    ("while True: echo(1)", {"calls": 20}, "exception"),
    ("with open('bomb', 'w') as f:\n    while True: f.write(secret * 999)", {"files": 1 << 20}, "exception"),
    ("print(secret * 999)", {"output": 100}, "ok"),
    ("secret * 99_999", {"message": 1 << 20}, "ok"),
    ("echo(secret * 99_999)", {"message": 1 << 20}, "exception"),
    ("import os; os.abort()", {}, "crash"),
    ("cancel()\nwhile True: pass", {}, "cancelled"),
]

PROBE = """
import builtins, decimal, json, os, sys
(sorted(globals()), sorted(sys.modules), sys.path, dir(builtins), dir(json), dict(os.environ), os.getcwd(),
 os.listdir('/workspace'), os.listdir('/tmp'), decimal.getcontext().prec, id(object()), id(bytes(100_000)))
"""


async def echo_later(value):
    return value


def scribble(engine, rng, ending):
    last, limits, expected = ending
    source = "\n".join([*rng.sample(SCRIBBLES, rng.randint(2, 5)), last])
    cancel = isolet.Cancel()
    tools = {"echo": str, "echo_later": echo_later, "cancel": cancel.cancel, "pause": None}
    tools["finish"] = isolet.Tool(str, final=True)
    inputs = {"secret": rng.randbytes(8).hex(), "size": rng.choice([1, 100, 2500])}
    with engine.session() as session:
        runner = rng.choice([engine, engine, session])
        result = runner.run(source, inputs=inputs, tools=tools, limits=isolet.Limits(**limits), cancel=cancel)
    outcome = result.error.kind if result.error else "ok" if result.ok else "paused"
    assert outcome == expected, (source, result.error)


def check_isolation(engine, seed, rounds):
    rng = random.Random(seed)
    fresh = value_of(engine.run(PROBE, seed=0))
    for ending in rng.sample(ENDINGS * rounds, len(ENDINGS) * rounds):
        scribble(engine, rng, ending)
        assert value_of(engine.run(PROBE, seed=0)) == fresh


def test_every_restored_isolate_is_the_image(verified_engine):
    rounds = {"reset": 4, "cow": 2}.get(verified_engine.info.restore, 1)
    check_isolation(verified_engine, 1, rounds)


@pytest.mark.parametrize("restore", ["reset", "cow"])
def test_so_it_is_in_a_forked_host(restore):
    engine = isolet.Engine(restore=restore, verify=True)
    scribble(engine, random.Random(2), ENDINGS[0])
    in_fork(lambda: check_isolation(engine, 3, 1))
    scribble(engine, random.Random(4), ENDINGS[0])


@pytest.mark.parametrize("pages", [100, 300, 900, 3000])
def test_writes_scattered_over_separate_pages(pages):
    # Unlike a bytearray, a writer leaves its buffer untouched until it is used.
    source = """
import io
writers = [io.BufferedWriter(io.BytesIO(), 8192) for _ in range(pages)]
sum(writer.write(b"x") for writer in writers)
"""
    engine = isolet.Engine(verify=True)
    for _ in range(3):
        assert value_of(engine.run(source, inputs={"pages": pages})) == pages


def test_runs_draw_different_random_values(verified_engine):
    source = """
import os, random, secrets, tempfile, uuid
random.random(), random.Random().random(), os.urandom(8), secrets.token_hex(), uuid.uuid4(), tempfile.mktemp()
"""
    first, second = (value_of(verified_engine.run(source)) for _ in range(2))
    assert all(a != b for a, b in zip(first, second, strict=True))


def test_nothing_of_the_host_is_visible(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    source = "import os\n'HOST_SECRET' in os.environ, [os.path.exists(path) for path in paths]"
    inputs = {"paths": [__file__, "/etc/passwd", "/proc/self", "../../etc/passwd"]}
    assert value_of(isolet.run(source, inputs=inputs)) == (False, [False] * 4)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_a_child_that_becomes_another_user_says_how_it_restores():
    def check():
        os.setuid(65534)  # its /proc/self/pagemap is root's from now on
        assert [engine.run("1").stats.restore for _ in range(3)] == ["cow"] * 3
        assert engine.info.restore == "cow"

    with isolet.Engine(verify=True, isolation="thread") as engine:
        before = engine.run("1").stats.restore, engine.info.restore
        in_fork(check)
        assert (engine.run("1").stats.restore, engine.info.restore) == before
