"""Sessions over HTTP, in memory and in each kind of database."""

import base64
import random
import urllib.parse

import pytest

import isolet
from service.client import Server, finish, tools


@pytest.fixture
def server(any_server):
    return any_server


def copy_of(server, reply):
    return "/v1/sessions/" + reply.json(201, "NewSession")["session"]


def test_state_lasts_and_a_limit_rolls_back(server):
    session = server.session(limits={"cpu": 0.3})
    server.turn(session, "xs = [n]", inputs={"n": 1}, files={"a": "kept"})
    assert not server.turn(session, "xs.append(2); 1 / 0")["rolled_back"]
    stopped = server.turn(session, "xs.append(3)\nwhile True: pass")
    assert (stopped["rolled_back"], "0.3 s" in stopped["error"]["message"]) == (True, True)
    assert server.turn(session, "xs, open('a').read()")["value"] == [[1, 2], "kept"]
    assert server.request("DELETE", session).status == 204
    assert "no such session" in server.post(f"{session}/run", source="1").refusal(404)


def test_files_are_listed_and_read_between_turns_and_in_a_pause(server):
    session = server.session(tools=tools("f"))
    server.turn(session, "import os; os.symlink('/usr', 'link')", files={'a/"é".txt': "tea"})
    waiting = server.turn(session, r"open('b', 'wb').write(b'\xff'); f()")
    assert server.request("GET", f"{session}/files").json(200, "FileSizes")["files"] == {
        'a/"é".txt': 3,
        "b": 1,
    }
    for path, content in (('a/"é".txt', "tea"), ("b", {"$py:bytes": "/w=="})):
        assert server.post(f"{session}/read", path=path).json(200, "FileContent")["content"] == content
    for path in ("", "a", "absent", "link", "../usr"):
        assert "has no file" in server.post(f"{session}/read", path=path).refusal(404)
    assert "path" in server.post(f"{session}/read", path="b\0").refusal(400)
    assert server.answer(waiting, 1)["value"] == 1


def test_files_come_and_go_as_plain_bytes(server):
    session, content = server.session(tools=tools("f")), random.Random(0).randbytes(300_000)
    name = "a b/é'\"\\+%?#\n.html"
    path = f"{session}/files/{urllib.parse.quote(name)}"
    server.turn(session, "import os; os.chdir('/tmp'); before = {*globals(), 'before'}")
    assert [server.request("PUT", path, body).status for body in (b"{", content)] == [204, 204]
    assert server.request("PUT", f"{session}/files/empty").status == 204
    assert (
        server.turn(session, "os.path.getsize('/workspace/' + name)", inputs={"name": name})["value"]
        == 300_000
    )
    reply = server.request("GET", path)
    assert (reply.body, reply.headers["Content-Type"]) == (content, "application/octet-stream")
    assert server.request("DELETE", path).status == 204
    assert server.request("GET", f"{session}/files").json(200, "FileSizes") == {"files": {"empty": 0}}
    assert server.turn(session, "[*{*globals()} - before]")["value"] == ["name"]
    for method in "GET", "DELETE":
        for absent in path, f"{session}/files/", f"{session}/files/%2E%2E/usr":
            assert "has no file" in server.request(method, absent).refusal(404)
    for wrong, words in ("../x", '".." part'), ("a%00", "NUL"), ("%ff", "UTF-8"), ("empty/x", "not a folder"):
        assert words in server.request("PUT", f"{session}/files/{wrong}", b"x").refusal(400)
    server.turn(session, "f()")
    assert "waits for answers" in server.request("PUT", path, b"x").refusal(409)
    assert server.request("GET", f"{session}/files/empty").body == b""


def test_a_program_has_no_say_in_deleting_a_file(server):
    session = server.session()
    server.turn(
        session, "import builtins, posix; posix.unlink = builtins.__import__ = print", files={"a/b": ""}
    )
    assert server.request("DELETE", f"{session}/files/a//b").status == 204
    twin = copy_of(server, server.post(f"{session}/fork"))
    assert server.request("GET", f"{twin}/files").json(200, "FileSizes") == {"files": {}}


def test_sessions_are_listed(any_state):
    with Server(*any_state) as server:
        assert server.request("GET", "/v1/sessions").json(200, "Sessions") == {"sessions": []}
        idle, gone, busy = (server.session(tools=tools("f")) for _ in range(3))
        server.request("DELETE", gone)
        server.run("f()", tools=tools("f"))
        run = server.turn(busy, "f()")["run"]
        assert server.request("GET", "/v1/sessions").json(200, "Sessions")["sessions"] == [
            {"session": idle[-32:]},
            {"session": busy[-32:], "run": run},
        ]


def test_the_tools_of_a_turn_are_for_that_turn(server):
    session = server.session(tools=tools("f"))
    assert server.answer(server.turn(session, "g()", tools=tools("g")), 1)["value"] == 1
    assert server.answer(server.turn(session, "f()"), 2)["value"] == 2
    assert not server.turn(session, "g()")["ok"]


def test_a_waiting_turn_is_answered_or_deleted_before_the_next(server):
    session = server.session(tools=tools("f"))
    server.turn(session, "x = 1")
    waiting = server.turn(session, "x = 2; f()")
    assert "waits for answers" in server.post(f"{session}/run", source="x").refusal(409)
    assert server.request("GET", session).json(200, "Session")["run"] == waiting["run"]
    assert server.request("DELETE", f"/v1/runs/{waiting['run']}").status == 204
    server.request("GET", f"/v1/runs/{waiting['run']}").refusal(404)
    assert "run" not in server.request("GET", session).json(200, "Session")
    assert server.turn(session, "x")["value"] == 1


def test_the_answers_of_one_turn_cannot_reach_the_next(server):
    session = server.session(tools=tools("f"))
    first = server.turn(session, "f()")
    server.answer(first, 1)
    second = server.turn(session, "f()")
    server.post(f"/v1/runs/{first['run']}/answers", answers=[{"id": 1, "value": 1}]).refusal(404)
    assert server.answer(second, 1)["value"] == 1


def test_a_busy_session_refuses_and_a_lost_client_rolls_back(server):
    session = server.session()
    server.turn(session, "x = 1")
    connection = server.begin("POST", f"{session}/run", {"source": "x = 2\nwhile True: pass"})
    server.await_metric("running", 1)
    assert "still at work" in server.post(f"{session}/run", source="x").refusal(409)
    connection.close()
    assert server.turn(session, "x")["value"] == 1


def test_deleting_a_session_cancels_its_turn(server):
    session = server.session()
    connection = server.begin("POST", f"{session}/run", {"source": "import time; time.sleep(50)"})
    server.await_metric("running", 1)
    server.request("DELETE", session)
    assert finish(connection).json(200, "Result")["error"]["kind"] == "cancelled"


def test_a_fork_is_independent_even_in_the_middle_of_a_turn(server):
    session = server.session(tools=tools("f"))
    server.turn(session, "xs = [0]")
    early = copy_of(server, server.post(f"{session}/fork"))
    waiting = server.turn(session, "xs.append(g())", tools=tools("g"))
    forked = server.post(f"{session}/fork")
    server.answer(waiting, 1)
    server.answer(forked.json(201, "NewSession"), 2)
    sessions = (early, session, copy_of(server, forked))
    assert [server.turn(each, "xs")["value"] for each in sessions] == [[0], [0, 1], [0, 2]]


def test_an_export_carries_state_tools_and_limits(server):
    with Server() as first:
        session = first.session(tools=tools("f"), limits={"cpu": 0.3})
        first.turn(session, "numbers = iter(range(9)); next(numbers)")
        exported = first.request("GET", f"{session}/export").json(200, "Export")
    session = copy_of(server, server.post("/v1/sessions/import", **exported))
    assert server.turn(session, "f(next(numbers))\nwhile True: pass")["pending"][0]["args"] == [1]
    assert exported["limits"] == {"cpu": 0.3}
    with isolet.Session.load(base64.b64decode(exported["state"])) as local:
        assert local.run("next(numbers)").value == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda state: "@", "state must be Base64"),
        (lambda state: "", "not a saved"),
        (lambda state: state[:60], "truncated"),
        (lambda state: state, "state holds no run"),
    ],
)
def test_a_wrong_import_leaves_nothing(damage, words):
    with Server("--max-sessions", 2) as server:
        state = server.request("GET", f"{server.session()}/export").json(200, "Export")["state"]
        assert words in server.post("/v1/runs/import", state=damage(state)).refusal(400)
        server.session()


def test_sessions_that_gave_up_their_isolates_go_on(server):
    sessions = [server.session() for _ in range(200)]
    for number, session in enumerate(sessions):
        server.post(f"{session}/run", source=f"numbers = iter(range({number}, 999)); next(numbers)")
    assert server.request("GET", f"{sessions[0]}/files").json(200, "FileSizes") == {"files": {}}
    assert [server.turn(session, "next(numbers)")["value"] for session in sessions] == list(range(1, 201))
