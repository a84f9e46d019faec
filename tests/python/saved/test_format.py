"""The saved format: what was stored opens, and what was damaged is refused with the cause."""

import base64
import random
import struct
from pathlib import Path

import pytest

import isolet

SAMPLES = Path(__file__).parent


def sample(name):
    return base64.b64decode((SAMPLES / f"{name}.base64").read_text())


def test_a_version_1_session_opens():
    """The samples were written by the first release. They must never be made again."""
    session = isolet.Session.load(sample("session-1"))
    assert session.run("total, next(counter), open('notes.txt').read(), Point(1, 2).norm()").value == (
        49,
        2,
        "kept é\n",
        3,
    )
    assert session.run("(roll, started, token) == echoed").value is True
    assert session.run("db.execute('select name from items').fetchall()").value == [("tea",)]


def test_a_version_1_paused_run_resumes():
    result = isolet.resume(sample("paused-1"), {2: "approved", 3: RuntimeError("no")})
    assert (result.value, result.stdout) == ([42, "approved", "ToolError('no')"], "after\n")


def test_turns_that_the_first_release_failed_over_their_values_open():
    """Its values were too large, a cycle, an integer too long to show, and an object whose repr never ends."""
    with pytest.warns(isolet.DivergenceWarning, match="turns 1, 2"):
        session = isolet.Session.load(sample("values-1"))
    assert session.run("after, loop[0] is loop").value == (5001, True)


def test_a_version_1_session_that_printed_addresses_opens():
    """Format 1 cannot tell an address from any other change, so it warns. A later dump has no need to."""
    with pytest.warns(isolet.DivergenceWarning, match="turn"):
        session = isolet.Session.load(sample("addresses-1"))
    assert isolet.Session.load(session.dump()).run("shown == repr(kept)").value is True


@pytest.fixture(scope="module")
def saved():
    with isolet.Session() as session:
        session.run("x = sum(range(1_000_000))\nopen('f', 'w').write('text')")
        return session.dump()


def refusal(data, **options):
    with pytest.raises(isolet.SavedStateError) as caught:
        isolet.Session.load(data, **options)
    return str(caught.value)


def test_truncated_bytes_are_refused(saved):
    for size in {*range(1, 80), *random.Random(1).sample(range(1, len(saved)), 50)}:
        assert "truncated" in refusal(saved[:size])


def test_altered_bytes_are_refused(saved):
    for at in {*range(24, 80), *random.Random(1).sample(range(24, len(saved)), 50)}:
        assert "altered" in refusal(saved[:at] + bytes([saved[at] ^ 4]) + saved[at + 1 :])
    assert "altered" in refusal(saved + b"\n")


@pytest.mark.parametrize("data", [b"", b"{}", b"\x80\x04pickle" * 9])
def test_other_bytes_are_refused(data):
    assert "not a saved" in refusal(data)


def test_a_later_version_is_refused(saved):
    assert "too new: it has format version 3" in refusal(saved[:8] + struct.pack("<Q", 3) + saved[16:])


def test_a_state_past_the_limits_is_refused(session):
    session.run("size = len(text)", inputs={"text": "x" * 1_000_000})
    assert "past the journal limit" in refusal(session.dump(), limits=isolet.Limits(journal=100_000))
    session.run("block = b'x' * (100 << 20)")
    assert "the memory limit" in refusal(session.dump(), limits=isolet.Limits(memory=64 << 20))


def test_reading_the_clock_does_not_fill_the_journal():
    with isolet.Session(limits=isolet.Limits(journal=64 << 10, cpu=60)) as session:
        assert session.run("import time\nfor _ in range(100_000): now = time.time()").ok
        assert isolet.Session.load(session.dump()).run("now").value == session.run("now").value


def test_past_its_journal_limit_a_session_is_saved_only_for_this_image():
    with isolet.Session(tools={"big": lambda: "x" * 50_000}, limits=isolet.Limits(journal=20_000)) as session:
        assert session.run("text = big()").ok
        with pytest.raises(isolet.IsoletError, match="portable=False"):
            session.dump()
        assert isolet.Session.load(session.dump(portable=False)).run("len(text)").value == 50_000
        assert session.run("text = ''\nwhile True: pass", limits=isolet.Limits(cpu=0.05)).rolled_back
        assert session.run("len(text)").value == 50_000
