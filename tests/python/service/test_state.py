"""What --state keeps, and what an Idempotency-Key prevents, on one replica."""

import contextlib
import random
import resource
import sqlite3

import pytest

from cli.command import refusal, wait_until, write_tools
from service.client import EVENTS, GATE, Server, answers, finish, keyed, tools

NOISE = random.Random(0).randbytes(5 << 20)
SERVE = ("serve", "--listen", "127.0.0.1:0", "--state")


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def patiently(server, *request):
    """The reply to a request that is repeated for as long as the service says to."""
    return wait_until(lambda: "Retry-After" not in (reply := server.request(*request)).headers and reply)


def stored(server):
    return server.usage()["quotas"]["stored"]["used"]


# ---- What is kept ----


def test_what_was_acknowledged_survives_a_kill(state):
    with Server(*state) as server:
        session = server.session(tools=tools("f"), limits={"cpu": 0.3}, env={"A": "b"})
        server.turn(session, "numbers = iter(range(9)); next(numbers)")
        server.request("PUT", f"{session}/files/a", NOISE)
        twin = "/v1/sessions/" + server.post(f"{session}/fork").json(201, "NewSession")["session"]
        turn = server.turn(session, "g(next(numbers)), g()", tools=tools("g"))
        first = server.run("print('x' * 200_000); f() + f()", tools=tools("f"))
        assert server.request("GET", f"/v1/runs/{first['run']}").json(200, "Result") == first
        second = server.answer(first, 1)
        gone = server.session()
        server.request("DELETE", gone)
        server.kill()
    with Server(*state) as server:
        assert (server.metric("sessions"), server.metric("waiting_runs")) == (2, 2)
        server.request("GET", gone).refusal(404)
        assert server.answer(first, 1) == second
        assert server.answer(second, 2)["value"] == 3
        assert server.request("GET", session).json(200, "Session")["run"] == turn["run"]
        assert server.answer(server.answer(turn, 5), 6)["value"] == [5, 6]
        assert server.request("GET", f"{twin}/files/a").body == NOISE
        assert server.turn(twin, "import os; f(next(numbers), os.environ['A'])")["pending"][0]["args"] == [
            1,
            "b",
        ]
        assert "0.3 s" in server.turn(session, "while True: pass")["error"]["message"]


def test_a_session_that_outgrew_its_journal_survives(state):
    with Server(*state, "--max-journal", 0.01) as server:
        session = server.session()
        server.turn(session, "xs = []")
        for _ in range(5):
            server.turn(session, "xs.append(len(text))", inputs={"text": "x" * 6000})
        server.kill()
    with Server(*state, "--max-journal", 0.01) as server:
        assert server.request("GET", session).json(200, "Session")["portable"] is False
        assert server.turn(session, "xs")["value"] == [6000] * 5


def test_a_turn_writes_what_it_added(tmp_path):
    path = tmp_path / "state.db"
    with Server("--state", path) as server:
        session = server.session(tools=tools("f", description="x" * 10_000))
        server.request("PUT", f"{session}/files/a", NOISE)
        server.turn(session, "n = 0")
        rows = "SELECT rowid, part, place, length(bytes) FROM isolet_parts ORDER BY rowid"
        before = sql(path, rows)
        server.turn(session, "n += 1")
        *same, (_, _, _, size) = sql(path, rows)
        assert (same, size < 1000) == (before, True)


def test_the_pieces_of_a_long_session_are_joined_now_and_then(state):
    with Server(*state) as server:
        session = server.session()
        server.turn(session, "n = 0; globals().update({f'name{k}': k for k in range(300)})")
        for _ in range(200):
            server.turn(session, "n += 1")
        assert stored(server) < 300_000
    with Server(*state) as server:
        assert server.turn(session, "n")["value"] == 200


def test_sessions_expire_unless_they_are_used_or_at_work(state):
    with Server(*state, "--idle", 2) as server:
        idle, read, busy = (server.session() for _ in range(3))
        working = server.begin("POST", f"{busy}/run", {"source": "import time; time.sleep(4); 1"})
        wait_until(
            lambda: server.request("GET", read).json(200, "Session") and server.metric("sessions") == 2
        )
        server.request("GET", idle).refusal(404)
        assert finish(working).json(200, "Result")["value"] == 1
        wait_until(lambda: stored(server) == 0)


def test_a_delete_leaves_no_trace_in_the_file(tmp_path):
    def has_traces():
        return any(
            NOISE[at : at + 50] in file.read_bytes() for file in tmp_path.iterdir() for at in (500, 9000)
        )

    with Server("--state", tmp_path / "state.db") as server:
        session = server.session()
        server.request("PUT", f"{session}/files/a", NOISE[:50_000])
        server.request("POST", f"{session}/run", {"source": "open('a', 'rb').read()"}, keyed("k"))
        assert has_traces()
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
        server.request("DELETE", session)
        assert sql(tmp_path / "state.db", "SELECT * FROM isolet_parts") == []
        wait_until(lambda: not has_traces())


# ---- Faults ----


def test_a_full_disk_is_a_503_and_changes_nothing(tmp_path):
    with Server("--state", tmp_path / "state.db") as server:
        session = server.session()
        server.turn(session, "x = 1")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        reply = server.post(f"{session}/run", source="x = 2", inputs={"noise": NOISE[: 2 << 20].hex()})
        assert (reply.code(503), "is full" in reply.refusal(503)) == ("unavailable", True)
        assert server.turn(session, "x")["value"] == 1


def test_a_lost_database_is_a_503_and_changes_nothing(tmp_path, postgres):
    with Server("--state", postgres.database(), "--tools", write_tools(tmp_path, gate=GATE)) as server:
        session = server.session()
        server.turn(session, "x = 1")
        request = ("POST", f"{session}/run", {"source": "x = 2; gate()"}, keyed("k"))
        working = server.begin(*request)
        wait_until((tmp_path / "calls").exists)
        postgres.crash()
        try:
            (tmp_path / "go").touch()
            assert "nothing was saved; its tools may have acted" in finish(working).refusal(503)
            assert "cannot reach its database" in server.post("/v1/sessions").refusal(503)
            assert (server.run("1")["ok"], server.metric("database_up")) == (True, 0)
        finally:
            postgres.start()
        assert patiently(server, *request).code(409) == "outcome_unknown"
        assert patiently(server, "POST", f"{session}/run", {"source": "x"}).json(200, "Result")["value"] == 1


def test_damaged_state_is_refused_and_can_be_deleted(tmp_path):
    path = tmp_path / "state.db"
    with Server("--state", path) as server:
        session = server.session()
    sql(path, "UPDATE isolet_parts SET bytes = substr(bytes, 2)")
    with Server("--state", path) as server:
        assert "damaged" in server.post(f"{session}/run", source="1").refusal(500)
        assert server.request("DELETE", session).status == 204


def test_a_database_that_cannot_be_used_stops_the_start(tmp_path, postgres):
    path, url = tmp_path / "state.db", postgres.database()
    with Server("--state", path), Server("--state", url):
        assert "another service is using it" in refusal(2, *SERVE, path)
    sql(path, "INSERT INTO isolet_schema VALUES (99)")
    postgres.sql(url, "INSERT INTO isolet_schema VALUES (99)")
    (tmp_path / "notes").write_text("words " * 100)
    for address, words in (
        (path, "have version 99"),
        (url, "have version 99"),
        (tmp_path / "notes", "not a database"),
        (tmp_path / "absent/state.db", "No such file"),
        (postgres.url("absent"), "does not exist"),
        ("postgresql://me:hunter2@[", "not valid"),
        ("mysql://me:hunter2@db.invalid", "starts with postgresql://"),
    ):
        message = refusal(2, *SERVE, address)
        assert (words in message, "hunter2" in message) == (True, False), message
    assert (tmp_path / "notes").read_text() == "words " * 100


# ---- Running nothing twice ----


def test_a_request_with_a_key_runs_once(tmp_path, any_state):
    with Server(*any_state, "--tools", write_tools(tmp_path, gate=GATE)) as server:
        made = [server.request("POST", "/v1/sessions", None, keyed("make")) for _ in range(2)]
        assert [reply.headers["Idempotent-Replayed"] for reply in made] == [None, "true"]
        (session,) = {"/v1/sessions/" + reply.json(201, "NewSession")["session"] for reply in made}
        for path in "/v1/run", f"{session}/run":
            request = ("POST", path, {"source": "gate(), 'x' * 200_000"}, keyed(path))
            with contextlib.closing(server.begin(*request)):
                wait_until((tmp_path / "calls").exists)
                assert "still at work" in server.request(*request).refusal(409)
            (tmp_path / "go").touch()
            assert patiently(server, *request).json(200, "Result")["value"] == [5, "x" * 200_000]
            streamed = server.request(*request[:3], keyed(path) | EVENTS)
            assert (streamed.text[:13], streamed.headers["Idempotent-Replayed"]) == ("event: result", "true")
            assert "another path or body" in server.request("POST", path, {}, keyed(path)).refusal(422)
            assert (tmp_path / "calls").read_text() == "\n"
            (tmp_path / "calls").unlink(), (tmp_path / "go").unlink()


def test_a_refusal_does_not_use_a_key_up(any_server):
    any_server.request("POST", "/v1/run", {}, keyed("k")).refusal(400)
    assert any_server.request("POST", "/v1/run", {"source": "1"}, keyed("k")).status == 200
    for wrong in "", "x" * 256:
        assert "1 to 255" in any_server.request("POST", "/v1/run", {"source": "1"}, keyed(wrong)).refusal(400)


@pytest.mark.parametrize("acted", [True, False])
def test_a_repeat_after_a_kill_runs_only_what_cannot_have_acted(tmp_path, state, acted):
    options = (*state, "--tools", write_tools(tmp_path, gate=GATE))
    step = "gate()" if acted else "import time; time.sleep(2); 5"
    with Server(*options) as server:
        waiting = server.run(f"f(); {step}", tools=tools("f"))
        run = f"/v1/runs/{waiting['run']}"
        requests = [
            ("POST", f"{run}/answers", answers(waiting, 1)),
            ("POST", "/v1/run", {"source": step}, keyed("k")),
        ]
        connections = [server.begin(*request) for request in requests]
        server.await_metric("running", 2)
        wait_until(
            lambda: (
                not acted or ((tmp_path / "calls").exists() and (tmp_path / "calls").read_text() == "\n\n")
            )
        )
        server.kill()
    (tmp_path / "go").touch()
    with Server(*options) as server:
        for request, connection in zip(requests, connections, strict=True):
            connection.close()
            reply = patiently(server, *request)
            assert reply.code(409) == "outcome_unknown" if acted else reply.json(200, "Result")["value"] == 5
        if acted:
            assert server.post(f"{run}/answers", **answers(waiting, 2)).code(409) == "outcome_unknown"
            assert (tmp_path / "calls").read_text() == "\n\n"
        assert server.request("DELETE", run).status == 204


def test_what_a_drain_cuts_off_can_be_repeated(state):
    step = "import time; time.sleep(1.5); 5"
    with Server(*state, "--drain", 0.01) as server:
        waiting = server.run(f"f(); {step}", tools=tools("f"))
        requests = [
            ("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1)),
            ("POST", f"{server.session()}/run", {"source": step}, keyed("k")),
        ]
        connections = [server.begin(*request) for request in requests]
        server.await_metric("running", 2)
        server.process.terminate()
        assert all("is stopping" in finish(connection).refusal(503) for connection in connections)
        server.process.wait(20)
    with Server(*state) as server:
        assert [server.request(*request).json(200, "Result")["value"] for request in requests] == [5, 5]


def test_a_drain_that_cuts_off_a_command_leaves_the_outcome_unknown(tmp_path, state):
    with Server(*state, "--drain", 0.01, "--tools", write_tools(tmp_path, gate=GATE)) as server:
        working = server.begin("POST", f"{server.session()}/run", {"source": "gate()"}, keyed("k"))
        wait_until((tmp_path / "calls").exists)
        server.process.terminate()
        assert finish(working).code(503) == "outcome_unknown"
        server.process.wait(20)


def test_only_the_latest_keys_are_kept_in_memory():
    with Server() as server, contextlib.closing(server.connect()) as connection:

        def is_repeat(key):
            connection.request("POST", "/v1/run", b'{"source": "1"}', keyed(str(key)))
            response = connection.getresponse()
            return response.read() and response.headers["Idempotent-Replayed"]

        assert not any(map(is_repeat, range(11_500)))
        wait_until(lambda: not is_repeat(0))
        assert is_repeat(5000)
