"""The audit log, and the ids that tie it to a caller's own."""

import datetime
import json

import pytest

from cli.command import wait_until, write_tools
from service.client import EVENTS, Server, tools, write_tenants

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def test_a_line_tells_who_did_what_and_holds_no_content(tmp_path, any_state):
    log = tmp_path / "audit.log"
    write_tools(tmp_path, act="echo 1")
    with Server(*any_state, "--audit", log, *write_tenants(tmp_path, acme="tools = tools.json")) as server:
        tenant, name = server.using("acme"), 'f\n"'
        headers = {"X-Request-Id": 'r "1"', "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}
        body = {"source": f"act('secret'); act(); tool({name!r}, 'secret')", "tools": tools(name)}
        waiting = tenant.request("POST", "/v1/run", body, headers).json(200, "Result")
        tenant.answer(waiting, "secret")
        session = tenant.session()
        tenant.request("DELETE", session)
        stranger = server.using("secret").request("GET", "/secret")
        server.request("GET", "/healthz")
        first, *rest = lines_of(log)
    assert "secret" not in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600
    assert 0 < first.pop("cpu") <= first.pop("seconds")
    assert datetime.datetime.fromisoformat(first.pop("time")).year > 2020
    assert first == {
        "tenant": "acme",
        "request_id": 'r "1"',
        "trace_id": TRACE,
        "method": "POST",
        "route": "/v1/run",
        "status": 200,
        "outcome": "paused",
        "new_run": waiting["run"],
        "tools": {"act": 2},
        "pending": {name: 1},
    }
    expected = [
        {"run": waiting["run"], "outcome": "ok", "tools": {name: 1}},
        {"new_session": session[-32:], "status": 201},
        {"session": session[-32:], "method": "DELETE", "status": 204},
        {"tenant": None, "error": "unauthorized", "request_id": stranger.headers["X-Request-Id"]},
    ]
    assert [
        {name: line.get(name) for name in it} for line, it in zip(rest, expected, strict=True)
    ] == expected


def test_content_is_there_if_the_operator_asks(tmp_path):
    with Server("--audit", tmp_path / "log", "--audit-content") as server:
        server.run("1\nf('é', k=2)", tools=tools("f"))
    (line,) = lines_of(tmp_path / "log")
    assert (line["source"], line["calls"]) == (
        "1\nf('é', k=2)",
        [{"name": "f", "args": ["é"], "kwargs": {"k": 2}}],
    )


def test_a_run_whose_client_went_is_logged_in_the_file_that_sighup_opened(tmp_path):
    log = tmp_path / "log"
    with Server("--audit", log) as server:
        connection = server.begin("POST", "/v1/run", {"source": "import time; time.sleep(50)"})
        server.await_metric("running", 1)
        log.rename(tmp_path / "old")
        server.process.send_signal(1)
        wait_until(log.exists)
        connection.close()
        (line,) = wait_until(lambda: lines_of(log))
    assert (line["outcome"], line["client_gone"]) == ("cancelled", True)


def test_lines_that_cannot_be_written_are_counted():
    with Server("--audit", "/dev/full") as server:
        assert server.run("1")["ok"]
        assert (server.metric("audit_lines_lost_total"), server.log().count("audit log")) == (1, 1)


@pytest.mark.parametrize(
    "parent",
    [
        "",
        "x" * 2000,
        f"00-{TRACE.upper()}-00f067aa0ba902b7-01",
        f"00-{'0' * 32}-00f067aa0ba902b7-01",
        f"00-{TRACE}-{'0' * 16}-01",
        f"ff-{TRACE}-00f067aa0ba902b7-01",
        f"00-{TRACE}-00f067aa0ba902b7-01-more",
    ],
    ids=range(7),
)
def test_a_wrong_traceparent_is_passed_over(tmp_path, parent):
    with Server("--audit", tmp_path / "log") as server:
        assert server.request("GET", "/v1/sessions", None, {"traceparent": parent}).status == 200
    assert "trace_id" not in lines_of(tmp_path / "log")[0]


def test_a_request_id_comes_back_with_every_kind_of_reply(server):
    for path, headers in ("/v1/run", {}), ("/v1/run", EVENTS), ("/absent", {}):
        reply = server.request("POST", path, {"source": "1"}, headers | {"X-Request-Id": "a-1"})
        assert reply.headers["X-Request-Id"] == "a-1"
    for unfit in "x" * 2000, "é":
        reply = server.request("GET", "/healthz", None, {"X-Request-Id": unfit})
        assert (reply.status, reply.headers["X-Request-Id"]) == (200, None)
