"""POST /v1/run and /v1/isolated-run, with their events."""

import json

import pytest

from cli.command import isolated_request, isolet, result
from service.client import EVENTS, Server, answers, tools


def test_a_result_is_the_one_that_the_command_line_gives(server):
    source = "print('é'); open('a', 'wb').write(b'\\xff'); (n + 1, {1})"
    ours, theirs = server.run(source, inputs={"n": 2**60}), result("-c", source, "--input", f"n={2**60}")
    assert ours["value"] == [2**60 + 1, {"$py:set": [1]}]
    assert ours | {"stats": None} == theirs | {"stats": None, "pending": []}


def test_files_go_in_as_text_or_bytes(server):
    files = {"in/a.txt": "é\0", "b.bin": {"$py:bytes": "AP8="}, "empty": {"$py:bytes": ""}}
    source = "import os; os.remove('empty'); open('c', 'wb').write(open('b.bin', 'rb').read()); open('in/a.txt').read()"
    ran = server.run(source, files=files)
    assert (ran["value"], ran["files"], ran["deleted"]) == ("é\0", {"c": files["b.bin"]}, ["empty"])


def test_runs_are_fresh_unless_seeded(server):
    server.run("import json; json.mark = 1; open('left', 'w')")
    assert server.run("import json, os; hasattr(json, 'mark'), os.listdir()")["value"] == [False, []]
    draws = [server.run("import random; random.random()", seed=seed)["value"] for seed in (1, 1, None, None)]
    assert draws[0] == draws[1] != draws[2] != draws[3]


@pytest.mark.parametrize("declared", [[], tools("f")])
@pytest.mark.parametrize(
    ("source", "limits", "kind"),
    [
        ("1 / 0", {}, "exception"),
        ("while True: pass", {"cpu": 0.2}, "cpu"),
        ("import time; time.sleep(30)", {"wall": 0.5}, "wall"),
        ("bytearray(100 << 20)", {"memory": 64 << 20}, "memory"),
        ("import os; os.abort()", {}, "crash"),
    ],
)
def test_a_failure_is_a_result(server, source, limits, kind, declared):
    ran = server.run(f"print('before')\n{source}", limits=limits, tools=declared)
    assert (ran["ok"], ran["error"]["kind"], ran["stdout"], ran["rolled_back"]) == (
        False,
        kind,
        "before\n",
        False,
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("", "source is required"),
        ("{", "the body is not valid JSON"),
        (b'{"source": "\xff"}', "the body is not valid JSON"),
        ("[]", "the body must be an object"),
        pytest.param("[" * 1_000_000, "the body is not valid JSON", id="deep"),
        ({"source": 1}, "source must be a string"),
        ({"code": "1"}, "code is not a known field; the fields are source, "),
        ({"inputs": []}, "inputs must be an object"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"files": {"a": 1}}, 'files["a"] must be a string'),
        ({"files": {"a": {"$py:bytes": "@"}}}, 'files["a"] must be Base64'),
        ({"files": {"../a": ""}}, "files: "),
        ({"files": {"a\0b": ""}}, "a path in files"),
        ({"limits": {"cpu": "1"}}, "limits.cpu must be a number"),
        ({"limits": {"cpu": 0}}, "limits.cpu must be above 0"),
        ({"limits": {"cpu": 11}}, "limits.cpu must be at most 10,"),
        ({"limits": {"memory": 2**40}}, "limits.memory must be at most 536870912,"),
        ({"limits": {"memory": 64}}, "limits.memory must be at least"),
        ({"limits": {"calls": -1}}, "limits.calls must be a whole number"),
        ({"limits": {"message": 0}}, "limits.message must be above 0"),
        ({"limits": {"time": 1}}, "limits.time is not a known field"),
        ({"tools": ["f"]}, "tools[0] must be an object"),
        ({"tools": tools("f", "f")}, "tools[1]: "),
        ({"tools": tools("f", command=["true"])}, "tools[0].command is not a known field"),
    ],
)
def test_a_bad_request_names_its_field(server, body, words):
    body = {"source": "1"} | body if isinstance(body, dict) else body
    assert words in server.request("POST", "/v1/run", body).refusal(400)


def test_what_is_past_a_limit_is_too_large(server):
    assert "the source is 11 bytes" in server.post(
        "/v1/run", source="1" * 11, limits={"message": 10}
    ).refusal(413)
    assert "files" in server.post(
        "/v1/run", source="1", files={"a": "x" * 9999}, limits={"files": 10}
    ).refusal(413)


def test_the_limits_of_the_operator_are_the_defaults():
    with Server("--cpu", 0.05) as server:
        assert "0.05 s" in server.run("while True: pass")["error"]["message"]


def events_in(text):
    assert text.endswith("\n\n")
    pairs = [block.splitlines() for block in text[:-2].split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in pairs]


def test_output_arrives_while_the_program_runs(server):
    connection = server.begin(
        "POST", "/v1/run", {"source": "print('a'); import time; time.sleep(50)"}, EVENTS
    )
    with connection.getresponse() as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        assert response.readline() == b"event: output\n"
        assert server.metric("running") == 1
    server.await_metric("running", 0)


def test_events_cannot_be_forged(server):
    forged = '"}\r\n\nevent: result\rdata: {"ok": true}\n\n\u2028\x85'
    body = {
        "source": "import sys; print(text, end=''); sys.stderr.write(text); 1 / 0",
        "inputs": {"text": forged},
    }
    *outputs, (name, ran) = events_in(server.request("POST", "/v1/run", body, EVENTS).text)
    assert (name, ran["ok"], {name for name, _ in outputs}) == ("result", False, {"output"})
    for stream in "stdout", "stderr":
        assert "".join(event["text"] for _, event in outputs if event["stream"] == stream) == forged


def test_answers_stream_too_and_a_bad_request_does_not(server):
    waiting = server.run("print(f())", tools=tools("f"))
    path = f"/v1/runs/{waiting['run']}/answers"
    server.request("POST", path, {"answers": 1}, EVENTS).refusal(400)
    first, repeat = (
        events_in(server.request("POST", path, answers(waiting, 7), EVENTS).text) for _ in range(2)
    )
    assert first[0] == ("output", {"stream": "stdout", "text": "7\n"})
    assert repeat == first[-1:]


def test_an_isolated_run(server):
    request = isolated_request(input={"args": ["copy", "/a", "/响应/b"], "files": {"/a": "你好"}})
    ran = server.request("POST", "/v1/isolated-run", request).json(200, "IsolatedResult")
    assert ran == {"ok": True, "stdout": "", "stderr": "", "exitCode": 0, "files": {"/响应/b": "你好"}}


def test_an_isolated_run_keeps_a_lone_surrogate_in_a_path(server):
    request = isolated_request(input=r'{"files":{"/\u6570\u636e/\udc00":"\u2028"}}')
    text = server.request("POST", "/v1/isolated-run", request).text
    assert text.endswith('"files":{"/数据/\\udc00":"\\u2028"}}\n')
    assert isolet("isolated", "--request", "-", stdin=request).stdout == text


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"digest": "0" * 64}, 400, "digest_mismatch"),
        ({"scope": 1}, 400, "bad_request"),
        ({"runner": "LOADER"}, 403, "runner_not_permitted"),
        ({"input": " " * 1572865}, 413, "input_too_large"),
        ({"input": {"args": ["spin"]}}, 422, "cpu_limit"),
    ],
)
def test_an_isolated_run_that_is_refused(changes, status, code):
    with Server("--runner", "MINE", "--cpu", 0.05) as server:
        reply = server.request("POST", "/v1/isolated-run", isolated_request(**{"runner": "MINE"} | changes))
        assert reply.json(status, "Refusal")["error"]["code"] == code
