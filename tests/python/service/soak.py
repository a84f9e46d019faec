"""`make soak`: loads a service with hostile programs mixed in, kills its workers at random, checks every answer,
and watches for growth."""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cli.command import isolated_request
from service.client import EVENTS, Server, answers, post_over, tools

CLIENTS = 4
LIMITS = {"cpu": 0.05, "memory": 96 << 20, "files": 8 << 20, "output": 1 << 16}
PATIENT = {"cpu": 10}

# Each program, the limits that differ for it, and how it must end.
HOSTILE = [
    ("while True: pass", {}, "cpu"),
    ("7 ** 10 ** 8", {}, "cpu"),
    ("import re; re.match('(a+)+$', 'a' * 99 + 'b')", {}, "cpu"),
    ("while True:\n try:\n  while True: pass\n except BaseException: pass", {}, "cpu"),
    ("while True: print('x' * 999)", {}, "cpu"),
    ("import time; time.sleep(30)", {"wall": 0.05, **PATIENT}, "wall"),
    ("xs = []\nwhile True: xs.append(b'x' * 999_999)", PATIENT, "memory"),
    ("f = open('f', 'wb')\nwhile True: f.write(bytes(1 << 20))", PATIENT, "exception"),
    ("def f(): f()\nf()", PATIENT, "exception"),
    ("import json; json.loads('[' * 99_999)", PATIENT, "exception"),
    ("import os; os.abort()", PATIENT, "crash"),
    (
        "import builtins, json; builtins.sum = json.mark = None; open('mark', 'w'); 1 / 0",
        PATIENT,
        "exception",
    ),
]


class LostError(Exception):
    """A run was in a worker when that was killed."""


class Client:
    """Each method is one use of the service, and raises unless every reply is right."""

    def __init__(self, server, connection, seed):
        self.server, self.connection, self.chance = server, connection, random.Random(seed)
        self.lasting, self.turns = "/v1/sessions/" + self.post("/v1/sessions")["session"], []

    def post(self, path, **body):
        status, reply = post_over(self.connection, path, **body)
        if "its worker process ended" in str(
            (reply.get("error") or {}) if status >= 300 or "ok" in reply else ""
        ):
            raise LostError(reply)
        assert status < 300, (path, body, reply)
        return reply

    def turn(self, n):
        """Its session lasts for the whole soak, and holds each turn that was answered and no other."""
        source = f"kept = [*globals().get('kept', [])[-50:], {n}]\nopen('f', 'w').write(str(kept))\nkept"
        ran = self.post(f"{self.lasting}/run", source=source)
        self.turns = [*self.turns[-50:], n]
        assert ran["value"] == self.turns, ran

    def fresh(self, n):
        source = "import json, os; sum(i * i for i in range(n)), hasattr(json, 'mark'), os.listdir()"
        ran = self.post("/v1/run", source=source, inputs={"n": n})
        assert ran["value"] == [sum(i * i for i in range(n)), False, []], ran

    def hostile(self, n):
        source, limits, kind = self.chance.choice(HOSTILE)
        ran = self.post("/v1/run", source=source, limits=LIMITS | limits, tools=tools("f")[: n % 2])
        assert ran["error"]["kind"] == kind, (source, ran["error"])

    def with_tools(self, n):
        ran = self.post(
            "/v1/run", source=f"[f({n} + i) for i in range(3)]", tools=tools("f", early=n % 2 == 0)
        )
        while ran["pending"]:
            run, given = (
                f"/v1/runs/{ran['run']}",
                answers(ran, *(-call["args"][0] for call in ran["pending"])),
            )
            ran = self.post(f"{run}/answers", **given)
        assert ran["value"] == [-n, -n - 1, -n - 2], ran

    def moved(self, n):
        """The original is left to expire."""
        waiting = self.post("/v1/run", source=f"f() + {n}", tools=tools("f"))
        exported = json.loads(self.server.request("GET", f"/v1/runs/{waiting['run']}/export").text)
        assert self.post("/v1/runs/import", **exported, **answers(waiting, 1))["value"] == n + 1

    def session(self, n):
        session = "/v1/sessions/" + self.post("/v1/sessions")["session"]
        self.post(f"{session}/run", source=f"x = {n}")
        assert self.post(f"{session}/run", source="x = 0\nwhile True: pass", limits={"cpu": 0.005})[
            "rolled_back"
        ]
        twin = "/v1/sessions/" + self.post(f"{session}/fork")["session"]
        assert self.server.request("DELETE", session).status == 204
        assert self.post(f"{twin}/run", source="x")["value"] == n

    def compiled(self, n):
        ran = self.post("/v1/isolated-run", **json.loads(isolated_request(input={"args": [str(n)]})))
        assert ran["stdout"] == f"/程序.wasm\n{n}\n", ran

    def rude(self, n):
        connection = self.server.begin("POST", "/v1/run", {"source": "while True: print(1)"}, EVENTS)
        connection.getresponse().close()
        self.server.raw(
            b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n" + bytes(n)
        ).close()
        assert self.server.request("POST", "/v1/run", self.chance.randbytes(n)).status == 400


WEIGHTS = {
    "fresh": 150,
    "turn": 10,
    "with_tools": 20,
    "hostile": 6,
    "moved": 4,
    "session": 4,
    "compiled": 4,
    "rude": 2,
}


def load(server, seed, until, interval):
    done = Counter()
    with contextlib.closing(server.connect()) as connection:
        client = Client(server, connection, seed)
        due = time.monotonic()
        while time.monotonic() < until:
            (use,) = client.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            try:
                getattr(client, use)(client.chance.randrange(2, 200))
                done[use] += 1
            except LostError:
                done["lost"] += 1
            due += interval
            time.sleep(max(0, due - time.monotonic()))
    return done


def soak(seconds, rate, kill_every=None):
    """Gives the count of each use, and a sample a second of MiB, mappings and descriptors."""
    samples, chance, kills = [], random.Random(0), 0
    isolated_request()
    with Server("--idle", 15) as server, ThreadPoolExecutor(CLIENTS) as pool:
        until = time.monotonic() + seconds
        clients = [pool.submit(load, server, seed, until, CLIENTS / rate) for seed in range(CLIENTS)]
        while not any(client.done() for client in clients):
            samples.append((server.metric("memory_bytes") / 2**20, *server.resources()))
            time.sleep(1)
            if kill_every and chance.random() < 1 / kill_every and (workers := server.workers()):
                os.kill(chance.choice(workers), signal.SIGKILL)
                kills += 1
        done = sum((client.result() for client in clients), Counter())
    assert kills or not done["lost"]
    return done + Counter(kills=kills), samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=1000, help="uses a second, at most")
    parser.add_argument("--kill-every", type=float, default=5, help="seconds on average; 0 for never")
    args = parser.parse_args()
    done, samples = soak(args.seconds, args.rate, args.kill_every)
    print(
        f"{done.total() - done['kills']} uses, no wrong answer: {dict(done)}\nMedians of each fifth of the time:"
    )
    grew = False
    for name, series in zip(
        ("memory, MiB", "mappings", "descriptors"), zip(*samples, strict=True), strict=True
    ):
        size = len(series) // 5
        medians = [statistics.median(series[part * size : (part + 1) * size]) for part in range(5)]
        print(f"  {name:<12}" + "".join(f"{median:8.0f}" for median in medians))
        grew |= medians[-1] > 1.2 * medians[1] + 4  # the first fifth fills the caches
    sys.exit("The last is more than a fifth above the second." if grew else 0)


if __name__ == "__main__":
    main()
