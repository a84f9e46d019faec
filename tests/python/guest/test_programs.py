"""Python as models write it. The programs are in cases/."""

import asyncio
import contextlib
import sqlite3

import pytest

import isolet
from guest.cases import load


def make_tools():
    events, arrived = [], []

    def add(a: int, b: int = 1) -> int:
        """Adds two numbers."""
        return a + b

    async def fetch(key, delay=0):
        """Looks a key up."""
        try:
            await asyncio.sleep(delay)
        except asyncio.CancelledError:
            events.append(f"cancelled {key}")
            raise
        if key == "bad":
            raise LookupError("no such key")
        return {"key": key}

    async def meet(count):
        """Answers only once `count` calls are in flight together."""
        arrived.append(asyncio.Event())
        if len(arrived) == count:
            for event in arrived:
                event.set()
        await arrived[-1].wait()
        return count

    async def seen():
        await asyncio.sleep(0.02)
        return events

    return [add, fetch, meet, seen]


@pytest.mark.parametrize(
    ("source", "expected"),
    list(load("asyncio", "threads", "library", "refusals", "corners", "depth", "everyday", "system")),
)
def test_program(source, expected):
    result = isolet.run(source, tools=make_tools(), limits=isolet.Limits(cpu=60))
    assert expected
    assert set(expected) <= {"value", "prints", "warns", "raises"}
    if "raises" in expected:
        name, _, words = expected["raises"].partition(": ")
        assert result.error, result.value
        assert (result.error.kind, result.error.type) == ("exception", name), str(result.error)
        assert words in result.error.message
        assert "_isolet" not in result.error.traceback
    else:
        assert result.ok, str(result.error)
    if "value" in expected:
        assert repr(result.value) == expected["value"]
    assert result.stdout.rstrip() == expected.get("prints", ""), result.stderr
    assert "_isolet" not in result.stderr
    assert expected["warns"] in result.stderr if "warns" in expected else not result.stderr


def test_a_database_that_was_saved_in_wal_mode(tmp_path):
    path = tmp_path / "a.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("pragma journal_mode = wal; create table t(x); insert into t values (1)")
    source = "import sqlite3\nsqlite3.connect('a.db').executescript('insert into t select x + 1 from t')"
    path.write_bytes(isolet.run(source, files={"a.db": path.read_bytes()}).files["a.db"])
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("select x from t").fetchall() == [(1,), (2,)]
