"""Large replies count against the service's memory, and cost about as much as their content."""

import base64
import contextlib
import hashlib
import http.client
import json
import socket

import pytest

from cli.command import wait_until
from service.client import EVENTS, Server, answers, finish, tools

MIB = 1 << 20
NOISE = "import hashlib, os\ndata = os.urandom({} << 20)\nopen('f', 'wb').write(data)\n"
# The same megabyte under many names, which costs the run itself almost nothing.
LINKS = "import os\nopen('f', 'wb').write(os.urandom(1 << 20))\nfor n in range({}): os.link('f', str(n))\n"


@pytest.fixture
def small():
    with Server("--total-memory", 256, "--client-timeout", 60) as server:
        yield server


def peak(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def content(result):
    return base64.b64decode(result["files"]["f"]["$py:bytes"])


def unread(server, *request):
    """A connection whose reply has begun, and which takes no more of it."""
    connection = server.begin(*request)
    connection.sock.recv(1, socket.MSG_PEEK)
    return connection


def test_a_hole_in_a_file_costs_nothing(small):
    slow = unread(small, "POST", "/v1/run", {"source": "open('f', 'wb').truncate(200 << 20)"})
    assert small.run("1 + 1")["value"] == 2
    assert content(json.loads(finish(slow).text)) == bytes(200 * MIB)
    assert peak(small) < 128 * MIB


def test_reads_of_a_hole_take_turns():
    with Server("--total-memory", 256, "--workers", 4) as server:
        sessions = [server.session() for _ in range(4)]
        for session in sessions:
            server.turn(session, "open('f', 'wb').truncate(64 << 20)")
        before = peak(server)
        reads = [server.begin("POST", f"{session}/read", {"path": "f"}) for session in sessions]
        assert [finish(read).status for read in reads] == [200] * 4
        assert peak(server) - before < 100 * MIB


def test_a_kept_reply_is_one_copy_however_many_take_it(small):
    waiting = small.run(NOISE.format(30) + "f(hashlib.sha256(data).hexdigest())", tools=tools("f"))
    assert waiting["pending"][0]["args"] == [hashlib.sha256(content(waiting)).hexdigest()]
    with contextlib.ExitStack() as stack:
        readers = [unread(small, "GET", f"/v1/runs/{waiting['run']}") for _ in range(20)]
        for reader in readers:
            stack.callback(reader.close)
        assert small.metric("memory_bytes") < 100 * MIB
        assert small.run("1 + 1")["value"] == 2
        assert json.loads(finish(readers[0]).text) == waiting
    assert small.answer(waiting, 7)["value"] == 7


@pytest.mark.parametrize("headers", [None, EVENTS])
def test_a_reply_of_many_pieces_arrives_whole(small, headers):
    source = "import os\nfor n in range(20_000): os.write(1 + n % 2, b'%d,' % n)\nlist(range(100_000))"
    text = finish(small.begin("POST", "/v1/run", {"source": source}, headers)).text
    *outputs, result = (json.loads(part.split("data: ")[-1]) for part in text.split("\n\n") if part)
    assert result["value"] == list(range(100_000))
    assert text.endswith("}\n\n" if headers else "}\n")
    assert [event["text"] for event in outputs] == [f"{n}," for n in range(20_000 if headers else 0)]


def test_events_that_nobody_takes_cost_little(small):
    body = {"source": "import os\nfor n in range(1 << 20): os.write(1 + n % 2, b'x')"}
    with contextlib.closing(unread(small, "POST", "/v1/run", body, EVENTS)):
        before = small.metric("memory_bytes")
        small.await_metric("runs_total", 1, outcome="ok")
        assert small.metric("memory_bytes") - before < 20 * MIB


def assert_too_large(result, rolled_back):
    assert (result["error"]["kind"], result["files"], result["pending"]) == ("memory", {}, [])
    assert "larger than the service has memory to send" in result["error"]["message"]
    assert (result["stdout"], result["rolled_back"], "run" in result) == ("hi\n", rolled_back, False)


def test_a_reply_may_take_a_quarter_of_the_memory(small):
    source = "print('hi')\n" + LINKS.format(80)
    assert_too_large(small.run(source), rolled_back=False)
    assert_too_large(small.run(source + "f()", tools=tools("f")), rolled_back=False)
    assert small.metric("waiting_runs") == 0

    session = small.session(tools=tools("f"))
    assert_too_large(small.turn(session, source + "f()"), rolled_back=True)
    assert small.turn(session, "import os; os.listdir()")["value"] == []
    assert_too_large(small.turn(session, source), rolled_back=False)
    assert small.turn(session, "len(os.listdir())")["value"] == 81


def test_kept_replies_give_way_and_their_runs_go_on(small):
    def run():
        reply = small.post("/v1/run", source=LINKS.format(19) + "f()", tools=tools("f"))
        return reply.status == 200 and json.loads(reply.text)

    first = run()
    path = f"/v1/runs/{first['run']}"
    for _ in range(15):
        assert wait_until(run)["pending"]
    assert "given up" in small.request("GET", path).refusal(409)
    again = small.post(f"{path}/answers", answers=[]).json(200, "Result")
    assert (again["pending"], again["files"]) == (first["pending"], first["files"])
    assert small.post(f"{path}/answers", **answers(first, 7)).json(200, "Result")["value"] == 7


def test_slow_readers_give_way_when_memory_is_short():
    with Server("--total-memory", 256, "--client-timeout", 3) as server, contextlib.ExitStack() as stack:
        request = ("POST", "/v1/run", {"source": LINKS.format(19)})
        readers = []

        def read_a_little():
            """Well over the 16 KiB a second that keep a connection while there is memory."""
            for reader in readers:
                reader.read(1 << 13)
            return server.post("/v1/run", source="1").status

        while read_a_little() == 200:
            assert len(readers) < 100
            readers.append(stack.enter_context(contextlib.closing(server.begin(*request))).getresponse())
        wait_until(lambda: read_a_little() == 200)
        assert peak(server) < 320 * MIB
        with pytest.raises(http.client.IncompleteRead):
            [reader.read() for reader in readers]


def test_other_clients_do_not_end_a_waiting_run(small):
    waiting = small.run(LINKS.format(55) + "print(f())\nf()", tools=tools("f"))
    path = f"/v1/runs/{waiting['run']}/answers"
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            reader = stack.enter_context(
                contextlib.closing(small.begin("POST", "/v1/run", {"source": LINKS.format(15)}))
            )
            if stack.enter_context(reader.getresponse()).status == 429:
                break
        wait_until(lambda: small.request("HEAD", path.removesuffix("/answers")).status == 409)
        reply = small.post(path, **answers(waiting, "first"))
    while reply.status == 429:
        reply = small.post(path, **answers(waiting, "first"))
    again = reply.json(200, "Result")
    assert (again["stdout"], again["files"]) == ("first\n", waiting["files"])
    assert small.answer(again, 7)["value"] == 7


def test_one_turn_cannot_keep_new_work_out(small):
    source = "import os\nwith open('/tmp/x', 'wb') as x:\n for _ in range(225): x.write(os.urandom(1 << 20))"
    turn = small.turn(small.session(), source, limits={"journal": 1})
    assert (turn["error"]["kind"], turn["rolled_back"]) == ("memory", True)
    wait_until(lambda: small.post("/v1/run", source="1").status == 200)
