"""Whatever a dump or an export writes, the same limits load.

The limits are small and random, and the turns are made to come close to each of them, or to pass it.
"""

import base64
import random

import pytest

import isolet
from service.client import Server, answers, tools
from support import value_of

PRELUDE = "import os, zlib\nkept = []"
STATE = "zlib.crc32(repr(kept).encode()), len(kept), {name: os.stat(name).st_size for name in os.listdir()}"
READS = "kept.append([zlib.crc32(reply) for reply in [read(n, padding) for n in range(count)]])"


def random_limits(rng, engine):
    def size(least, most):
        return int(2 ** rng.uniform(least, most))

    return isolet.Limits(
        memory=engine.info.initial_memory + size(20, 23),
        output=size(4, 12),
        message=size(11, 17),
        files=size(10, 20),
        calls=rng.choice([3, 60, 1000]),
        journal=size(13, 23),
    )


def noise(rng, limit):
    """Bytes that do not compress, and that often take nearly all of `limit` in a message."""
    return rng.randbytes(max(0, int(limit * rng.choice([0.01, rng.random() * 0.74, 0.74])) - 200))


def random_turn(rng, limits):
    """The source and the options. Any of them may run into its limit."""
    name, share = f"file{rng.randrange(3)}", rng.choice([rng.random(), 0.99, 1.5])
    return rng.choice(
        [
            ("kept.append(zlib.crc32(blob))", {"inputs": {"blob": noise(rng, limits.message)}}),
            ("kept += [zlib.crc32(fetch()) for _ in range(5)]", {}),
            (READS, {"inputs": {"count": rng.randint(2, 56), "padding": noise(rng, limits.message)}}),
            (READS, {"inputs": {"count": 50, "padding": b""}}),
            (f"print('x' * {int(limits.output * share)})\nkept.append(len(ask()))", {}),
            (f"with open({name!r}, 'wb') as f: f.write(os.urandom({int(limits.files * share)}))", {}),
            (f"for n in range({rng.randrange(300)}): open('n' * 200 + str(n), 'w').close()", {}),
            ("for name in os.listdir(): os.remove(name)", {}),
            ("kept.append(os.listdir())\nos.remove('given')", {"files": {"given": noise(rng, limits.files)}}),
            (
                "heap = []\ntry:\n    while True: heap.append(b'x' * (1 << 18))\nexcept MemoryError: del heap[-6:]",
                {},
            ),
            ("heap = sum(range(1_000_000))", {}),
        ]
    )


def last_calls(rng, result, limits):
    """Answers to all but the first pending call, which the program must then keep without seeing them."""
    return {call.id: noise(rng, limits.message) for call in result.pending[len(result.pending) > 1 :]}


def ending(session, pending):
    """The state once a paused turn has had short answers. This uses the session up."""
    while session.paused:
        pending = session.resume({call.id: b"short" for call in pending}).pending
    result = session.run(STATE)
    session.close()
    return result.value, result.error and result.error.type


@pytest.mark.parametrize("seed", range(12))
def test_a_session(engine, seed):
    rng = random.Random(seed)
    limits = random_limits(rng, engine)
    reply = noise(rng, limits.message)
    given = {"fetch": lambda: reply, "ask": None, "read": isolet.Tool(name="read", early=True)}
    session, stored = isolet.Session(tools=given, limits=limits), b""

    def check(result):
        nonlocal stored
        dumps = [session.dump(portable=False)]
        if session.portable:
            dumps.append(session.dump())
        else:
            with pytest.raises(isolet.IsoletError, match="portable=False"):
                session.dump()
        stored += session.dump(portable=session.portable, after=stored)
        expected = ending(session.fork(), result.pending)
        for data in *dumps, stored:
            loaded = isolet.Session.load(data, tools=given, limits=rng.choice([limits, None]))
            assert ending(loaded, result.pending) == expected

    print(limits)
    value_of(session.run(PRELUDE))
    for _ in range(8):
        source, options = random_turn(rng, limits)
        print(source)
        try:
            result = session.run(source, **options)
        except isolet.ArgumentError:
            assert "files" in options  # they do not fit beside those that are there
            continue
        check(result)
        while result.pending:
            result = session.resume(last_calls(rng, result, limits))
            check(result)


@pytest.mark.parametrize("seed", range(8))
def test_a_run_that_holds_many_large_replies(seed):
    rng = random.Random(seed)
    limits = isolet.Limits(message=rng.randint(20_000, 1 << 20))
    options = {"tools": [isolet.Tool(name="read", early=True)], "limits": limits}
    count, reply = rng.randint(30, 56), rng.randbytes(limits.message * 6 // 10)
    result = isolet.run(f"[len(read(n)) for n in range({count})]", **options)
    first, *others = result.pending
    assert len(others) == count - 1
    result = isolet.resume(result.dump(), {call.id: reply for call in others}, **options)
    result = isolet.resume(result.dump(), {first.id: b""}, **options)
    assert value_of(result) == [0, *[len(reply)] * len(others)]


@pytest.mark.parametrize("pauses", [False, True], ids=["between turns", "paused"])
def test_a_history_of_every_size_near_the_journal_limit(pauses):
    limits, portable = isolet.Limits(journal=4000), set()
    for size in range(1400, 2100, 3):
        with isolet.Session(tools={"ask": None}, limits=limits) as session:
            session.run("first = text", inputs={"text": "x" * 2000})
            result = session.run("ask()" if pauses else "None", inputs={"text": "y" * size})
            assert session.paused == pauses
            loaded = isolet.Session.load(session.dump(portable=session.portable), limits=limits)
        if pauses:
            assert value_of(loaded.resume({result.pending[0].id: 7})) == 7
        portable.add(loaded.portable)
        assert value_of(loaded.run("len(first), len(text)")) == (2000, size)
    assert portable == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_an_export(seed):
    """Each request is far below --max-body, while what the session holds need not be."""
    rng = random.Random(seed)
    journal = rng.choice([0.5, 2, 8])
    with Server("--max-body", 1, "--max-message", 0.25, "--max-files", 2, "--max-journal", journal) as server:
        session = server.session(tools=tools("read", early=True))
        server.turn(session, PRELUDE)

        def text():
            return base64.b64encode(rng.randbytes(rng.randint(100_000, 180_000))).decode()

        def copy():
            """The path of an imported copy, and its waiting turn."""
            export = server.request("GET", f"{session}/export")
            assert export.status == 200, export.text
            made = server.request("POST", "/v1/sessions/import", export.text).json(201, "NewSession")
            return f"/v1/sessions/{made['session']}"

        for n in range(7):
            source = rng.choice(["kept.append(open('given').read())", "os.remove('given')"])
            assert server.turn(session, source, files={"given": text()})["ok"]
            if n % 3 == 0:
                assert server.turn(copy(), STATE)["value"] == server.turn(session, STATE)["value"]

        waiting = server.turn(session, "kept.append([len(read(n)) for n in range(8)])")
        first = waiting["pending"][:1]
        for call in waiting["pending"][1:]:
            server.answer({"run": waiting["run"], "pending": [call]}, text())
        states = []
        for path in copy(), session:
            run = server.request("GET", path).json(200, "Session")["run"]
            server.post(f"/v1/runs/{run}/answers", **answers({"pending": first}, "")).json(200, "Result")
            states.append(server.turn(path, STATE)["value"])
        assert states[0] == states[1]
