"""The protocol itself, and clients that misuse it."""

import json
import random
import re
import socket

import pytest

from service.client import OPENAPI, Server

BODY = b'{"source": "6 * 7"}'
HEAD = b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\n"
WHOLE = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
LAST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def statuses(connection):
    """Of all the replies until the service closes the connection."""
    with connection, connection.makefile("rb") as replies:
        return [int(status) for status in re.findall(rb"^HTTP/1.1 (\d+)", replies.read(), re.M)]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (WHOLE * 3 + LAST, [200] * 4),
        (
            HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n12\r\n" + BODY[1:] + b"\r\n0\r\n\r\n" + LAST,
            [200, 200],
        ),
        (WHOLE.replace(b"Host", b"Connection: Upgrade\r\nUpgrade: h2c\r\nHost") + LAST, [200, 200]),
        (WHOLE.replace(b"Host", b"Expect: 100-continue\r\nHost") + LAST, [100, 200, 200]),
        (b"GET /healthz?probe=1 HTTP/1.0\r\nHost: localhost\r\n\r\n", [200]),
        (b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n" + LAST, [200, 200]),
        (b"\x16\x03\x01\x00", [400]),
        (WHOLE.replace(b"Host", b"Content-Length: 5\r\nHost") + LAST, [400]),
        (WHOLE.replace(b"Host", b"Transfer-Encoding: chunked\r\nHost") + LAST, [400]),
        (WHOLE.replace(b"Host", b"Host: a.example\r\nHost") + LAST, [403]),
        (HEAD + b"Content-Length: 99999999999\r\n\r\n", [413]),
        (b"GET /" + b"a" * 2000 + b" HTTP/1.1\r\n\r\n", [431]),
        (HEAD + b"X: y\r\n" * 20000, [431]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_sent_and_what_comes_back(server, sent, expected):
    assert statuses(server.raw(sent)) == expected


def test_a_request_may_be_cut_anywhere(server):
    connection = server.raw()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in WHOLE + LAST:
        connection.send(bytes([byte]))
        server.request("GET", "/healthz")
    assert statuses(connection) == [200, 200]


def test_large_requests_may_follow_one_another(server):
    body = BODY + b" " * 200_000
    large = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    assert statuses(server.raw(large * 4 + LAST)) == [200] * 5


def test_damaged_requests_do_no_harm(server):
    chance = random.Random(1)
    for _ in range(500):
        sent = bytearray(WHOLE * 2)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(sent))
            sent[at : at + chance.randint(0, 3)] = chance.choice(
                [b"", b"\r\n", b"\0", b":", b"9", chance.randbytes(2)]
            )
        connection = server.raw(sent)
        connection.shutdown(socket.SHUT_WR)
        assert all(status < 500 for status in statuses(connection))
    server.await_metric("connections", 1)


def test_paths_and_methods_are_those_of_the_openapi_file(server):
    assert json.loads(server.request("GET", "/openapi.json").text) == OPENAPI
    for path, item in OPENAPI["paths"].items():
        reply = server.request("PUT", path)
        reply.refusal(405)
        assert set(reply.headers["Allow"].lower().split(", ")) == set(item) - {"parameters"}
    assert "no such path" in server.request("GET", "/v1/run/").refusal(404)


def test_a_body_past_the_limit_is_refused_however_it_comes():
    with Server("--max-body", 1) as server:
        assert server.request("POST", "/v1/run", BODY.ljust(1 << 20)).status == 200
        for body in BODY.ljust(5 << 20), iter([BODY.ljust(1 << 20), b" "]):
            assert "1048576 bytes" in server.request("POST", "/v1/run", body).refusal(413)


def test_slow_clients_time_out():
    with Server("--client-timeout", 1) as server:
        silent, in_head, in_body = (server.raw(sent) for sent in (b"", HEAD, WHOLE[:-1]))
        trickling = server.raw(HEAD + b"X: ")
        trickling.settimeout(0.05)
        for _ in range(400):
            trickling.send(b"y")
            try:
                assert trickling.recv(12) == b"HTTP/1.1 408"
                break
            except TimeoutError:
                continue
        else:
            pytest.fail("a trickle kept the connection")
        assert [statuses(connection) for connection in (silent, in_head, in_body)] == [[408]] * 3
        server.await_metric("connections", 1)
        trickling.close()


def test_a_client_that_does_not_read_its_reply_is_dropped():
    with Server("--client-timeout", 1) as server:
        deaf = server.begin("POST", "/v1/run", {"source": "'x' * 15_000_000"})
        server.await_metric("runs_total", 1, outcome="ok")
        server.await_metric("connections", 1)
        deaf.close()
