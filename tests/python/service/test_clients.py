"""What the service does for clients in other languages: prompts, --child, and repeats that give their age."""

import json
import signal
import subprocess

import pytest

import isolet
from cli.command import ISOLET, wait_until, write_tools
from isolet._schemas import returning, schema_tool
from service.client import Server, answers, finish, keyed, tools

ORDER = {"title": "Order", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
FIND = {
    "properties": {"from": {"type": "string", "description": "A day."}, "n": {"type": "integer"}},
    "required": ["n"],
}


def prompt(server, **fields):
    return server.post("/v1/prompt", **fields).json(200, "Prompt")


def test_the_prompt_is_the_python_sdks(tmp_path):
    (tmp_path / "secret").mkdir()
    commands = write_tools(tmp_path, ping=("echo 1", {"signature": "() -> int", "async": True}))
    url = "https://api.example.com/"
    grants = (
        "--mount-read-only",
        f"data={tmp_path / 'secret'}",
        "--allow",
        url,
        "--header",
        f"{url} Key: secret",
    )
    with Server("--tools", commands, *grants) as server:
        given = [{"name": "find", "description": "Finds.", "input_schema": FIND, "output_schema": ORDER}]
        described = prompt(server, tools=given, session=True)
    same = [
        isolet.Tool(name="ping", signature="() -> int", awaitable=True),
        schema_tool(print, name="find", description="Finds.", schema=FIND, returns=returning(ORDER)),
    ]
    mounts = {"data": isolet.Mount(tmp_path / "secret", read_only=True)}
    network = isolet.Network(allow=[url], headers={url: {"Key": "secret"}})
    assert described["prompt"] == isolet.prompt(same, mounts=mounts, network=network, session=True)
    assert described["stubs"] == isolet.stubs(same)
    assert "def find(n: int, from_: str = ...) -> Order:" in described["stubs"]
    assert "secret" not in json.dumps(described)


def test_its_tools_can_be_given_to_a_run(server):
    given = [{"name": "find", "input_schema": FIND, "validate": True, "early": True}, {"name": "bare"}]
    described = prompt(server, tools=given)
    parameters = [
        {"name": "n", "key": "n", "required": True},
        {"name": "from_", "key": "from", "required": False},
    ]
    assert described["arguments"] == [{"parameters": parameters, "open": False}, None]
    assert (
        server.run("find('x')", tools=described["tools"])["error"]["message"]
        == "find(): n must be int, not 'x'"
    )
    assert len(server.run("find(1), find(2, from_='a')", tools=described["tools"])["pending"]) == 2


def test_types_that_json_schema_lacks(server):
    integer = {"type": "integer"}
    properties = {
        "a": {"x-python": "set", "items": {"x-python": "date"}},
        "b": {"x-python": "dict", "propertyNames": integer, "additionalProperties": {"x-python": "bytes"}},
        "c": {"x-python": "os.system"},
    }
    stubs = prompt(server, tools=tools("f", input_schema={"properties": properties, "required": [*"abc"]}))[
        "stubs"
    ]
    assert "def f(a: set[date], b: dict[int, bytes], c: Any) -> Any: ..." in stubs


def test_a_prompt_has_room_and_a_second_however_little_programs_get():
    with Server("--max-files", 0, "--max-message", 0.001, "--cpu", 0.001) as server:
        assert "def f(" in prompt(server, tools=tools("f"))["stubs"]
        wide = {"properties": {f"p{number}": ORDER for number in range(200)}}
        many = tools(*map(str, range(500)), input_schema=wide)
        assert "1 s" in server.post("/v1/prompt", tools=many).refusal(400)


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ({}, "tools[0].name"),
        ({"name": "f", "input_schema": []}, "tools[0].input_schema"),
        ({"name": "f", "input_schema": {}, "signature": "()"}, "not both"),
        ({"name": "f", "output_schema": {}}, "needs an input_schema"),
        ({"name": "f", "input_schema": {"default": {"$py:int": "x"}}}, "cannot be described"),
    ],
)
def test_a_wrong_tool_is_refused(server, tool, words):
    assert words in server.post("/v1/prompt", tools=[tool]).refusal(400)


def test_a_child_outlasts_a_terminals_signals_but_not_its_stdin():
    with Server("--child", stdin=subprocess.PIPE) as server:
        for number in signal.SIGINT, signal.SIGHUP:
            server.process.send_signal(number)
        working = server.begin("POST", "/v1/run", {"source": "import time; time.sleep(50)"})
        server.await_metric("running", 1)
        server.process.stdin.close()
        assert finish(working).json(200, "Result")["error"]["kind"] == "cancelled"
        assert server.process.wait(10) == 0


def test_a_child_needs_a_pipe():
    done = subprocess.run(
        [ISOLET, "serve", "--child"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "isolet: --child needs a pipe as stdin\n")


def aged(server, path, source, key, age):
    return server.request("POST", path, {"source": source}, keyed(key) | {"Idempotency-Age": str(age)})


def test_a_repeat_is_refused_if_its_first_try_could_have_acted_and_left_no_record(tmp_path, any_state):
    with Server(*any_state, "--idle", 100, "--tools", write_tools(tmp_path, act="echo 1")) as server:
        turn = f"{server.session()}/run"
        server.request("POST", "/v1/run", {"source": "act()"}, keyed("known"))
        assert aged(server, "/v1/run", "act()", "known", 500).headers["Idempotent-Replayed"] == "true"
        assert aged(server, "/v1/run", "act()", "a", 1).status == (200 if any_state else 409)
        harmless = server.request("POST", "/v1/sessions", None, keyed("s") | {"Idempotency-Age": "500"})
        assert harmless.status == 201
        assert aged(server, turn, "act()", "b", 1).status == 200
        assert aged(server, turn, "act()", "c", 100).code(409) == "outcome_unknown"
        assert "whole number" in aged(server, turn, "act()", "d", "1.5").refusal(400)


def test_a_repeated_run_is_refused_if_it_is_older_than_the_process():
    with Server() as server:
        assert aged(server, "/v1/run", "1", "old", 600).code(409) == "outcome_unknown"
        wait_until(lambda: aged(server, "/v1/run", "1", "young", 0).status == 200)


def test_a_repeated_turn_is_refused_once_newer_keys_may_have_pushed_its_own_out(server):
    turn, connection = f"{server.session()}/run", server.connect()
    assert aged(server, turn, "1", "before", 600).status == 200
    for number in range(10_000):
        connection.request("POST", "/v1/run", b'{"source": ""}', keyed(str(number)))
        connection.getresponse().read()
    connection.close()
    assert aged(server, turn, "1", "after", 600).code(409) == "outcome_unknown"


def test_a_waiting_result_may_leave_its_files_for_later(server):
    minimal = {"Prefer": "return=minimal"}
    program = {"source": "open('a', 'w').write('b'); f()", "tools": tools("f")}
    waiting = server.request("POST", "/v1/run", program, minimal).json(200, "Result")
    assert (waiting["files"], waiting["abridged"]) == ({}, True)
    again = server.request("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting), minimal)
    assert again.json(200, "Result")["files"] == {"a": "b"}
    last = server.request("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1), minimal)
    assert last.json(200, "Result")["files"] == {"a": "b"}


def test_a_minimal_result_gives_large_arguments_a_few_at_a_time(server):
    source = "import asyncio\nsum(await asyncio.gather(*[f('x' * 6_000_000) for _ in range(5)]))"
    path, body, rounds = "/v1/run", {"source": source, "tools": tools("f", **{"async": True})}, []
    while (result := server.request("POST", path, body, {"Prefer": "return=minimal"}).json(200, "Result"))[
        "pending"
    ]:
        rounds.append(len(result["pending"]))
        assert {call["args"] for call in result["calls"]} == {None}
        path, body = f"/v1/runs/{result['run']}/answers", answers(result, *[1] * rounds[-1])
    assert (rounds, result["value"]) == ([2, 2, 1], 5)


def test_a_minimal_result_does_not_repeat_arguments_that_were_seen(any_server):
    def post(path, body):
        reply = any_server.request("POST", path, body, {"Prefer": "return=minimal"})
        return reply.json(200, "Result"), len(reply.body)

    source = (
        "import asyncio\nslow = [asyncio.ensure_future(f('x' * n)) for n in (1, 60_000, 10**6)]\n"
        "await asyncio.sleep(0)\nawait f(1)\nawait f('y' * 300)"
    )
    first, _ = post("/v1/run", {"source": source, "tools": tools("f", **{"async": True})})
    path = f"/v1/runs/{first['run']}/answers"
    second, size = post(path, {"answers": [{"id": 4, "value": 0}], "seen": 4})
    assert [call["args"] for call in second["pending"]] == [["x"], None, None, ["y" * 300]]
    assert (second["abridged"], size < 4000) == (True, True)
    whole, _ = post(path, {"answers": [], "seen": 5})
    assert (whole["pending"][:3], "abridged" in whole) == (first["pending"][:3], False)
    assert "seen" in any_server.post(path, answers=[], seen=-1).refusal(400)
    last, size = post(path, {"answers": [{"id": id, "value": 0} for id in (2, 5)], "seen": 5})
    assert (last["ok"], "abridged" in last, size < 4000) == (True, False, True)


def test_a_reply_can_be_recalled_by_its_key(any_server):
    def recall(key):
        return any_server.request("GET", f"/v1/requests/{key}")

    any_server.request("POST", "/v1/run", {}, keyed("refused")).refusal(400)
    assert [recall(key).code(404) for key in ("new", "refused", "%00")] == ["not_found"] * 3
    for key, path, body in ("a/b", "/v1/run", {"source": "1"}), ("c", "/v1/sessions", None):
        first, again = any_server.request("POST", path, body, keyed(key)), recall(key.replace("/", "%2F"))
        assert (again.status, again.body) == (first.status, first.body)
    working = any_server.begin("POST", "/v1/run", {"source": "import time; time.sleep(50)"}, keyed("slow"))
    assert "Retry-After" in wait_until(lambda: (reply := recall("slow")).status == 409 and reply).headers
    any_server.request("DELETE", "/v1/requests/slow")
    assert finish(working).body == recall("slow").body


def test_a_key_works_for_answers_as_for_any_request(any_server):
    waiting = any_server.run("import time\nf(); time.sleep(1); f()", tools=tools("f"))
    path, first = f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1)
    working = any_server.begin("POST", path, first, keyed("first"))
    wait_until(lambda: any_server.request("GET", "/v1/requests/first").status != 404)
    meanwhile = any_server.request("POST", path, first, keyed("first"))
    reply = finish(working)
    assert "Retry-After" in meanwhile.headers or meanwhile.body == reply.body
    last = answers(reply.json(200, "Result"), 2)
    ended = any_server.request("POST", path, last, keyed("last"))
    for key, body, wanted in ("first", first, reply), ("last", last, ended):
        again = any_server.request("POST", path, body, keyed(key))
        assert (again.body, again.headers["Idempotent-Replayed"]) == (wanted.body, "true")
    assert any_server.request("POST", path, last, keyed("new")).body == ended.body
    any_server.request("POST", path, last, keyed("first")).refusal(422)
    assert "has ended" in any_server.request("POST", path, first, keyed("newer")).refusal(409)


def test_a_repeat_gets_its_reply_after_its_run_has_lost_its_id(any_server):
    session = any_server.session(tools=tools("f"))
    waiting = any_server.turn(session, "f()")
    request = ("POST", f"/v1/runs/{waiting['run']}/answers", answers(waiting, 1))
    first = any_server.request(*request, keyed("k"))
    any_server.turn(session, "f()")
    assert any_server.request(*request, keyed("k")).body == first.body
    any_server.request(*request, keyed("other")).refusal(404)


def test_answers_behind_a_cancelled_request_are_told_that_the_run_has_ended(server):
    for number in range(30):
        waiting = server.run("f()\nwhile True: pass", tools=tools("f"))
        path = f"/v1/runs/{waiting['run']}/answers"
        working = server.begin("POST", path, answers(waiting, 1), {"X-Request-Id": str(number)})
        wait_until(lambda name=number: server.request("DELETE", f"/v1/requests/{name}").status == 204)
        assert server.post(path, answers=[]).refusal(409) == "the run has ended"
        finish(working)
