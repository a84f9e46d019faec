"""Each quota, and the totals. The tenant `a` has the quota, and `b` must not notice."""

import contextlib
import random

from cli.command import wait_until
from service.client import Server, answers, finish, keyed, tools, write_tenants


@contextlib.contextmanager
def limited(folder, quota, *options):
    with Server(*options, *write_tenants(folder, a=quota, b=""), token="operator") as server:
        yield server.using("a")
        assert server.metric("tenant_quota_refusals_total", tenant="a") > 0
        assert server.metric("tenant_quota_refusals_total", tenant="b") == 0


def is_refused(tenant, reply, name):
    other = tenant.using("b")
    assert (reply.code(429), f"quota-{name}" in reply.refusal(429)) == (f"quota_{name}", True)
    return int(reply.headers["Retry-After"]) >= 1 and other.turn(other.session(), "1")["ok"]


def test_runs_at_once(tmp_path, any_state):
    with limited(tmp_path, "quota-running = 1", *any_state) as tenant:
        session = tenant.session()
        sleeper = tenant.begin("POST", f"{session}/run", {"source": "import time; time.sleep(50)"})
        wait_until(lambda: tenant.usage()["quotas"]["running"] == {"used": 1, "limit": 1})
        assert is_refused(tenant, tenant.post("/v1/run", source="1"), "running")
        assert tenant.request("DELETE", session).status == 204
        finish(sleeper)
        assert tenant.run("1")["ok"]


def test_requests_a_second(tmp_path):
    with limited(tmp_path, "quota-requests = 3") as tenant:
        replies = [tenant.request("GET", "/v1/sessions") for _ in range(30)]
        assert [reply.status for reply in replies[:3]] == [200] * 3
        assert is_refused(tenant, max(replies, key=lambda reply: reply.status), "requests")
        wait_until(lambda: tenant.post("/v1/run", source="1").status == 200)


def test_sessions(tmp_path, any_state):
    with limited(tmp_path, "quota-sessions = 2", *any_state) as tenant:
        session, waiting = tenant.session(), tenant.run("f()", tools=tools("f"))
        assert is_refused(tenant, tenant.post("/v1/sessions"), "sessions")
        assert is_refused(tenant, tenant.post(f"{session}/fork"), "sessions")
        tenant.answer(waiting, 1)
        tenant.request("DELETE", session)
        tenant.session(), tenant.session()


def test_memory(tmp_path):
    with limited(tmp_path, "quota-memory = 64") as tenant:
        error = tenant.run("import time; x = b'x' * (200 << 20); time.sleep(50)")["error"]
        assert (error["kind"], "quota-memory" in error["message"]) == ("memory", True)
        wait_until(lambda: tenant.post("/v1/run", source="1").status == 200)
        sessions = []
        while (reply := tenant.post("/v1/sessions")).status == 201:
            assert len(sessions) < 50
            sessions.append("/v1/sessions/" + reply.json(201, "NewSession")["session"])
            tenant.post(f"{sessions[-1]}/run", source="import os; noise = os.urandom(4 << 20)")
        assert is_refused(tenant, reply, "memory")
        assert {tenant.request("DELETE", session).status for session in sessions} == {204}
        wait_until(lambda: tenant.post("/v1/run", source="1").status == 200)


def test_stored_bytes(tmp_path, state):
    with limited(tmp_path, "quota-stored = 1", *state) as tenant:
        session = tenant.session()
        assert tenant.request("PUT", f"{session}/files/a", random.Random(0).randbytes(1 << 20)).status == 204
        assert is_refused(tenant, tenant.post(f"{session}/run", source="1"), "stored")
    with limited(tmp_path, "quota-stored = 1", *state) as tenant:
        assert is_refused(tenant, tenant.post("/v1/sessions"), "stored")
        assert len(tenant.request("GET", f"{session}/files/a").body) == 1 << 20
        tenant.request("DELETE", session)
        tenant.session()


def test_cpu_seconds_outlast_a_restart_and_end_with_their_period(tmp_path, state):
    quota = "quota-cpu = 0.3\nquota-period = 100000000000"
    with limited(tmp_path, quota, *state) as tenant:
        waiting = tenant.run("f()", tools=tools("f"))
        error = tenant.run("while True: pass")["error"]
        assert (error["kind"], "quota-cpu" in error["message"]) == ("cpu", True)
        assert is_refused(tenant, tenant.post("/v1/run", source="1"), "cpu")
    with limited(tmp_path, quota, *state) as tenant:
        assert is_refused(
            tenant, tenant.post(f"/v1/runs/{waiting['run']}/answers", **answers(waiting, 1)), "cpu"
        )
        write_tenants(tmp_path, a="quota-cpu = 0.3\nquota-period = 1", b="")
        tenant.reload()
        assert tenant.answer(waiting, 1)["value"] == 1
        wait_until(lambda: tenant.post("/v1/run", source="while True: pass").status == 429)
        wait_until(lambda: tenant.post("/v1/run", source="1").status == 200)


def test_a_repeat_gets_its_reply_at_a_quota(tmp_path, any_state):
    with limited(tmp_path, "quota-cpu = 0.1\nquota-period = 100000000000", *any_state) as tenant:
        waiting = tenant.run("f()", tools=tools("f"))
        answered = tenant.answer(waiting, 1)
        request = ("POST", "/v1/run", {"source": "while True: pass"})
        first = tenant.request(*request, keyed("k"))
        assert is_refused(tenant, tenant.request(*request, keyed("other")), "cpu")
        assert (tenant.request(*request, keyed("k")).text, tenant.answer(waiting, 1)) == (
            first.text,
            answered,
        )


def test_kept_replies_give_way_and_lock_nobody_out(tmp_path, any_state):
    quota = "quota-stored = 4" if any_state else "quota-memory = 64"
    with Server(*any_state, *write_tenants(tmp_path, a=quota)) as server:
        request = ("POST", "/v1/run", {"source": "import os; os.urandom(1 << 20).hex()"})
        replies = [server.using("a").request(*request, keyed(str(key))) for key in range(8)]
        assert {reply.status for reply in replies} == {200}
        wait_until(lambda: server.using("a").request(*request, keyed("0")).status == 409)
        assert server.using("a").request(*request, keyed("7")).body == replies[7].body


def test_copies_of_a_stored_reply_are_bounded(tmp_path, state):
    with Server(*state, *write_tenants(tmp_path, a="quota-memory = 100")) as server:
        tenant = server.using("a")
        waiting = tenant.run("import os; open('a', 'wb').write(os.urandom(9 << 20)); f()", tools=tools("f"))
        connections = [tenant.begin("GET", f"/v1/runs/{waiting['run']}") for _ in range(20)]
        responses = [connection.getresponse() for connection in connections]
        assert 1 <= [response.status for response in responses].count(200) < 10
        for connection in connections:
            connection.close()


def test_totals_are_each_tenants_and_outlast_a_restart(tmp_path, state):
    options = (*state, *write_tenants(tmp_path, a="", b=""))
    with Server(*options, token="operator") as server:
        tenant = server.using("a")
        tenant.answer(tenant.run("f()", tools=tools("f")), 1)
        assert server.metric("tenant_runs_total", tenant="a") == 1
    with Server(*options, token="operator") as server:
        server.using("a").run("1")
        both = server.request("GET", "/v1/usage").json(200, "Usage")["tenants"]
        assert [
            (it["tenant"], it["requests"], it["runs"], it["tool_calls"], it["cpu"] > 0) for it in both
        ] == [
            ("a", 3, 2, 1, True),
            ("b", 0, 0, 0, False),
        ]
        assert server.using("b").usage()["tenant"] == "b"
