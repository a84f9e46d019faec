"""Whatever happens to a session between and during its turns, it ends as a plain session does.

A plain session runs random turns whole, with every tool answered at once. A disturbed one runs the same turns
with the same seeds, but is forked, saved, rolled back and so on, both between turns and while one is paused.
None of that may show in what a turn reports, or in the state that it leaves. A mounted file and a server's
reply are new at each turn, so a replay that asked the host again would go otherwise.
"""

import asyncio
import http.server
import json
import random
import re
import threading
from dataclasses import dataclass, field

import pytest

import isolet
from service.client import Server, post_over

pytestmark = pytest.mark.filterwarnings("error")

PRELUDE = """
import asyncio, itertools, os, random, secrets, sqlite3, sys, time, urllib.request, uuid
class Thing:
    def __init__(self, n):
        self.n = n
def countdown(start):
    for step in itertools.count():
        yield start - step, random.random()
async def lookups(keys):
    return sorted([await each for each in asyncio.as_completed([fetch(key) for key in keys])])
ticks, things, seen, n, _stamps = countdown(100), [], [], 0, []
log = open("log", "w")
db = sqlite3.connect("shop.db")
db.execute("create table items (key, noise)")
None
"""

# In each, K stands for a small random number.
STATEMENTS = (
    # Tools, and variables that take their names.
    "seen.append(price(K))",
    "seen.append([price(key) for key in range(K)])",
    "seen.append(ask(K) + ask(n))",
    "rate = rate(K) if callable(rate) else rate + 1",
    "seen.append(rate(K) if callable(rate) else rate)",
    "seen.append(tool('rate', K))",
    "def spare(key, before=spare): return 1 + before(key)",
    "seen.append(spare(K))",
    "seen.append(extra(K) if 'extra' in globals() else None)",
    "try: ask(-1)\nexcept ToolError as error: seen.append(str(error))",
    "seen.append(await lookups(range(K)))",
    "seen.append(await asyncio.gather(fetch(K), fetch(n)))",
    # Inputs.
    "n = n * 2 % 1000 + K",
    "seen.append(dict(inputs))\ninputs['n'] = K",
    # Objects, whose addresses differ from one image to another.
    "things.append(Thing(K))\nprint(things[-1], countdown, ticks)",
    "shown = repr(Thing(K))\nprint(shown, file=sys.stderr)",
    "seen.append(price(len(things)))\nprint(object(), file=log, flush=True)",
    # Randomness.
    "seen.append((random.random(), next(ticks)))",
    "random.seed(K)",
    "key = str(uuid.uuid4())\nprint(key)",
    "seen.append((secrets.token_hex(K), os.urandom(K)))",
    "db.execute('insert into items values (?, random())', [price(K)])",
    "db.execute('insert into items values (K, randomblob(K))')\ndb.commit()",
    # Time. No two sessions read the same from the monotonic clock, so `_stamps` is checked by itself.
    "_stamps.append(time.monotonic_ns())\nprint('stamp', _stamps[-1])",
    "time.sleep(0.001)",
    # Files.
    "print(n, 'é' * K, file=log)",
    "with open('noteK', 'a') as note: print(random.random(), file=note)",
    "os.makedirs('dirK', exist_ok=True)\nif os.path.exists('given'): os.rename('given', 'dirK/moved')",
    "if os.path.exists('noteK'): os.remove('noteK')",
    # Stdin, the environment, a mount and the network.
    "seen.append((sys.stdin.readline(), ask(K), input()))",
    "seen.append(sys.stdin.read())",
    "seen.append((os.environ.get('GIVEN'), time.localtime(K).tm_hour, sys.maxsize))",
    "os.environ['GIVEN'] = 'K'",
    "seen.append((open('host/news').read(), ask(K), open('host/news').read(), os.listdir('host')))",
    "with open('host/oldK', 'a') as old: print(open('host/news').read(), file=old)",
    "if os.path.exists('host/oldK'): os.rename('host/oldK', 'takenK')",
    "seen.append(urllib.request.urlopen(URL + 'K').read().decode() + str(ask(K)))",
)
CLOCK_STATEMENTS = ("seen.append(time.time())", "print(time.strftime('%F %T', time.gmtime()))")
ENDINGS = (
    *("None", "len(seen)", "repr(things)", "result = n"),
    *("1 / 0", "missing_name", "import missing_module", "raise ValueError(Thing(K))", "ask(-1)"),
)

STATE = """
def _state():
    shown = {
        name: repr(value) if type(value) in (int, str, list, dict) else type(value).__name__
        for name, value in globals().items()
        if not name.startswith("_")
    }
    log.flush()
    for folder, _, names in os.walk("."):
        for name in names:
            with open(f"{folder}/{name}", "rb") as file:
                shown[file.name] = file.read().decode("latin-1")
    shown["the rows"] = repr(db.execute("select * from items").fetchall())
    shown["the things"] = repr([thing.n for thing in things])
    shown["what comes next"] = repr((next(ticks), random.random(), uuid.uuid4()))
    return shown
print("stamps", *_stamps)
_state()
"""

# What a turn that is rolled back does first, and what is done to a fork that is then dropped.
DAMAGE = """
seen.append(random.random()), next(ticks), _stamps.append(0)
rate = spare = n = None
print("damage", file=log, flush=True)
db.execute("delete from items")
os.makedirs("damage")
"""

TOOLS = ("price", "ask", "fetch", "rate", "spare")


@dataclass(frozen=True)
class Turn:
    source: str
    seed: int
    tools: tuple = TOOLS
    inputs: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    more: dict = field(default_factory=dict)  # options that the SDK and the service name alike


class Host(http.server.BaseHTTPRequestHandler):
    """What every session is granted."""

    folder = url = news = grants = None

    @classmethod
    def change(cls, news):
        cls.news = news
        (cls.folder / "news").write_text(news)

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.news}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def host(tmp_path_factory):
    Host.folder = tmp_path_factory.mktemp("host")
    for n in range(1, 7):
        (Host.folder / f"old{n}").write_text(str(n))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        Host.url = f"http://127.0.0.1:{server.server_port}/"
        Host.grants = {"mounts": {"host": Host.folder}, "network": isolet.Network([Host.url], early=True)}
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


# It fails under the default image, and must stop there under the other, which has a flavour.
WANTING = Turn("seen.append('before')\nprint(sys.flavour)\nseen.append('after')", 2)


def random_turns(rng, count, has_clock):
    statements = STATEMENTS + CLOCK_STATEMENTS * has_clock
    yield Turn(f"URL = {Host.url!r}{PRELUDE}", rng.getrandbits(32))
    for _ in range(count):
        lines = [*rng.choices(statements, k=rng.randint(1, 5)), rng.choice(ENDINGS)]
        yield Turn(
            "\n".join(line.replace("K", str(rng.randint(1, 6))) for line in lines),
            rng.getrandbits(32),
            tools=TOOLS + ("extra",) * (rng.random() < 0.2),
            inputs={"n": rng.randrange(100)} if rng.random() < 0.3 else {},
            files={"given": str(rng.random())} if rng.random() < 0.2 else {},
            more={
                "stdin": "".join(f"{rng.random()}\n" for _ in range(rng.randrange(4))),
                "env": rng.choice(
                    [{}, {"GIVEN": str(rng.randrange(2))}, {"TZ": "Asia/Tokyo"}, {"TZ": "EST5"}]
                ),
                "wide_maxsize": rng.random() < 0.2,
            },
        )
    yield Turn(STATE, rng.getrandbits(32))


def respond(name, key):
    return RuntimeError(f"{name} refuses") if key < 0 else len(name) * 100 + key


def without_addresses(value):
    return json.loads(re.sub(r" at 0x[0-9a-f]+", " at 0x", json.dumps(value)))


class Plain:
    """A session of the SDK. Each result is a dict, in the form that the service gives."""

    has_clock = True

    def __init__(self, engine):
        self.engine, self.session = engine, engine.session()
        self.pausing, self.early, self.options, self.stamps = (), (), {}, []

    def declare(self, names):
        def declared(name):
            async def awaited(key):
                await asyncio.sleep(0)
                return respond(name, key)

            function = awaited if name == "fetch" else lambda key: respond(name, key)
            return isolet.Tool(
                None if name in self.pausing else function,
                name=name,
                description=name,
                signature="(key)",
                awaitable=name == "fetch",
                early=name in self.early,
            )

        return list(map(declared, names))

    @staticmethod
    def as_dict(result):
        return {
            "value": result.value,
            "stdout": result.stdout,
            "stderr": result.stderr,
            "error": result.error and vars(result.error),
            "files": list(result.files),
            "deleted": result.deleted,
            "rolled_back": result.rolled_back,
            "pending": [{"id": call.id, "name": call.name, "args": call.args} for call in result.pending],
        }

    def start(self, turn, cpu=None, **options):
        self.options = {"tools": self.declare(turn.tools), "clock": lambda: 1e9 + turn.seed % 10**8}
        self.options |= Host.grants
        options |= {"inputs": turn.inputs, "files": turn.files, "seed": turn.seed, **turn.more}
        limits = cpu and isolet.Limits(cpu=cpu)
        return self.as_dict(self.session.run(turn.source, limits=limits, **self.options | options))

    def go_on(self, pending):
        """Answers these calls. A plain session never has any."""
        raise AssertionError(f"the turn paused at {pending}")

    def run(self, turn):
        """What the turn reports, with its output joined over its pauses."""
        parts = [self.start(turn)]
        while parts[-1]["pending"]:
            parts.append(self.go_on(parts[-1]["pending"]))
        last, stdout = parts[-1], "".join(part["stdout"] for part in parts)
        self.stamps += re.findall(r"^stamp (\d+)$", stdout, re.M)
        for kept in re.findall(r"^stamps(.*)$", stdout, re.M):
            assert kept.split() == self.stamps
        report = {
            "value": last["value"],
            "stdout": re.sub(r"^stamps?\b.*$", "stamp", stdout, flags=re.M),
            "stderr": "".join(part["stderr"] for part in parts),
            "error": last["error"] and [last["error"][key] for key in ("kind", "type", "message")],
            "files": sorted(last["files"]),
            "deleted": sorted(last["deleted"]),
        }
        return without_addresses(report)

    def heavy_turn(self, effort):
        """Changes nothing. With enough effort, the next turn starts with a checkpoint."""
        assert self.run(Turn(f"sum(range({effort}))\nNone", 0))["error"] is None


class Disturbed(Plain):
    """`kinds` name the methods that may disturb it. Those in WHILE_PAUSED do so in the middle of a turn too."""

    WHILE_PAUSED = frozenset(("fork", "load", "append", "evict", "move", "shelve"))

    def __init__(self, engines, rng, kinds):
        super().__init__(engines[0])
        self.engines, self.rng, self.kinds = engines, rng, kinds
        self.pausing = rng.sample(TOOLS, rng.randint(1, 4))
        self.early = rng.choice([(), ("price",), ("price", "fetch")])
        self.stored = self.last_piece = b""
        self.is_portable = True
        self.story = []

    def disturb(self, paused=False):
        kinds = [kind for kind in self.kinds if not paused or kind in self.WHILE_PAUSED]
        for kind in self.rng.choices(kinds, k=self.rng.choice([0, 1, 1, 2])) if kinds else ():
            self.story.append(f"# {kind}{' while paused' * paused}")
            getattr(self, kind)()

    def go_on(self, pending):
        self.disturb(paused=True)
        some = self.rng.sample(pending, self.rng.randint(1, len(pending)))
        return self.answer({call["id"]: respond(call["name"], *call["args"]) for call in some})

    def answer(self, answers):
        return self.as_dict(self.session.resume(answers, **self.options))

    def open(self, data):
        self.session = self.engine.load_session(data, tools=self.options["tools"])

    def doomed(self, ending):
        """A turn that changes much, with inputs, files and tools of its own."""
        return Turn(DAMAGE + ending, 1, ("halt", "price", "extra"), {"n": -1}, {"log": "replaced"})

    # ---- The disturbances ----

    def fork(self):
        self.session, dropped = self.rng.sample([self.session, self.session.fork()], 2)
        dropped.abandon()
        assert dropped.run(DAMAGE).ok
        dropped.close()

    def load(self):
        self.open(self.session.dump(portable=self.is_portable))

    def append(self):
        """Saves only what is new, as a store does, and sometimes goes on from all the pieces."""
        after = self.rng.choice([self.stored, self.last_piece])
        self.last_piece = self.session.dump(portable=self.is_portable, after=after)
        self.stored += self.last_piece
        assert self.session.portable == self.is_portable
        if self.rng.random() < 0.5:
            self.open(self.stored)

    def evict(self):
        """Closes it first. Once in a while the history is left out, which ends all moves."""
        self.is_portable &= self.rng.random() < 0.9
        with self.session:
            data = self.session.dump(portable=self.is_portable)
        self.open(data)
        # A session that has no checkpoint yet loses nothing.
        self.is_portable = self.is_portable or self.session.portable

    def move(self):
        if self.is_portable:
            self.engine = self.engines[self.engine is self.engines[0]]
            self.load()

    def overrun(self):
        result = self.start(self.doomed("while True: pass"), cpu=0.02)
        assert (result["error"]["kind"], result["rolled_back"]) == ("cpu", True)

    def cancel(self):
        cancel = isolet.Cancel()
        result = self.session.run(
            DAMAGE + "halt()\nwhile True: pass", tools={"halt": cancel.cancel}, cancel=cancel
        )
        assert (result.error.kind, result.rolled_back) == ("cancelled", True)

    def abandon(self):
        pausing, self.pausing = self.pausing, ("halt",)
        assert self.start(self.doomed("halt(0)"))["pending"]
        self.pausing = pausing
        self.disturb(paused=True)
        self.drop_turn()

    def drop_turn(self):
        self.session.abandon()


class Served(Disturbed):
    """The same in `isolet serve`. Its `engines` are services, and every tool pauses."""

    has_clock = False
    KEPT_ISOLATES = 128

    def __init__(self, engines, rng, kinds):
        self.engines, self.rng, self.kinds, self.engine = engines, rng, kinds, engines[0]
        self.early = rng.choice([(), ("price",), ("price", "fetch")])
        self.path, self.waiting = self.engine.session(), None
        self.pausing, self.stamps, self.story, self.shelved = TOOLS, [], [], []

    def took(self, result):
        self.waiting = result["run"] if result["pending"] else None
        return result

    def start(self, turn, cpu=None):
        tools = [{"name": name, "early": name in self.early, "async": name == "fetch"} for name in turn.tools]
        fields = {"tools": tools, "inputs": turn.inputs, "files": turn.files, "seed": turn.seed, **turn.more}
        limits = {"cpu": cpu} if cpu else {}
        return self.took(self.engine.turn(self.path, turn.source, limits=limits, **fields))

    def answer(self, answers):
        listed = [
            {"id": id, "error": str(value)} if isinstance(value, Exception) else {"id": id, "value": value}
            for id, value in answers.items()
        ]
        reply = self.engine.post(f"/v1/runs/{self.waiting}/answers", answers=listed)
        return self.took(reply.json(200, "Result"))

    def drop_turn(self):
        assert self.engine.request("DELETE", f"/v1/runs/{self.waiting}").status == 204
        self.waiting = None

    def go_over(self, server, reply):
        """Deletes the session, and goes on with the copy that this reply announces."""
        copy = reply.json(201, "NewSession")["session"]
        assert self.engine.request("DELETE", self.path).status == 204
        self.engine, self.path = server, f"/v1/sessions/{copy}"
        if self.waiting:
            self.waiting = json.loads(server.request("GET", self.path).text)["run"]

    def carry_to(self, server):
        export = self.engine.request("GET", f"{self.path}/export")
        assert export.status == 200, export.text
        self.go_over(server, server.request("POST", "/v1/sessions/import", export.text))

    def fork(self):
        self.go_over(self.engine, self.engine.post(f"{self.path}/fork"))

    def load(self):
        self.carry_to(self.engine)

    def move(self):
        self.carry_to(self.engines[self.engine is self.engines[0]])

    def shelve(self):
        """Uses so many other sessions that the service keeps this one only as bytes.

        That is slow, so it is done only twice between turns, and twice while one is paused.
        """
        self.shelved.append(self.waiting is None)
        if self.shelved.count(self.waiting is None) > 2:
            return
        connection = self.engine.connect()
        others = [
            "/v1/sessions/" + post_over(connection, "/v1/sessions")[1]["session"]
            for _ in range(self.KEPT_ISOLATES + 1)
        ]
        for path in others:
            assert post_over(connection, f"{path}/run", source="1")[0] == 200
        for path in others:
            connection.request("DELETE", path)
            connection.getresponse().read()
        connection.close()


def compare(plain, disturbed, seed, count):
    """Runs random turns in both. A failure prints the turns and disturbances that led to it."""
    rng = random.Random(seed)
    try:
        for turn in random_turns(rng, count, disturbed.has_clock):
            disturbed.story.append(f"# {turn.tools} {turn.inputs} {turn.files} {turn.more}\n{turn.source}")
            Host.change(f"news {turn.seed}")
            expected = plain.run(turn)
            for part, reported in disturbed.run(turn).items():
                assert reported == expected[part], part
            if disturbed.engine is disturbed.engines[0] and rng.random() < 0.15:
                disturbed.story.append(WANTING.source)
                assert disturbed.run(WANTING) == plain.run(WANTING)
            if rng.random() < 0.15:
                disturbed.story.append("# a heavy turn")
                plain.heavy_turn(0)
                disturbed.heavy_turn(1_000_000)
            disturbed.disturb()
        assert expected["error"] is None
    except BaseException:
        print(*disturbed.story, sep="\n")
        raise


KINDS = {
    "pauses and checkpoints": [],
    "forks": ["fork"],
    "loads": ["load"],
    "pieces": ["append", "append", "abandon"],
    "rollbacks": ["overrun", "cancel", "abandon"],
    "evictions": ["evict"],
    "images": ["move"],
}
EVERYTHING = sorted({kind for kinds in KINDS.values() for kind in kinds})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kinds", KINDS)
def test_one_kind_of_disturbance(engine, other_engine, kinds, seed):
    disturbed = Disturbed([engine, other_engine], random.Random(seed), KINDS[kinds])
    compare(Plain(engine), disturbed, f"{kinds} {seed}", 20)


@pytest.mark.parametrize("seed", range(10))
def test_every_kind_together(engine, other_engine, seed):
    compare(Plain(engine), Disturbed([engine, other_engine], random.Random(seed), EVERYTHING), seed, 25)


@pytest.fixture(scope="module")
def services(other_engine):
    grants = ("--mount", f"host={Host.folder}", "--allow", Host.url, "--allow-early")
    with Server(*grants) as first, Server(*grants, "--image", other_engine.info.image_path) as second:
        yield first, second


@pytest.mark.parametrize("seed", range(3))
def test_in_the_service(engine, services, seed):
    kinds = ["fork", "load", "move", "shelve", "overrun", "abandon"]
    compare(Plain(engine), Served(services, random.Random(seed), kinds), f"service {seed}", 15)
