"""Bounds, fairness, expiry and stopping."""

import contextlib
import signal

import pytest

from cli.command import wait_until
from service.client import Server, answers, finish, post_over, tools
from service.soak import soak

SLEEP = ("POST", "/v1/run", {"source": "import time; time.sleep(50)"})
SPIN = ("POST", "/v1/run", {"source": "while True: pass"})


def overloaded(reply):
    assert reply.headers["Retry-After"] == "1"
    return reply.refusal(429)


def test_requests_at_work_are_bounded():
    with Server("--max-running", 2) as server:
        sleepers = [server.begin(*SLEEP) for _ in range(2)]
        server.await_metric("running", 2)
        assert "requests at work" in overloaded(server.post("/v1/run", source="1"))
        assert server.request("GET", "/healthz").status == 200
        for sleeper in sleepers:
            sleeper.close()
        server.await_metric("running", 0)
        assert server.run("1")["ok"]


def test_sessions_and_waiting_runs_are_bounded():
    with Server("--max-sessions", 2) as server:
        session, waiting = server.session(), server.run("f()", tools=tools("f"))
        assert (server.metric("sessions"), server.metric("waiting_runs")) == (1, 1)
        overloaded(server.post("/v1/sessions"))
        overloaded(server.post(f"{session}/fork"))
        overloaded(server.post("/v1/run", source="f()", tools=tools("f")))
        assert server.run("1")["ok"]
        server.answer(waiting, 1)
        server.session()


def test_connections_are_bounded_and_idle_ones_give_way():
    with Server("--max-connections", 2) as server:
        idle = server.connect()
        post_over(idle, "/v1/run", source="1")
        with server.raw(), server.raw():
            assert idle.sock.recv(1) == b""
            assert "connections" in overloaded(server.request("GET", "/healthz"))
        idle.close()


def test_what_is_idle_expires_and_what_is_in_use_does_not():
    with Server("--idle", 1.5) as server:
        idle, used, waiting = server.session(), server.session(), server.run("f()", tools=tools("f"))
        assert server.turn(used, "import time; time.sleep(2.5); 1")["ok"]
        assert server.request("GET", used).status == 200
        server.request("GET", idle).refusal(404)
        server.request("GET", f"/v1/runs/{waiting['run']}").refusal(404)
        server.await_metric("sessions", 0)


def test_endless_loops_do_not_keep_other_runs_out():
    with Server("--workers", 1, "--cpu", "inf", "--wall", "inf") as server:
        loops = [server.begin(*SPIN) for _ in range(8)]
        server.await_metric("running", 8)
        assert server.run("1 + 1")["value"] == 2
        assert server.run(SPIN[2]["source"], limits={"cpu": 0.05})["error"]["kind"] == "cpu"
        assert server.metric("running") == 8
        for loop in loops:
            loop.close()


def test_at_the_memory_bound_the_largest_runs_are_ended():
    bomb = "import time\nxs = [b'x' * (1 << 20) for _ in range(400)]\ntime.sleep(50)"
    with Server("--total-memory", 256) as server:
        bystander = server.session()
        server.turn(bystander, "x = 1")
        for connection in [server.begin("POST", "/v1/run", {"source": bomb}) for _ in range(6)]:
            error = finish(connection).json(200, "Result")["error"]
            assert (error["kind"], "the service ran out" in error["message"]) == ("memory", True)
        with open(f"/proc/{server.process.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak < 600 << 10
        wait_until(lambda: server.metric("memory_bytes") < 128 << 20)
        assert server.turn(bystander, "x")["value"] == 1


def test_sessions_that_fill_the_memory_stop_new_work_until_they_go():
    with Server("--total-memory", 256) as server:
        sessions = []
        while (reply := server.post("/v1/sessions")).status == 201:
            assert len(sessions) < 200
            sessions.append("/v1/sessions/" + reply.json(201, "NewSession")["session"])
            server.post(f"{sessions[-1]}/run", source="import os; noise = os.urandom(8 << 20)")
        assert "short of memory" in overloaded(reply)
        assert {server.request("DELETE", session).status for session in sessions} == {204}
        wait_until(lambda: server.post("/v1/run", source="1").status == 200)


def test_ten_thousand_runs_wait_at_once():
    with Server() as server, contextlib.closing(server.connect()) as connection:
        program = {"source": "n, f(n)", "tools": tools("f")}
        runs = [post_over(connection, "/v1/run", **program, inputs={"n": n})[1] for n in range(10_000)]
        assert server.metric("waiting_runs") == 10_000
        assert server.resources()[0] < 10_000
        for n, waiting in list(enumerate(runs))[::5]:
            _, ran = post_over(connection, f"/v1/runs/{waiting['run']}/answers", **answers(waiting, -n))
            assert ran["value"] == [n, -n]
        assert server.metric("waiting_runs") == 8000


def test_sigterm_lets_requests_finish_and_takes_no_more():
    with Server() as server:
        idle, unused = server.connect(), server.raw()
        post_over(idle, "/v1/sessions")
        working = server.begin("POST", "/v1/run", {"source": "import time; time.sleep(1); 7"})
        server.await_metric("running", 1)
        server.process.terminate()
        assert idle.sock.recv(1) == unused.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.raw()
        reply = finish(working)
        assert (reply.json(200, "Result")["value"], reply.headers["Connection"]) == (7, "close")
        assert server.process.wait(20) == 0
        idle.close()
        unused.close()


@pytest.mark.parametrize(
    ("drain", "signals"), [(0.1, [signal.SIGTERM]), (100, [signal.SIGTERM, signal.SIGINT])]
)
def test_the_drain_ends_in_time_or_at_a_second_signal(drain, signals):
    with Server("--drain", drain) as server:
        working = server.begin(*SLEEP)
        server.await_metric("running", 1)
        for number in signals:
            server.process.send_signal(number)
        assert finish(working).json(200, "Result")["error"]["kind"] == "cancelled"
        assert server.process.wait(20) == 0


def test_metrics_count_what_happened():
    with Server() as server:
        server.answer(server.run("f()", tools=tools("f")), 1)
        server.run("1 / 0")
        server.post("/v1/run")
        assert server.metric("request_seconds_bucket", le="+Inf") == 4
        assert [server.metric("runs_total", outcome=kind) for kind in ("ok", "paused", "exception")] == [
            1,
            1,
            1,
        ]
        assert (server.metric("requests_total", status="400"), server.metric("tool_calls_total")) == (1, 1)
        assert server.metric("run_cpu_seconds_total") > 0


def test_a_moment_of_the_soak():
    done, _ = soak(seconds=3, rate=1000, kill_every=1)
    assert done["fresh"]
