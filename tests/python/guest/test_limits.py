"""The limits hold against anything, and the next run works."""

import asyncio
import errno
import time

import pytest

import isolet
from support import evaluate

ENDLESS = {
    "a huge power": "7 ** 10 ** 8",
    "a regex": "import re\nre.match(r'(a+)+$', 'a' * 99 + 'b')",
    "a loop that swallows everything": "while True:\n try:\n  while True: pass\n except BaseException: pass",
    "a finally clause": "try: 1 / 0\nfinally:\n while True: pass",
    "__del__": "class A:\n def __del__(self):\n  while True: pass\nA()\n1",
    "a global's __del__": "class A:\n def __del__(self):\n  while True: pass\na = A()",
    "the value's __repr__": "class A:\n def __repr__(self):\n  while True: pass\nA()",
    "the error's __str__": "class A(Exception):\n def __str__(self):\n  while True: pass\nraise A",
    "atexit": "import atexit\natexit.register(sum, iter(int, 1))",
    "a loop in C": "import itertools\nsum(itertools.count())",
    "a query": "import sqlite3\nsqlite3.connect(':memory:').execute("
    "'with recursive n(i) as (select 1 union all select i from n) select count(*) from n')",
    "huge fills and copies": "while True: bytearray(b'x' * (200 << 20))",
    "huge files": "data = bytes(100 << 20)\nwhile True:\n open('a', 'wb').write(data)\n open('a', 'rb').read()",
    "random bytes": "import os\nwhile True: os.urandom(200 << 20)",
    "printing": "while True: print('x' * 10_000_000)",
}
WAITING = {
    "sleep": "import time\ntime.sleep(30)",
    "asyncio's sleep": "import asyncio\nasyncio.run(asyncio.sleep(30))",
    "a lock": "import threading\nthreading.Event().wait(30)",
    "an async tool": "await never()",
}
LIMIT, GRACE = 0.15, 0.02


async def never():
    await asyncio.Event().wait()


@pytest.mark.parametrize("kind", ["cpu", "wall"])
@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_program_ends(name, kind):
    """The measure is this thread's CPU time, to which a busy machine adds nothing."""
    used = []
    while len(used) < 5 and min(used, default=30) > LIMIT + GRACE:
        result = isolet.run(ENDLESS[name], limits=isolet.Limits(**{kind: LIMIT}))
        assert result.error
        assert result.error.kind == kind
        used.append(result.stats.cpu)
    assert min(used) <= LIMIT + GRACE
    assert evaluate("1 + 1") == 2


@pytest.mark.parametrize("name", WAITING)
def test_a_wait_ends_at_the_wall_limit(name):
    start = time.monotonic()
    result = isolet.run("print('before')\n" + WAITING[name], tools=[never], limits=isolet.Limits(wall=LIMIT))
    assert LIMIT <= time.monotonic() - start < 15
    assert (result.error.kind, result.stdout) == ("wall", "before\n")
    assert evaluate("1 + 1") == 2


def test_sleep_uses_no_cpu():
    assert evaluate("import time\ntime.sleep(0.3)\n1", limits=isolet.Limits(cpu=0.2)) == 1


BOMBS = [
    "bytearray(1 << 30)",
    "'x' * 10**9",
    "rows = []\nwhile True: rows.append([len(rows)])",
    "table = {}\nwhile True: table[len(table)] = str(len(table))",
    "chain = None\nwhile True: chain = (chain, 1.5)",
    "import sys\nsys.setrecursionlimit(10**9)\ndef f(): f()\nf()",
    "text = 'x'\nwhile True: text += text",
    "import zlib\nzlib.decompress(zlib.compress(bytes(40 << 20)), bufsize=1 << 30)",
    "import sqlite3\nsqlite3.connect(':memory:').execute('select randomblob(900000000)')",
    "import asyncio\nrows = []\nasync def fill():\n while True: rows.append([len(rows)])\nawait asyncio.gather(fill())",
]
SMALL = isolet.Limits(memory=80 << 20)


@pytest.mark.parametrize("source", BOMBS)
def test_uncaught_lack_of_memory(source):
    result = isolet.run(source, limits=SMALL)
    assert (result.error.kind, result.error.type) == ("memory", "MemoryError"), str(result.error)
    assert 'File "<program>", line' in result.error.traceback
    assert result.stats.memory <= SMALL.memory


def test_memory_grows_by_huge_pages_but_all_of_the_limit_can_be_used():
    fill = "blocks = []\ntry:\n for _ in range({}): blocks.append(b'x' * 40_000)\nexcept MemoryError: del blocks[-9:]"
    sizes = {isolet.run(fill.format(count)).stats.memory for count in range(400, 500, 10)}
    assert (len(sizes) > 1, {size % (2 << 20) for size in sizes}) == (True, {0})
    odd = isolet.Limits(memory=(61 << 20) + (5 << 16))
    full = isolet.run(fill.format(10_000), limits=odd)
    assert (full.error, odd.memory - full.stats.memory in (0, 1 << 16)) == (None, True)


def test_a_memory_error_can_be_caught():
    source = """
        rows = []
        try:
            while True: rows.append([len(rows)])
        except MemoryError:
            rows.clear()
        len(bytearray(1 << 20))
    """
    assert evaluate(source, limits=SMALL) == 1 << 20


def test_output_is_cut_between_characters():
    result = isolet.run(
        "import sys\nprint('ab', file=sys.stderr)\nprint('é' * 99)\n7", limits=isolet.Limits(output=8)
    )
    assert (result.value, result.stderr, result.stdout, result.truncated) == (7, "ab\n", "éé", True)


@pytest.mark.parametrize("source", ["echo('x' * 2000)", "echo('x', 2000)", "echo([b'x' * 100] * 100)"])
def test_a_message_past_the_limit(source):
    tools = {"echo": lambda text, times=0: text * times}
    result = isolet.run(source, tools=tools, limits=isolet.Limits(message=1000))
    assert result.error.kind == "exception"
    assert "message limit" in result.error.message


@pytest.mark.parametrize(
    "action",
    [
        "open('a', 'wb').write(bytes(2 << 20))",
        "file = open('/tmp/a', 'wb', 0); file.seek(1 << 40); file.write(b'x')",
        "open('a', 'wb').truncate(1 << 40)",
        "[open(str(i), 'w').close() for i in range(10**6)]",
        "[os.mkdir(str(i)) for i in range(10**6)]",
    ],
)
def test_files_past_the_limit(action):
    source = (
        f"import errno, os\ntry: {action}\nexcept OSError as error: result = errno.errorcode[error.errno]"
    )
    assert evaluate(source, limits=isolet.Limits(files=1 << 20)) == errno.errorcode[errno.ENOSPC]


def test_calls_past_the_limit():
    source = "result = 0\ntry:\n while True: result += one()\nexcept ToolError as error: print(error)"
    result = isolet.run(source, tools={"one": lambda: 1}, limits=isolet.Limits(calls=5))
    assert result.value == 5
    assert "limit" in result.stdout


def test_an_overflow_that_cpython_does_not_check_is_a_crash_of_the_run_alone():
    result = isolet.run("value = ()\nfor _ in range(10**6): value = (value,)\nhash(value)")
    assert result.error.kind == "crash"
    assert evaluate("1 + 1") == 2
