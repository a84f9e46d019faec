"""What a program gives stays inside its own place in the JSON of the service and of the command."""

import base64
import json
import random

import pytest

from cli.command import isolet, write_tools
from isolet._native import encode
from service.client import tools
from values import AWKWARD, random_value

TWINS = "class K(str):\n __hash__ = object.__hash__\n"


def strict(text):
    """Refuses repeated members, and keeps numbers and the order of members exact."""

    def members(pairs):
        assert len(dict(pairs)) == len(pairs), pairs
        return dict(pairs)

    return json.loads(text, object_pairs_hook=members, parse_constant=pytest.fail)


def comparable(value):
    """Tagged JSON with its tuples as arrays, and its sets in order."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return repr(value)
    if list(value) == ["$py:tuple"]:
        return comparable(value["$py:tuple"])
    is_set = list(value) in (["$py:set"], ["$py:frozenset"])
    return tuple(
        (name, sorted(comparable(item), key=repr) if is_set else comparable(item))
        for name, item in value.items()
    )


@pytest.fixture(params=["service", "command"])
def run(request, server, tmp_path):
    """Runs a program that has the tool `lookup`. Gives its result, and the calls as the tool's owner saw them."""

    def by_service(source, x="null"):
        body = json.dumps({"source": source, "tools": tools("lookup")})[:-1] + f', "inputs": {{"x": {x}}}}}'
        result, seen = strict(server.request("POST", "/v1/run", body.encode()).text), []
        while result["pending"]:
            [call] = result["pending"]
            seen.append({name: call[name] for name in call if name != "id"})
            answers = [{"id": call["id"], "value": None}]
            result = strict(server.post(f"/v1/runs/{result['run']}/answers", answers=answers).text)
        return result, seen

    def by_command(source, x="null"):
        (tmp_path / "x.json").write_text(x)
        (tmp_path / "seen").write_text("")
        path = write_tools(tmp_path, lookup="cat >>seen")
        done = isolet("run", "--json", "-c", source, "--tools", path, "--input", f"x=@{tmp_path}/x.json")
        [line] = done.stdout.splitlines()
        return strict(line), [strict(call) for call in (tmp_path / "seen").read_text().splitlines()]

    return by_service if request.param == "service" else by_command


def test_a_call_cannot_name_another_tool(run):
    _, seen = run('lookup(**{"$py:tuple": {}, "name": "refund"})')
    assert seen == [{"name": "lookup", "args": [], "kwargs": {"$py:tuple": {}, "name": "refund"}}]


@pytest.mark.parametrize(
    "value",
    [
        {"$py:tuple": 1, "ok": False},
        [{"$py:tuple": [1], "b": 2}],
        {"b": 2, "$py:tuple": [1]},
        {"$py:bytes": "aGk=", "$py:tuple": []},
        ['{"$py:tuple":[1]}', "}", '\\"}', {"}": "{"}],
    ],
)
def test_a_dict_of_several_keys_crosses_as_it_is(run, value):
    result, seen = run(f"lookup({value!r})\n{value!r}")
    assert (result["ok"], result["value"], seen[0]["args"]) == (True, value, [value])
    assert result["calls"][0]["args"] == [value]


@pytest.mark.parametrize("others", [0, 100])
def test_a_key_that_is_there_twice_is_refused(run, others):
    source = TWINS + f"d = {{K('a'): 1, **{{str(n): n for n in range({others})}}, K('a'): 2}}\n"
    for ending, kind in [("[d]", "ValueError"), ("lookup([d])", "ToolError")]:
        result, seen = run(source + ending)
        assert (result["value"], result["error"]["type"], seen) == (None, kind, [])
        assert "the same key twice" in result["error"]["message"]


def test_values_cross_exactly(run):
    rng = random.Random(4)
    wide = {f"{n:03}": n for n in range(200)}
    text = encode([*AWKWARD, wide, *(random_value(rng) for _ in range(1000))]).decode()
    result, [call] = run("lookup(x, keyword=x)\nx", text)
    for shown in result["value"], call["args"][0], call["kwargs"]["keyword"], result["calls"][0]["args"][0]:
        assert comparable(shown) == comparable(json.loads(text))


def test_a_tuple_is_an_array(run):
    result, seen = run("lookup((1, (2,)), a=())\n{1: (2, {(3,)})}")
    assert (seen[0]["args"], seen[0]["kwargs"]) == ([[1, [2]]], {"a": []})
    assert result["value"] == {"$py:dict": [[1, [2, {"$py:set": [[3]]}]]]}


def test_long_text_is_whole_wherever_it_is_cut(run):
    text = "".join("x" * n + '😀é\u2028\x85\x7f"\\\0€' * 1000 for n in range(8))
    source = "print(x, end='')\nopen('f', 'w').write(x)\nopen('g', 'wb').write(x.encode() + b'\\xff')\nx"
    result, _ = run(source, json.dumps(text))
    assert result["value"] == result["stdout"] == result["files"]["f"] == text
    assert base64.b64decode(result["files"]["g"]["$py:bytes"]) == text.encode() + b"\xff"


def test_a_large_file_of_control_characters_is_bytes(run):
    result, _ = run("open('small', 'wb').truncate(60_000)\nopen('large', 'wb').truncate(70_000)")
    assert result["files"] == {
        "small": "\0" * 60_000,
        "large": {"$py:bytes": base64.b64encode(bytes(70_000)).decode()},
    }
