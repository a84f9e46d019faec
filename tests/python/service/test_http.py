"""The protocol itself, and clients that misuse it."""

import contextlib
import json
import random
import re
import socket

import pytest

from service.client import OPENAPI, Server, tools

BODY = b'{"source": "6 * 7"}'
HEAD = b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\n"
WHOLE = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
LAST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def statuses(connection):
    """Of all the replies until the service closes the connection."""
    with connection, connection.makefile("rb") as replies:
        return [int(status) for status in re.findall(rb"^HTTP/1.1 (\d+)", replies.read(), re.M)]


def get(*headers, line=b"GET /healthz HTTP/1.1", host=b"localhost"):
    return b"\r\n".join([line, *([b"Host: " + host] if host else []), *headers, b"", b""])


def post(*headers, body=BODY, version=b"1.1"):
    return get(*headers, line=b"POST /v1/run HTTP/" + version) + body


def chunked(size=b"13", after=b"\r\n", end=b"0\r\n\r\n", coding=b"chunked", more=(), version=b"1.1"):
    body = size + b"\r\n" + BODY + after + end
    return post(b"Transfer-Encoding: " + coding, *more, body=body, version=version)


def with_trailer(trailer):
    return chunked(end=b"0\r\n" + trailer + b"\r\n\r\n")


LENGTH = b"Content-Length: 19"
UPGRADE = (b"Connection: Upgrade", b"Upgrade: h2c")
PAST_THE_BOUND = 81 << 10
KEPT, CLOSED = [200, 200], [200]

# LAST is sent after each of these, so a status for it shows that the connection was kept.
# The sections are those of RFC 9112.
FRAMING = {
    # 2. Messages
    "empty lines first": (b"\r\n\r\n" + WHOLE + b"\r\n", KEPT),
    "endless empty lines": (b"\r\n" * (PAST_THE_BOUND // 2), [431]),
    "TLS": (b"\x16\x03\x01\x00", [400]),
    "request line ended by LF": (get().replace(b"\r\n", b"\n", 1), [400]),
    "header ended by LF": (get(b"A: b\nC: d"), [400]),
    "empty header ended by LF": (get(b"A:\nC: d"), [400]),
    "header ended by CR": (get(b"A: b\rC: d"), [400]),
    "head ended by LF": (get()[:-2] + b"\n", [400]),
    "head ended by CR and another byte": (get()[:-1] + b"X", [400]),
    "space before the first header": (get().replace(b"Host", b" Host"), [400]),
    "no version": (get(line=b"GET /healthz"), [400]),
    "HTTP/0.9": (get(line=b"GET /healthz HTTP/0.9"), [400]),
    "HTTP/2.0": (get(line=b"GET /healthz HTTP/2.0"), [400]),
    "HTTP/1.10": (get(line=b"GET /healthz HTTP/1.10"), [400]),
    "RTSP": (get(line=b"GET /healthz RTSP/1.0"), [400]),
    "the preface of HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", [400]),
    # 3. The request line
    "lower-case method": (get(line=b"get /healthz HTTP/1.1"), [400]),
    "space in the path": (get(line=b"GET /healthz x HTTP/1.1"), [400]),
    "tab in the path": (get(line=b"GET /heal\tthz HTTP/1.1"), [400]),
    "NUL in the path": (get(line=b"GET /healthz\0 HTTP/1.1"), [400]),
    "fragment": (get(line=b"GET /healthz?a#b HTTP/1.1"), [400]),
    "long path": (get(line=b"GET /%s HTTP/1.1" % (b"a" * 2000)), [414]),
    "long query": (get(line=b"GET /healthz?%s HTTP/1.1" % (b"a" * 8000)), KEPT),
    "URL": (get(line=b"GET HTTP://localhost:9/healthz?a=/b HTTP/1.1"), KEPT),
    "URL from a proxy for TLS": (get(line=b"GET https://[::1]/healthz HTTP/1.1"), KEPT),
    "URL without a path": (get(line=b"HEAD http://localhost?a=/b HTTP/1.1"), KEPT),
    "URL without a host": (get(line=b"GET http://:9/healthz HTTP/1.1"), [400]),
    "URL with a user": (get(line=b"GET http://localhost:9@a.example/healthz HTTP/1.1"), [400]),
    "URL of another scheme": (get(line=b"GET ftp://localhost/healthz HTTP/1.1"), [400]),
    "URL and no Host": (get(line=b"GET http://localhost/healthz HTTP/1.1", host=None), [400]),
    "OPTIONS *": (get(line=b"OPTIONS * HTTP/1.1"), [404, 200]),
    "GET *": (get(line=b"GET * HTTP/1.1"), [400]),
    "CONNECT": (get(line=b"CONNECT localhost:9 HTTP/1.1"), [501]),
    "no Host": (get(host=None), [400]),
    "two Hosts": (get(b"Host: localhost"), [400]),
    "two halves of a Host": (get(b"Host: host", host=b"local"), [400]),
    "a Host and an empty one": (get(b"Host:"), [400]),
    "a list of hosts": (get(host=b"localhost, localhost"), [400]),
    "Host with a user": (get(host=b"localhost:9@a.example"), [400]),
    "Host with a bad port": (get(host=b"127.0.0.1:9x"), [400]),
    "Host with an open bracket": (get(host=b"[::1"), [400]),
    # 5. Headers
    "white space around values": (chunked(coding=b"\t Chunked  ").replace(b"host", b"host \t"), KEPT),
    "space before a colon": (post(b"Content-Length : 19"), [400]),
    "no name": (get(b": b"), [400]),
    "no colon": (get(b"A"), [400]),
    "NUL in a value": (get(host=b"localhost\0.example"), [400]),
    "folded value": (get(b"A: b", b" c"), [400]),
    "folded empty value": (post(b"Content-Length:", b" 19"), [400]),
    "large head": (get(b"Cookie: " + b"a" * (79 << 10)) * 2, [200] * 3),
    "long value": (get(b"Cookie: " + b"a" * PAST_THE_BOUND), [431]),
    "long value that is read": (get(b"Accept: " + b"a" * 2000), [431]),
    "endless white space": (get(b"A:" + b" " * PAST_THE_BOUND + b"b"), [431]),
    "many headers": (get(*[b"A:"] * (PAST_THE_BOUND // 4)), [431]),
    # 6. The body
    "no body": (get(b"Content-Length: 0"), KEPT),
    "a request as a body": (get(b"Content-Length: %d" % len(WHOLE)) + WHOLE, KEPT),
    "two lengths": (post(LENGTH, b"Content-Length: 5"), [400]),
    **{
        f"length {length!r}": (post(b"Content-Length: " + length.encode()), [400])
        for length in ("", "+19", "-19", "0x13", "1 9", "19, 19", str(2**64 + 19))
    },
    "length past the limit": (post(b"Content-Length: 99999999999"), [413]),
    "chunked, then a length": (chunked(more=[LENGTH]), [400]),
    "a length, then chunked": (chunked().replace(b"Host", LENGTH + b"\r\nHost"), [400]),
    "an empty coding and a length": (post(b"Transfer-Encoding:", LENGTH), [400]),
    "chunked in HTTP/1.0": (chunked(version=b"1.0", more=[b"Connection: keep-alive"]), [400]),
    **{
        f"coding {coding!r}": (chunked(coding=coding.encode()), [400])
        for coding in ("", "identity", "xchunked", "chunkedx", "chunked, gzip", "chunked, chunked")
    },
    "chunked twice": (chunked(more=[b"Transfer-Encoding: chunked"]), [400]),
    "gzip, then chunked": (chunked(coding=b"gzip, chunked"), [501]),
    "gzip, then chunked, apart": (chunked(coding=b"gzip", more=[b"Transfer-Encoding: chunked"]), [501]),
    "an unknown coding and Upgrade": (get(*UPGRADE, b"Transfer-Encoding: gzip"), [400]),
    # 7. Chunks
    "many small chunks": (chunked(end=b"00000001\r\n \r\n" * 30_000 + b"0\r\n\r\n"), KEPT),
    "extensions": (chunked(b'13;a;b=c;d="e\\"f"', end=b"0;g\r\n\r\n"), KEPT),
    "LF in an extension": (chunked(b"13;a\nb"), [400]),
    "LF in a quoted extension": (chunked(b'13;a="\n"'), [400]),
    "data ended by other bytes": (chunked(after=b"XY"), [400]),
    "data ended by LF": (chunked(after=b"\n"), [400]),
    "data ended by nothing": (chunked(after=b""), [400]),
    **{
        f"chunk size {size!r}": (chunked(size.encode()), [400])
        for size in ("", "0x13", "+13", " 13", "13 ", "13\n", f"{2**64 + 19:x}")
    },
    "endless chunk size": (chunked(b"0" * PAST_THE_BOUND + b"13"), [431]),
    "long extension": (chunked(b"13;" + b"a" * PAST_THE_BOUND), [431]),
    "many extensions": (chunked(end=(b"1;" + b"a" * 1000 + b"\r\n \r\n") * 90 + b"0\r\n\r\n"), [431]),
    "trailers": (with_trailer(b"Host: a.example\r\nOrigin: null\r\nConnection: close"), KEPT),
    "a length as a trailer": (with_trailer(b"Content-Length: 5"), [400]),
    "trailer ended by LF": (with_trailer(b"A: b\nC: d"), [400]),
    "trailers ended by LF": (chunked(end=b"0\r\n\n"), [400]),
    "long trailer": (with_trailer(b"A: " + b"b" * PAST_THE_BOUND), [431]),
    # 9. Connections
    "pipelined": (WHOLE + chunked() + get(line=b"HEAD / HTTP/1.1") + get(), [200] * 5),
    "close": (get(b"Connection: a, Close"), CLOSED),
    "HTTP/1.0": (post(LENGTH, version=b"1.0"), CLOSED),
    "HTTP/1.0 with keep-alive": (post(LENGTH, b"Connection: keep-alive", version=b"1.0"), KEPT),
    "HTTP/1.0 with both": (post(LENGTH, b"Connection: keep-alive, close", version=b"1.0"), CLOSED),
    "Upgrade": (get(*UPGRADE) + post(*UPGRADE, LENGTH) + chunked(more=UPGRADE), [200] * 4),
    "Expect": (post(LENGTH, b"Expect: 100-Continue "), [100, 200, 200]),
    "Expect in HTTP/1.0": (post(LENGTH, b"Expect: 100-continue", version=b"1.0"), CLOSED),
}


@pytest.mark.parametrize("name", FRAMING)
def test_what_is_sent_and_what_comes_back(server, name):
    sent, expected = FRAMING[name]
    assert statuses(server.raw(sent + LAST)) == expected


@pytest.mark.parametrize(
    "name",
    [
        "empty lines first",
        "RTSP",
        "URL",
        "two halves of a Host",
        "white space around values",
        "head ended by CR and another byte",
        "extensions",
        "LF in an extension",
        "data ended by other bytes",
        "trailers",
        "Expect",
    ],
)
def test_a_request_may_be_cut_anywhere(server, name):
    sent, expected = FRAMING[name]
    with contextlib.closing(server.connect()) as other:
        for at in range(1, len(sent)):
            connection = server.raw(sent[:at])
            for _ in range(2):  # one turn of the service's loop accepts the connection, and the next reads it
                other.request("GET", "/healthz")
                other.getresponse().read()
            connection.sendall(sent[at:] + LAST)
            assert statuses(connection) == expected, at


def test_a_request_may_come_byte_by_byte(server):
    connection = server.raw()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in WHOLE + FRAMING["extensions"][0] + LAST:
        connection.send(bytes([byte]))
        server.request("GET", "/healthz")
    assert statuses(connection) == [200] * 3


@pytest.mark.parametrize("accept", [b"application/json", b"text/event-stream"])
def test_a_reply_to_head_has_no_body(server, accept):
    run = "/v1/runs/" + server.run("f()", tools=tools("f"))["run"]
    for path in run, f"{run}/export", "/nothing":
        sent = get(b"Accept: " + accept, b"Connection: close", line=b"HEAD %s HTTP/1.1" % path.encode())
        with server.raw(sent) as connection, connection.makefile("rb") as reply:
            head, body = reply.read().split(b"\r\n\r\n", 1)
        assert (head.split()[1], body) == (b"404" if path == "/nothing" else b"200", b"")


def test_large_requests_may_follow_one_another(server):
    body = BODY + b" " * 200_000
    large = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    assert statuses(server.raw(large * 4 + LAST)) == [200] * 5


def test_damaged_requests_do_no_harm(server):
    chance = random.Random(1)
    for _ in range(500):
        sent = bytearray(WHOLE + chunked(b"13;a=b"))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(sent))
            sent[at : at + chance.randint(0, 3)] = chance.choice(
                [b"", b"\r\n", b"\0", b":", b"9", chance.randbytes(2)]
            )
        connection = server.raw(sent)
        connection.shutdown(socket.SHUT_WR)
        assert 500 not in statuses(connection)
    server.await_metric("connections", 1)


def test_paths_and_methods_are_those_of_the_openapi_file(server):
    assert json.loads(server.request("GET", "/openapi.json").text) == OPENAPI
    for path, item in OPENAPI["paths"].items():
        reply = server.request("PATCH", path)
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
