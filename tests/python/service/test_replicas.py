"""Several replicas on one PostgreSQL."""

import contextlib
import http.client
import itertools
import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.command import wait_until, write_tools
from service.client import GATE, Server, answers, finish, keyed, tools, write_tenants
from service.nginx import nginx
from service.postgres import free_address


@pytest.fixture
def pair(tmp_path, postgres):
    options = ("--state", postgres.database(), "--tools", write_tools(tmp_path, gate=GATE))
    with Server(*options) as one, Server(*options) as two:
        yield one, two


def test_any_replica_serves_any_id(pair):
    one, two = pair
    session = one.session(tools=tools("f"))
    two.turn(session, "xs = []")
    for number, (first, second) in enumerate([(one, two), (two, one), (one, one), (two, two)]):
        waiting = first.turn(session, "xs.append(f()); xs")
        assert second.answer(waiting, number)["value"] == [*range(number + 1)]
        assert first.answer(waiting, number) == second.answer(waiting, number)
    assert two.request("DELETE", f"/v1/runs/{one.turn(session, 'xs.clear(); f()')['run']}").status == 204
    assert one.turn(session, "xs")["value"] == [0, 1, 2, 3]
    assert two.request("DELETE", session).status == 204
    one.request("GET", f"{session}/files").refusal(404)


def test_a_long_turn_keeps_the_other_replica_out_until_that_deletes_it(pair, tmp_path):
    one, two = pair
    session = one.session()
    working = one.begin("POST", f"{session}/run", {"source": "gate()"})
    wait_until((tmp_path / "calls").exists)
    time.sleep(6)  # longer than a claim that is not renewed
    assert "still at work" in two.post(f"{session}/run", source="1").refusal(409)
    assert two.request("DELETE", session).status == 204
    assert "was deleted" in finish(working).refusal(409)


def test_a_request_is_cancelled_from_the_other_replica_by_its_key(pair, tmp_path):
    working = pair[0].begin("POST", "/v1/run", {"source": "gate()"}, keyed("k"))
    wait_until((tmp_path / "calls").exists)
    assert pair[1].request("DELETE", "/v1/requests/k").status == 204
    assert "was cancelled" in finish(working).refusal(409)


def test_a_replica_that_was_frozen_cannot_commit_over_another(pair, tmp_path):
    one, two = pair
    session = one.session()
    one.turn(session, "xs = []")
    late = one.begin("POST", f"{session}/run", {"source": "xs.append('late'); gate()"})
    wait_until((tmp_path / "calls").exists)
    one.process.send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        wait_until(lambda: two.post(f"{session}/run", source="xs.append('other')").status == 200)
    finally:
        one.process.send_signal(signal.SIGCONT)
    assert "nothing was saved" in finish(late).refusal(409)
    assert [each.turn(session, "xs")["value"] for each in pair] == [["other"]] * 2


def test_racing_turns_are_each_committed_or_refused(pair):
    session = pair[0].session()
    pair[0].turn(session, "xs = []")
    with ThreadPoolExecutor(6) as pool:
        replies = [
            *pool.map(lambda n: pair[n % 2].post(f"{session}/run", source=f"xs.append({n})"), range(300))
        ]
    assert {reply.status for reply in replies} == {200, 409}
    assert sorted(pair[1].turn(session, "xs")["value"]) == [
        n for n, it in enumerate(replies) if it.status == 200
    ]


def test_quotas_count_what_every_replica_did(tmp_path, postgres):
    options = ("--state", postgres.database(), *write_tenants(tmp_path, a="quota-sessions = 1"))
    with Server(*options) as one, Server(*options) as two:
        one.using("a").turn(one.using("a").session(), "1")
        wait_until(lambda: two.using("a").usage()["runs"] == 1)
        assert two.using("a").post("/v1/sessions").code(429) == "quota_sessions"


# ---- Under load, while replicas and the database die ----


class Caller:
    """Works on one session through the proxy, and repeats each request until it has a final reply."""

    def __init__(self, address, name):
        self.address, self.name = address, name
        self.keys = (f"{name}-{number}" for number in itertools.count())
        self.acknowledged, self.repeats = [], 0
        self.session = "/v1/sessions/" + self.post("/v1/sessions", {"tools": tools("ask")})["session"]
        self.turn("log = []")

    def post(self, path, body, has_key=True):
        headers = {"Authorization": "Bearer a"} | (keyed(next(self.keys)) if has_key else {})

        def attempt():
            connection = http.client.HTTPConnection(*self.address, timeout=60)
            connection.request("POST", path, json.dumps(body), headers)
            reply = finish(connection)
            again = reply.status == 502 or "Retry-After" in reply.headers
            self.repeats += again
            return None if again else reply

        return json.loads(wait_until(attempt, 120).text)

    def turn(self, source):
        return self.post(f"{self.session}/run", {"source": source})

    def work(self, stop):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            mark = f"{self.name}.{number}"
            result = self.turn(f"log.append({['', 'ask', 'act'][number % 3]}('{mark}')); len(log)")
            if result.get("pending"):
                result = self.post(f"/v1/runs/{result['run']}/answers", answers(result, mark), has_key=False)
            if number % 3 == 2 and (result["error"] or {}).get("code") == "outcome_unknown":
                continue
            self.acknowledged.append(mark)
            assert result.get("value") == len(self.acknowledged), result


def test_no_turn_is_lost_or_repeated_behind_nginx(tmp_path, postgres):
    write_tools(tmp_path, act="jq '.args[0]' | tee -a acts")
    options = ("--state", postgres.database(), *write_tenants(tmp_path, a="tools = tools.json"))
    addresses, draw, stop = [free_address(), free_address()], random.Random(0), threading.Event()
    with contextlib.ExitStack() as stack:

        def start(host, port):
            return stack.enter_context(Server(*options, "--listen", f"{host}:{port}"))

        def let_them_work(turns):
            goal = sum(len(caller.acknowledged) for caller in callers) + turns
            wait_until(
                lambda: sum(len(it.acknowledged) for it in callers) >= goal or any(it.done() for it in jobs)
            )

        replicas = [start(*address) for address in addresses]
        proxy = stack.enter_context(nginx(tmp_path, addresses))
        callers = [Caller(proxy, name) for name in "abcdefghijkl"]
        pool = stack.enter_context(ThreadPoolExecutor(len(callers)))
        stack.callback(stop.set)
        jobs = [pool.submit(caller.work, stop) for caller in callers]
        for step in range(10):
            let_them_work(draw.randrange(20, 100))
            if step % 5 == 3:
                postgres.crash()
                postgres.start()
            else:
                victim = draw.randrange(2)
                replicas[victim].kill()
                replicas[victim] = start(*addresses[victim])
        let_them_work(50)
        stop.set()
        for caller, job in zip(callers, jobs, strict=True):
            job.result()
            assert caller.turn("log")["value"] == caller.acknowledged
    acts = (tmp_path / "acts").read_text().split()
    assert len(acts) == len(set(acts)) > 100
    assert sum(caller.repeats for caller in callers) > 10
