"""Tokens, foreign pages and the log."""

import os
import re

import pytest

from cli.command import refusal
from service.client import Server, tools

RUN = ("POST", "/v1/run", {"source": "1"})


@pytest.fixture(scope="module")
def guarded():
    with Server(token="s3cret") as server:
        server.headers = {}
        yield server


@pytest.mark.parametrize(
    "given", ["", "Bearer", "Bearer ", "Bearer s3cre", "Bearer s3crets", "Basic s3cret", "s3cret"]
)
def test_a_wrong_token_is_refused(guarded, given):
    reply = guarded.request(*RUN, {"Authorization": given})
    assert "token" in reply.refusal(401)
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_token_opens_everything_under_any_name(guarded):
    headers = {"Authorization": "bearer s3cret", "Host": "isolet.example", "Origin": "https://app.example"}
    assert guarded.request(*RUN, headers).status == 200
    paths = ("/", "/healthz", "/openapi.json", "/metrics", "/v1/sessions/x", "/nothing")
    assert [guarded.request("GET", path).status for path in paths] == [200, 200, 200, 401, 401, 401]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (b"Authorization: \t Bearer s3cret \t ", 200),
        (b"Authorization: Bearer s3\r\nAuthorization: cret", 401),
        (b"Authorization: Bearer s3cret\r\nAuthorization:", 401),
        (b"Authorization-Of-Another-Kind: Bearer s3cret", 401),
        (b"Transfer-Encoding: chunked\r\n\r\n0\r\nAuthorization: Bearer s3cret", 401),
    ],
)
def test_the_token_is_the_value_of_one_header(guarded, headers, status):
    with guarded.raw(b"GET /metrics HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n" % headers) as peer:
        assert peer.recv(12) == b"HTTP/1.1 %d" % status


def test_with_a_token_an_old_health_check_needs_no_host(guarded):
    with guarded.raw(b"GET /healthz HTTP/1.0\r\n\r\n") as peer:
        assert peer.recv(12) == b"HTTP/1.1 200"


def test_a_body_is_not_read_without_the_token(guarded):
    for line in b"POST /v1/run", b"GET /healthz":
        with guarded.raw(
            line + b" HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\nExpect: 100-continue\r\n\r\n"
        ) as peer:
            assert peer.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:9", "127.1.2.3", "[::1]:9", "[::1]"])
def test_without_a_token_this_machine_is_served(server, host):
    assert server.request(*RUN, {"Host": host, "Origin": f"http://{host}"}).status == 200


@pytest.mark.parametrize("host", ["", "a.example", "localhost.example", "127.0.0.1.example", "[::2]"])
def test_without_a_token_a_foreign_host_is_refused(server, host):
    assert "Host" in server.request("GET", "/healthz", None, {"Host": host}).refusal(403)


@pytest.mark.parametrize("origin", ["null", "http://a.example", "http://127.0.0.1:9", "{url}.example"])
def test_without_a_token_a_foreign_origin_is_refused(server, origin):
    assert "Origin" in server.request(*RUN, {"Origin": origin.format(url=server.url)}).refusal(403)


@pytest.mark.parametrize(
    ("target", "host", "origin", "status"),
    [
        ("localhost:9", "a.example", "localhost:9", 200),
        ("a.example", "localhost", "localhost", 403),
        ("a.example", "localhost", "a.example", 403),
        ("localhost", "a.example", "a.example", 403),
    ],
)
def test_the_host_of_a_whole_url_is_the_one_that_counts(server, target, host, origin, status):
    sent = f"GET http://{target}/healthz HTTP/1.1\r\nHost: {host}\r\nOrigin: http://{origin}\r\n\r\n"
    with server.raw(sent.encode()) as peer:
        assert peer.recv(12) == b"HTTP/1.1 %d" % status


def test_it_does_not_start_unguarded_or_misconfigured(server):
    env = {name: value for name, value in os.environ.items() if name != "ISOLET_TOKEN"}
    local = ("serve", "--listen", "127.0.0.1:0")
    assert "set ISOLET_TOKEN" in refusal(2, "serve", "--listen", "0.0.0.0:0", env=env)
    for token in "", "two words", "line\n":
        assert "ISOLET_TOKEN must be" in refusal(2, *local, env=env | {"ISOLET_TOKEN": token})
    assert "needs an address and a port" in refusal(2, "serve", "--listen", "127.0.0.1:99999")
    assert "already in use" in refusal(2, "serve", "--listen", f"127.0.0.1:{server.port}")
    assert "from 256 up" in refusal(2, *local, "--total-memory", 100)
    assert "Python starts with" in refusal(2, *local, "--memory", 1)


def test_ids_are_random_and_of_one_kind(server):
    ids = [server.session().rpartition("/")[2] for _ in range(40)]
    assert all(len({id[place] for id in ids}) > 4 for place in range(32))
    for path in f"/v1/runs/{ids[0]}", f"/v1/sessions/{ids[0][:-1]}", f"/v1/sessions/{ids[0][:-1]}g":
        server.request("GET", path).refusal(404)


def test_the_log_holds_no_text_of_a_caller_or_a_guest():
    with Server("--log") as server:
        waiting = server.run("import sys; print('\\nisolet: x', file=sys.stderr); f()", tools=tools("f"))
        server.answer(waiting, 1)
        server.request("GET", "/%0aisolet:%20x")
        lines = [re.sub(r" [\d.]+ ms$", "", line) for line in server.log().splitlines()[1:]]
    assert lines == [
        "isolet: POST /v1/run 200",
        "isolet: POST /v1/runs/{run}/answers 200",
        "isolet: GET - 404",
    ]
