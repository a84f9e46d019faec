"""A service imports whatever it exports, and no import takes more memory than the service has."""

import base64
import contextlib
import json
import os
import select
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.client import Server, answers, finish, tools
from service.test_replies import MIB, peak

ROUTES = ["/v1/sessions/import", "/v1/runs/import"]
DIGEST = "import hashlib; hashlib.sha256(open('0', 'rb').read() + open('1', 'rb').read()).hexdigest()"


@pytest.fixture(scope="module")
def narrow():
    with Server("--max-body", 1) as server:
        yield server


@pytest.fixture
def small():
    with Server("--max-body", 1, "--total-memory", 256) as server:
        yield server


def with_uploads(server, count, size, **fields):
    session = server.session(**fields)
    for name in range(count):
        server.turn(session, "", files={name: {"$py:bytes": base64.b64encode(os.urandom(size)).decode()}})
    return session


def export(server, path):
    reply = server.request("GET", f"{path}/export")
    assert (reply.status, len(reply.text) > MIB) == (200, True)
    return reply.text.encode()


def announce(server, path, size):
    """The reply to a head, whose body is never sent."""
    return server.request("POST", path, headers={"Content-Length": size})


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body])], ids=["length", "chunks"])
def test_a_session_larger_than_a_body_is_imported(narrow, send):
    session = with_uploads(narrow, 2, 600_000)
    copy = narrow.request("POST", ROUTES[0], send(export(narrow, session))).json(201, "NewSession")
    digest = narrow.turn(session, DIGEST)["value"]
    assert (len(digest), narrow.turn(f"/v1/sessions/{copy['session']}", DIGEST)["value"]) == (64, digest)


def test_a_waiting_run_larger_than_a_body_is_imported_with_its_answers(narrow):
    waiting = narrow.run("len(f() + f() + f())", tools=tools("f"))
    for _ in range(2):
        waiting = narrow.answer(waiting, base64.b64encode(os.urandom(600_000)).decode())
    body = json.loads(export(narrow, f"/v1/runs/{waiting['run']}")) | answers(waiting, "x" * 1_000_000)
    assert narrow.post(ROUTES[1], **body).json(200, "Result")["value"] == 2_600_000


def test_there_is_room_for_tools_that_an_export_escapes(narrow):
    def full(name, **fields):
        listed = tools(*(f"{name}{n}" for n in range(17)), description="\x7f" * 60_000)
        return json.dumps({"tools": listed, **fields}, ensure_ascii=False).encode()

    def bound(server):
        return int(announce(server, ROUTES[0], 1 << 50).refusal(413).split()[-2])

    session = narrow.request("POST", "/v1/sessions", full("f")).json(201, "NewSession")["session"]
    narrow.request("POST", f"/v1/sessions/{session}/run", full("g", source="g0()")).json(200, "Result")
    exported = export(narrow, f"/v1/sessions/{session}")
    assert narrow.request("POST", ROUTES[0], exported).json(201, "NewSession")["pending"]
    # The room for a state would hide any lack here, so see what one more MiB of --max-body adds.
    with Server("--max-body", 2) as wider:
        assert bound(wider) - bound(narrow) > len(exported) + MIB > 12 * MIB


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("member", ["tools", "turn_tools", "answers"])
def test_only_the_state_may_be_larger_than_a_body(narrow, path, member):
    message = narrow.post(path, state="", **{member: ["x" * MIB]}).refusal(413)
    assert message == f"{member} is larger than the limit of 1048576 bytes"


@pytest.mark.parametrize("path", ROUTES)
def test_a_head_is_enough_to_refuse(path):
    with Server("--total-memory", 256, token="secret" * 8) as server:
        assert "--total-memory of 256 MiB" in announce(server, path, 110 * MIB).refusal(413)
        server.headers.clear()
        for size in 70 * MIB, 110 * MIB:
            announce(server, path, size).refusal(401)


@pytest.mark.parametrize("piece", [b"AA", b"0,", b"[["])
def test_a_body_is_refused_once_reading_it_would_take_too_much(small, piece):
    """The numbers and the lists are few enough bytes, but would make too large a tree."""
    pieces = [b"[", *[piece * (MIB // 2)] * (120 if piece == b"AA" else 60)]
    reply = small.request("POST", ROUTES[0], iter(pieces))
    assert (reply.status in (413, 429), "--total-memory" in reply.text) == (True, True)
    assert peak(small) < 160 * MIB


def test_imports_at_the_same_time_share_the_memory(small):
    body = json.dumps({"state": "A" * 80 * MIB}).encode()
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(contextlib.closing(small.connect()))
        first.request("POST", ROUTES[0], body[:-1], {"Content-Length": len(body)})
        assert "is free of the service's --total-memory" in announce(small, ROUTES[0], len(body)).refusal(429)
        first.send(body[-1:])
        assert "not a saved" in finish(first).refusal(400)
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda _: small.request("POST", ROUTES[0], body), range(12))
        assert {reply.status for reply in replies} <= {400, 429}
    assert "not a saved" in small.request("POST", ROUTES[0], body).refusal(400)
    assert peak(small) < 280 * MIB


def test_an_import_that_is_being_parsed_keeps_its_room(small):
    """The second would fit beside all that the first ever takes, but not beside what it was promised."""
    head = f"POST {ROUTES[0]} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {{}}\r\nExpect: 100-continue\r\n\r\n"
    first = small.begin("POST", ROUTES[0], {"state": "A" * 90 * MIB})
    seen = set()
    while not select.select([first.sock], [], [], 0.01)[0]:
        with small.raw(head.format(20 * MIB).encode()) as second:
            seen.add(second.recv(12))
    assert "not a saved" in finish(first).refusal(400)
    assert b"HTTP/1.1 429" in seen
