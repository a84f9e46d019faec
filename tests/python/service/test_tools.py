"""Runs that wait for the caller's tools, and the operator's commands."""

import pytest

from cli.command import HANG, hanging_process, write_tools
from service.client import GATE, Server, answers, finish, tools

GATHER = "import asyncio; print(await asyncio.gather(f(1), f(2), f(3), return_exceptions=True))"


@pytest.fixture
def server(any_server):
    return any_server


def test_a_run_waits_as_often_as_it_needs(server):
    first = server.run("print('a'); x = f(1, k=(2,)); print('b'); open('o', 'w'); x + f(x)", tools=tools("f"))
    assert (first["ok"], first["error"], first["stdout"]) == (False, None, "a\n")
    assert first["pending"] == [{"id": 1, "name": "f", "args": [1], "kwargs": {"k": [2]}}]
    second = server.answer(first, 2**70)
    assert (second["run"], second["stdout"], second["pending"][0]["args"]) == (first["run"], "b\n", [2**70])
    last = server.answer(second, 1)
    assert (last["value"], last["pending"], last["files"], "run" in last) == (2**70 + 1, [], {"o": ""}, False)


def test_some_calls_may_be_left_and_some_may_fail(server):
    waiting = server.run(GATHER, tools=tools("f", **{"async": True}))
    rest = server.answer(waiting, None)
    assert rest["pending"] == waiting["pending"][1:]
    two, three = (call["id"] for call in rest["pending"])
    reply = server.post(
        f"/v1/runs/{rest['run']}/answers", answers=[{"id": three, "value": 3}, {"id": two, "error": "no"}]
    )
    assert reply.json(200, "Result")["stdout"] == "[None, ToolError('no'), 3]\n"


def test_early_reads_come_in_one_batch(server):
    waiting = server.run(
        "write(sum(read(n) for n in range(20)))", tools=tools("read", early=True) + tools("write")
    )
    assert [call["args"] for call in waiting["pending"]] == [[n] for n in range(20)]
    (call,) = server.answer(waiting, *range(20))["pending"]
    assert (call["name"], call["args"]) == ("write", [190])


def test_a_read_is_reported_as_wasted_even_requests_later(server):
    first = server.run("(read('a') or read('b')), read(read('c'))", tools=tools("read", early=True))
    assert [call["args"] for call in first["pending"]] == [["a"], ["b"], ["c"]]
    last = server.answer(server.answer(first, 1, 2, 3), 4)
    assert (last["value"], [call["args"] for call in last["calls"] if call["wasted"]]) == ([1, 4], [["b"]])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            [{"id": 1, "value": 0}, {"id": 9, "value": 0}],
            "answers[1].id: there is no open call with the id 9",
        ),
        ([{"id": 1, "value": 0}, {"id": 1, "value": 0}], "answers[1].id: "),
        ([{"id": 1}], "answers[0] must have either value or error"),
        ([{"id": 1, "value": 0, "error": "no"}], "answers[0] must have either value or error"),
        ([{"id": -1, "value": 0}], "answers[0].id must be a whole number"),
        (None, "answers is required"),
    ],
)
def test_bad_answers_change_nothing(server, given, words):
    waiting = server.run("f()", tools=tools("f"))
    assert words in server.post(f"/v1/runs/{waiting['run']}/answers", answers=given).refusal(400)
    assert server.answer(waiting, 7)["value"] == 7


def test_a_repeated_request_gives_the_same_reply(server):
    first = server.run("import random; f(); f(random.random())", tools=tools("f"))
    path = f"/v1/runs/{first['run']}"
    second = server.answer(first, 1)
    assert server.answer(first, 1) == second == server.request("GET", path).json(200, "Result")
    server.post(f"{path}/answers", **answers(first, "another")).refusal(400)
    last = server.answer(second, 2)
    assert server.answer(second, 2) == last
    assert "has ended" in server.post(f"{path}/answers", **answers(second, 3)).refusal(409)


@pytest.mark.parametrize("disconnects", [True, False])
def test_a_repeat_takes_over_a_request_that_is_at_work(tmp_path, disconnects):
    with Server("--tools", write_tools(tmp_path, gate=GATE)) as server:
        waiting = server.run("f() + gate()", tools=tools("f"))
        request = ("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1))
        original = server.begin(*request)
        server.await_metric("running", 1)
        assert "still at work" in server.request(*request[:2], answers(waiting, 2)).refusal(409)
        if disconnects:
            original.close()
            server.await_metric("connections", 1)
        repeat = server.begin(*request)
        if not disconnects:
            assert "was repeated" in finish(original).refusal(409)
        (tmp_path / "go").touch()
        assert finish(repeat).json(200, "Result")["value"] == 6
    assert (tmp_path / "calls").read_text() == "\n"


def test_answers_that_nobody_comes_back_for_are_cancelled():
    with Server("--client-timeout", 1, "--cpu", "inf") as server:
        waiting = server.run("f()\nwhile True: pass", tools=tools("f"))
        connection = server.begin("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1))
        server.await_metric("running", 1)
        connection.close()
        server.await_metric("running", 0)
        assert server.answer(waiting, 1)["error"]["kind"] == "cancelled"


def test_a_run_can_be_deleted_while_it_waits_or_works(server):
    for works in False, True:
        waiting = server.run("f()\nwhile True: pass", tools=tools("f"))
        path = f"/v1/runs/{waiting['run']}"
        if works:
            connection = server.begin("POST", f"{path}/answers", answers(waiting, 1))
            server.await_metric("running", 1)
        assert server.request("DELETE", path).status == 204
        assert "no such run" in server.request("GET", path).refusal(404)
    assert finish(connection).json(200, "Result")["error"]["kind"] == "cancelled"


def test_a_run_finishes_on_a_second_server_after_the_first_is_killed(server):
    source = "import random; r = random.random(); print(r); a = f(); print(r); open('in').read(), a, f()"
    with Server() as first:
        waiting = first.run(source, tools=tools("f"), files={"in": "kept"})
        exported = first.request("GET", f"/v1/runs/{waiting['run']}/export").json(200, "Export")
        first.process.kill()
    imported = server.post("/v1/runs/import", **exported).json(200, "Result")
    assert (imported["pending"], imported["stdout"]) == (waiting["pending"], "")
    assert imported["run"] != waiting["run"]
    at_once = server.post("/v1/runs/import", **exported, **answers(waiting, 1)).json(200, "Result")
    for went_on in server.answer(imported, 1), at_once:
        assert went_on["stdout"] == waiting["stdout"]
        assert server.answer(went_on, 2)["value"] == ["kept", 1, 2]


def test_an_import_gets_no_higher_limits_than_its_new_server_has(server):
    waiting = server.run("f()\nwhile True: pass", tools=tools("f"))
    exported = server.request("GET", f"/v1/runs/{waiting['run']}/export").json(200, "Export")
    with Server("--cpu", 0.05) as strict:
        ran = strict.post("/v1/runs/import", **exported, **answers(waiting, 1)).json(200, "Result")
        assert "0.05 s" in ran["error"]["message"]


def test_the_commands_of_the_operator_work_beside_the_callers_tools(tmp_path):
    commands = write_tools(tmp_path, echo="cat", token='echo "\\"${ISOLET_TOKEN-unset}\\""')
    with Server("--tools", commands, token="secret") as server:
        assert server.run("token()")["value"] == "unset"
        waiting = server.run("echo(f(echo(1)['args']))['args']", tools=tools("f"))
        assert waiting["pending"][0]["args"] == [[1]]
        assert server.answer(waiting, 2)["value"] == [2]
        assert "tools[0]: " in server.post("/v1/run", source="1", tools=tools("echo")).refusal(400)


def test_a_client_that_goes_cancels_its_run_and_its_command(tmp_path):
    with Server("--tools", write_tools(tmp_path, hang=HANG), "--cpu", "inf", "--wall", "inf") as server:
        connections = [server.begin("POST", "/v1/run", {"source": s}) for s in ("hang()", "while 1: 1")]
        command = hanging_process(tmp_path)
        for connection in connections:
            connection.close()
        server.await_metric("runs_total", 2, outcome="cancelled")
    assert not command.exists()


def test_a_call_that_does_not_fit_its_signature_is_never_pending(server):
    declared = tools("refund", signature="(order: int, dollars: float)", validate=True)
    wrong = server.run("refund(order=2, dollars='lots')", tools=declared)
    assert (wrong["pending"], wrong["error"]["message"]) == (
        [],
        "refund(): dollars must be float, not 'lots'",
    )
    assert server.answer(server.run("refund(order=2, dollars=3)", tools=declared), "paid")["value"] == "paid"
    refused = server.post("/v1/run", source="1", tools=tools("refund", validate=True))
    assert "needs a signature" in refused.refusal(400)
