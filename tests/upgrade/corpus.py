"""Sessions and paused runs for a release to save, and how to see all that is in one.

Both the release and this tree import this module, so it may use only what the release's SDK has.
"""

import asyncio
import re
from dataclasses import dataclass, field

import isolet

# The globals and the files, as text.
STATE = """
def _state():
    import os
    plain = (int, float, bool, str, bytes, list, tuple, dict, type(None))
    shown = {
        name: repr(value) if type(value) in plain else "callable" if callable(value) else type(value).__name__
        for name, value in globals().items()
        if not name.startswith("_") and name != "inputs"
    }
    for folder, _, names in os.walk("."):
        shown[folder] = "folder"
        for name in names:
            with open(f"{folder}/{name}", "rb") as file:
                shown[file.name] = file.read().decode("latin-1")
    return shown
_state()
"""


@dataclass(frozen=True)
class Turn:
    """`ends` is the type or kind of the error that the release must give, if it is to fail."""

    source: str
    ends: str | None = None
    options: dict = field(default_factory=dict)


def turn(source, ends=None, **options):
    return Turn(source, ends, options)


class Case:
    """The turns of a session, of which the last may pause. A `single` run has one, which must pause.

    check        an expression for what STATE cannot show
    unsteady     the turns that a warning may name, since addresses decide their output or order of calls
    wanting      the turn that failed for want of something, which the image `met_by` has
    needs        a word that the name of an image must have, for the case to run under it
    """

    def __init__(
        self,
        *turns,
        check="None",
        single=False,
        portable=True,
        unsteady=(),
        wanting=None,
        met_by="richer",
        needs=None,
    ):
        self.turns = [each if isinstance(each, Turn) else Turn(each) for each in turns]
        self.check, self.single, self.portable, self.needs = check, single, portable, needs
        self.unsteady, self.wanting, self.met_by = set(unsteady), wanting, met_by

    def runs_under(self, image):
        return self.needs is None or self.needs in image


def make_tools(calls):
    """Tools that note each call in `calls`. `ask`, `confirm` and `read` pause."""

    def price(item):
        calls.append(("price", item))
        if item == "gold":
            raise LookupError("not for sale")
        return len(str(item)) * 1.5

    def stock(key):
        calls.append(("stock", key))
        return {"key": key, "units": key * 7}

    async def fetch(key):
        calls.append(("fetch", key))
        await asyncio.sleep(key * 7 % 5 * 0.01)
        return key * key

    return [
        price,
        fetch,
        isolet.Tool(stock, early=True),
        isolet.Tool(name="ask"),
        isolet.Tool(name="confirm", awaitable=True),
        isolet.Tool(name="read", early=True),
    ]


def answers_to(pending):
    """`pending` has the id and the arguments of each call."""
    return {id: RuntimeError("no") if args == ("refuse",) else f"yes to {args[0]}" for id, args in pending}


def pending_of(result):
    return [(call.id, tuple(call.args)) for call in result.pending]


def without_addresses(text):
    return re.sub(r" at 0x[0-9a-f]+", " at 0x", text)


def finish(resume, pending):
    """Answers a paused turn to its end, and gives its output and value."""
    stdout = ""
    while pending:
        result = resume(answers_to(pending))
        stdout, pending = stdout + result.stdout, pending_of(result)
    assert result.ok, result.error
    return {"the output": stdout, "the value": repr(result.value)}


def observe_run(engine, data, pending, tools):
    def resume(answers):
        nonlocal data
        result = engine.resume(data, answers, tools=tools)
        data = result.dump() if result.pending else None
        return result

    return finish(resume, pending)


def observe_session(session, case, pending):
    seen = finish(session.resume, pending) if pending else {}
    checked, state = session.run(f"repr(({case.check}))", seed=1), session.run(STATE)
    assert checked.ok, checked.error
    assert state.ok, state.error
    return seen | state.value | {"the check": checked.value}


THING = "class Thing:\n    def __init__(self, n):\n        self.n = n\n"
HEAVY = "total = sum(range(4_000_000))"
SHOP = "import sqlite3\ndb = sqlite3.connect('shop.db')\ndb.execute('create table t (x)')\nNone"
ROWS = "db.execute('select * from t').fetchall()"
RACE = "import asyncio\nfirst = [await each for each in asyncio.as_completed([fetch(n) for n in range(6)])]"
DRAWS = "import os, random, secrets, uuid\ndrawn = uuid.uuid4().hex, secrets.token_hex(4), random.random()\n"
NUMPY = "import numpy as np, pandas as pd\n"

CASES = {
    # ---- Ordinary state ----
    "empty": Case(),
    "numbers": Case("a, b, c = 2**200, 0.1 + 0.2, 3 + 4j", "a += 1\nprint(a, b, c)", check="c"),
    "containers": Case("d = {'b': [1, (2,)], 'a': {'x', 'y', 'z'}}\nd['self'] = d\nprint(d)", "del d['b']"),
    "text": Case(
        "s = 'é日本😀\\0' * 3\nprint(s)\ns.encode()", "import sys\nprint(s.upper(), file=sys.stderr)"
    ),
    "classes": Case(
        "from dataclasses import dataclass\n@dataclass\nclass Point:\n    x: int\n    y: int = 0",
        "import enum\nColour = enum.Enum('Colour', 'red green')\npoints = [Point(1), Point(2, 3)]\npoints",
        check="points[1].y, list(Colour)",
    ),
    "generators": Case(
        "squares = (n * n for n in range(9))\ndef adder(n):\n    return lambda m: m + n",
        "add = adder(next(squares) + next(squares))",
        check="add(1), list(squares)",
    ),
    "library": Case(
        "import collections, decimal, fractions, hashlib, json, re, statistics, zlib",
        "words = collections.Counter(re.findall(r'\\w+', 'a b a'))\nprint(json.dumps(words))",
        "sums = [decimal.Decimal(1) / 7, fractions.Fraction(1, 3), statistics.stdev([1, 2, 4])]\nsums",
        "digest = hashlib.sha256(zlib.compress(b'x' * 99)).hexdigest()",
        check="words",
    ),
    "inputs": Case(
        turn("total = sum(xs)", inputs={"xs": [1, 2], "blob": b"\0\xff"}),
        turn("xs = xs + [total]\nxs", inputs={"xs": [5]}),
    ),
    "arguments": Case(turn("import sys\nargs = list(sys.argv)", argv=["job.py", "-v"])),
    "many turns": Case("n = 0", *["n += 1\nprint(n)"] * 300),
    "threads": Case(
        "from concurrent.futures import ThreadPoolExecutor\nout = list(ThreadPoolExecutor().map(abs, [-1, -2]))"
    ),
    # ---- Addresses ----
    "printed object": Case(
        THING + "thing = Thing(1)", "print(thing)", "thing.n += 1", check="thing.n", unsteady=[2]
    ),
    "printed function": Case(
        "def f(): pass\nprint(f, (n for n in ()), map(f, ()))", "after = 1", unsteady=[1]
    ),
    "object as the value": Case(THING + "Thing(1)", "after = 2", unsteady=[1]),
    "kept repr": Case(THING + "shown = repr(Thing(1))\nopen('shown', 'w').write(shown)\nNone"),
    "printed id": Case("xs = []\nprint(id(xs))", "xs.append(price('tea'))", unsteady=[1]),
    "printed set of objects": Case(
        THING + "things = {Thing(n) for n in range(20)}",
        "print([thing.n for thing in things])",
        check="sorted(thing.n for thing in things)",
        unsteady=[2],
    ),
    "object in an error": Case(THING + "before = 1", turn("raise ValueError(Thing(1))", "ValueError")),
    # ---- Randomness and time ----
    "random": Case("import random\nrolls = [random.random()]", "rolls += random.sample(range(99), 5)\nrolls"),
    "random with a seed": Case(
        "import random\nrandom.seed(7)", "first = random.random()", check="random.random()"
    ),
    "seeded turns": Case(turn(DRAWS + "drawn", seed=1), turn("again = uuid.uuid4().hex", seed=2)),
    "uuid": Case("import uuid\nkey = str(uuid.uuid4())", "keys = [key, str(uuid.uuid4())]\nprint(keys)"),
    "secrets": Case("import os, secrets\ntoken = secrets.token_urlsafe()\ntoken", "noise = os.urandom(100)"),
    "random in SQLite": Case(
        SHOP + "\ndb.execute('insert into t values (random())')\nNone",
        f"db.execute('insert into t values (randomblob(9))')\ndb.commit()\n{ROWS}",
        check=ROWS,
    ),
    "random in a call": Case(DRAWS + "cost = price(drawn[0])", "cost += price(secrets.token_hex())"),
    "temporary files": Case("import tempfile\nfolder = tempfile.mkdtemp(dir='.')\nprint(folder)"),
    "time": Case(
        "import datetime, time\nstarted = time.time(), time.monotonic(), time.process_time()",
        "time.sleep(0.01)\nnow = str(datetime.datetime.now())\nprint(now, time.monotonic() - started[1])",
    ),
    "own clock": Case(turn("import time\nnow = time.time()", clock=lambda: 1e9)),
    "busy clock": Case("import time\nfor n in range(20_000): last = time.perf_counter()"),
    # ---- Tools ----
    "calls": Case("costs = [price(item) for item in ('tea', 'cake')]", "costs.append(tool('price', item=3))"),
    "failed call": Case(
        "try: price('gold')\nexcept ToolError as error: why = str(error)", turn("price('gold')", "ToolError")
    ),
    "early reads": Case("units = [stock(n)['units'] for n in range(12)]", "units += [stock(units[1])]"),
    "gather": Case("import asyncio\nsquares = await asyncio.gather(*map(fetch, range(6)))\nsquares"),
    "as_completed": Case(RACE, "print(first)", unsteady=[1]),
    "as_completed twice": Case(
        RACE + "\nearlier = first", HEAVY, RACE + "\nprint(sorted(first))", unsteady=[1, 3]
    ),
    "timeout": Case(
        "import asyncio\ntry: await asyncio.wait_for(fetch(2), 0.005)\nexcept TimeoutError: late = True",
        "after = await fetch(3)",
    ),
    "replaced tool": Case(turn("rate = rate()", tools={"rate": lambda: 5}), "doubled = 2 * rate"),
    # After a checkpoint, the release put a tool back in place of the variable. What followed from that stays.
    "tool that came back": Case("price = price('tea')", HEAVY, "cost = price('cake')"),
    "changed tools": Case(
        "a = price('tea')", turn("b = other()", tools={"other": lambda: 5}), "c = price(b)"
    ),
    # ---- Files ----
    "files": Case(
        turn(
            "import os\nos.makedirs('a/b')\nos.rename('given', 'a/b/moved')",
            files={"given": b"\0\1", "old": "x"},
        ),
        "os.remove('old')\nopen('a/new', 'w').write('é' * 999)",
    ),
    "open file": Case("log = open('log', 'w')\nlog.write('one')", "log.write('two')", check="log.tell()"),
    "open transaction": Case(
        SHOP, "db.execute('insert into t values (1)')\nNone", check=f"db.commit(), {ROWS}"
    ),
    "full disk": Case(
        turn(
            "try:\n    with open('f', 'wb') as f: f.write(bytes(5000))\nexcept OSError: full = True",
            limits=isolet.Limits(files=2000),
        ),
    ),
    # ---- Failures ----
    "exceptions": Case(
        turn("a = 1\n1 / 0\nb = 2", "ZeroDivisionError"), turn("def (", "SyntaxError"), "c = 3"
    ),
    "exit": Case(turn("import sys\na = 1\nsys.exit(3)", "SystemExit"), "b = 2"),
    "rollback": Case(
        "a = [1]", turn("a.clear()\nwhile True: pass", "cpu", limits=isolet.Limits(cpu=0.05)), "a += [2]"
    ),
    "cut output": Case(turn("print('x' * 500)\na = 1", limits=isolet.Limits(output=100))),
    "out of calls": Case(
        turn("got = []\nwhile True: got.append(price(1))", "ToolError", limits=isolet.Limits(calls=3))
    ),
    "missing module": Case(
        "a = 1",
        turn("b = 2\nimport doubling\nc = doubling.double(b)", "ModuleNotFoundError"),
        "d = price(b)",
        wanting=2,
    ),
    "missing builtin": Case(turn("a = 1\nshout('hello')\nb = 2", "NameError"), DRAWS, wanting=1),
    "missing module before a call": Case(
        turn("a = price('tea')\nimport doubling\nb = price('cake')", "ModuleNotFoundError"),
        "c = price('bun')",
        wanting=1,
    ),
    "missing module before a sleep": Case(
        turn("import time\nimport doubling\ntime.sleep(5)\nb = 1", "ModuleNotFoundError"),
        "c = time.time()",
        wanting=1,
    ),
    "missing module before a pause": Case(
        turn("import doubling\nb = ask('never')", "ModuleNotFoundError"), "c = ask('go on')", wanting=1
    ),
    "missing NumPy": Case(
        turn("a = 1\nimport numpy\nb = int(numpy.arange(4).sum())", "ModuleNotFoundError"),
        DRAWS,
        wanting=1,
        met_by="science",
        needs="default",
    ),
    # ---- What the release lacked, and later ones have ----
    "fell back from what was missing": Case(
        "try:\n    import requests\nexcept ImportError:\n    a = price('tea')",
        "import os, time\nb = [hasattr(os, 'getuid'), hasattr(time, 'tzset'), os.path.expanduser('~')]",
        "from os import *\ndel open\nfor name in [each for each in os.__all__ if each != 'open']: globals().pop(name)",
        *(
            f"try:\n    import {name}\nexcept ImportError:\n    c = price('bun')"
            for name in ("resource", "pwd")
        ),
    ),
    "failed for what was missing": Case(
        turn("a = 1\nimport httpx\nb = price('tea')", "ModuleNotFoundError"),
        turn("import os\nc = os.pipe()", "AttributeError"),
        turn("d = input()", "EOFError"),
        turn("import urllib.request\nurllib.request.urlopen('https://example.invalid/')", "URLError"),
    ),
    "any locale": Case(
        "import locale\nlocale.setlocale(locale.LC_ALL, 'ja_JP.UTF-8')\na = price('tea')",
        "locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8')\nb = price(locale.atof('1.250'))",
    ),
    # ---- Checkpoints ----
    "checkpoint": Case(DRAWS + "open('f', 'w').write('kept')", HEAVY, "cost = price(drawn[0])"),
    "checkpoints": Case(
        SHOP, HEAVY, DRAWS, HEAVY, "db.execute('insert into t values (random())')\nNone", check=ROWS
    ),
    "large heap": Case(
        "heap = bytearray(range(256)) * 100_000", HEAVY, "heap[5] = 0", check="sum(heap[:999])"
    ),
    "not portable": Case(THING + DRAWS, HEAVY, "things = [Thing(1)]", check="things[0].n", portable=False),
    "not portable and paused": Case(DRAWS, HEAVY, "said = ask(drawn[0])", portable=False),
    "past its journal": Case(
        turn("size = len(text)", inputs={"text": "x" * 50_000}, limits=isolet.Limits(journal=10_000)),
        "size += 1",
        portable=False,
    ),
    # ---- Pauses ----
    "paused turn": Case("a = 1", DRAWS + "print('before')\nsaid = ask(drawn[0])\nprint(said)\nsaid"),
    "paused after a checkpoint": Case(DRAWS, HEAVY, "said = [ask(total), price('tea'), ask(drawn[1])]"),
    "paused after addresses": Case(THING + "print(Thing(1))", "said = ask(1)", unsteady=[1]),
    "paused run": Case("cost = price('tea')\nprint('before')\nprint(ask(cost))\ncost", single=True),
    "paused run that drew": Case(
        DRAWS + "ask(drawn[0]), drawn, uuid.uuid4().hex, random.random()", single=True
    ),
    "paused run that printed an address": Case(THING + "print(Thing(1))\nask(1)", single=True, unsteady=[1]),
    "paused run with files": Case(
        turn(
            "f = open('given')\nhead = f.read(2)\nask(head), f.read(), n",
            files={"given": "abcd"},
            inputs={"n": 4},
        ),
        single=True,
    ),
    "paused gather": Case(
        "import asyncio\ngot = await asyncio.gather(confirm(1), fetch(2), confirm('refuse'), return_exceptions=True)\n"
        "list(map(str, got))",
        single=True,
    ),
    "paused as_completed": Case(
        "import asyncio\nsorted([await each for each in asyncio.as_completed([confirm(n) for n in range(5)])])",
        single=True,
        unsteady=[1],
    ),
    "paused after as_completed": Case(RACE + "\nask(first), first", single=True, unsteady=[1]),
    "paused early reads": Case("[read(n) for n in range(8)]", single=True),
    # ---- An image of one's own, under which even addresses must last ----
    "own package": Case(
        "import tripling\nxs = [tripling.triple(RATE)]\nwhere = id(xs), id(object())",
        HEAVY,
        "ys = [id([])]",
        check="id(xs), id(ys)",
        needs="custom",
    ),
    "own package, not portable": Case(
        THING + "things = {Thing(n) for n in range(20)}",
        HEAVY,
        "order = [thing.n for thing in things]\nask(order)",
        check="[(id(thing), thing.n) for thing in things]",
        portable=False,
        needs="custom",
    ),
    # ---- NumPy and pandas ----
    "arrays": Case(
        NUMPY + "grid = np.arange(12.0).reshape(3, 4)", "print(grid @ grid.T)", check="grid", needs="science"
    ),
    "numpy.random": Case(
        NUMPY + DRAWS + "first = np.random.rand(3).tolist()",
        "rng = np.random.default_rng()\nsecond = rng.integers(99, size=4).tolist()\nprint(first, second)",
        check="np.random.rand(), rng.random()",
        needs="science",
    ),
    "frames": Case(
        turn(
            NUMPY + "sales = pd.read_csv('sales.csv')", files={"sales.csv": "item,n\ntea,1\ncake,2\ntea,3\n"}
        ),
        "sales['cost'] = sales['item'].map(price)\nprint(sales.sample(2))\nsales.to_csv('out.csv')",
        "sales.groupby('item')",
        check="sales.groupby('item').sum()",
        unsteady=[3],
        needs="science",
    ),
    "paused run with NumPy": Case(
        NUMPY + "xs = np.random.randn(3)\nask(float(xs[0])), xs.tolist(), np.random.rand()",
        single=True,
        needs="science",
    ),
}
