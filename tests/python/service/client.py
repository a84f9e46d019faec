"""Starting `isolet serve` on a free loopback port, and talking to it."""

import contextlib
import copy
import functools
import hashlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jsonschema
from prometheus_client.parser import text_string_to_metric_families

from cli.command import ISOLET, ROOT, wait_until

OPENAPI = json.loads((ROOT / "app/server/openapi.json").read_text())
EVENTS = {"Accept": "text/event-stream"}
# A command that waits for the file `go`, so that a test decides when the request that called it ends.
GATE = "echo >>calls; for i in $(seq 600); do [ -e go ] && break; sleep 0.05; done; echo 5"


@functools.cache
def validator(schema):
    return jsonschema.Draft202012Validator({"$ref": f"#/components/schemas/{schema}", **OPENAPI})


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self, status, schema):
        """The body, which must have come with this status and must fit this schema of openapi.json."""
        assert self.status == status, self.text
        body = json.loads(self.text)
        validator(schema).validate(body)
        return body

    def refusal(self, status):
        return self.json(status, "Refusal")["error"]["message"]

    def code(self, status):
        return self.json(status, "Refusal")["error"]["code"]


def finish(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


class Server:
    """As a context manager, it must also stop cleanly, which is when a sanitizer reports leaks."""

    def __init__(self, *args, token=None, stdin=None):
        env = {name: value for name, value in os.environ.items() if name != "ISOLET_TOKEN"}
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [ISOLET, "serve", "--listen", "127.0.0.1:0", *map(str, args)],
            stdin=stdin,
            stderr=self._log,
            env=env | ({"ISOLET_TOKEN": token} if token else {}),
        )
        wait_until(lambda: "listening" in self.log() or self.process.poll() is not None)
        assert "listening on " in self.log(), self.log()
        self.url = self.log().split("listening on ")[1].split()[0]
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        try:
            assert self.process.wait(60) in (0, -signal.SIGKILL), self.log()
        finally:
            self.process.kill()
            self._log.close()

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def using(self, key):
        """The same service, as whoever has this key."""
        other = copy.copy(self)
        other.headers = {"Authorization": f"Bearer {key}"}
        return other

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self):
        """Sends SIGHUP, and gives the line that this adds to the log."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.log().endswith("\n") and self.log()[before:]).strip()

    def usage(self):
        (own,) = self.request("GET", "/v1/usage").json(200, "Usage")["tenants"]
        return own

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def raw(self, data=b""):
        """A socket on which `data` has been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(data)
        return connection

    def begin(self, method, path, body=None, headers=None):
        """Sends a request, for `finish` or for closing. A dict is sent as JSON."""
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, self.headers | (headers or {}))
        return connection

    def request(self, method, path, body=None, headers=None):
        return finish(self.begin(method, path, body, headers))

    def post(self, path, /, **body):
        return self.request("POST", path, body)

    def run(self, source, **fields):
        return self.post("/v1/run", source=source, **fields).json(200, "Result")

    def answer(self, waiting, *values):
        """Answers the first pending calls."""
        return self.post(f"/v1/runs/{waiting['run']}/answers", **answers(waiting, *values)).json(
            200, "Result"
        )

    def session(self, **fields):
        """The path of a new session."""
        return "/v1/sessions/" + self.post("/v1/sessions", **fields).json(201, "NewSession")["session"]

    def turn(self, session, source, **fields):
        return self.post(f"{session}/run", source=source, **fields).json(200, "Result")

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        (value,) = [s.value for s in samples if (s.name, s.labels) == (f"isolet_{name}", labels)]
        return value

    def await_metric(self, name, value, **labels):
        wait_until(lambda: self.metric(name, **labels) == value)

    def workers(self):
        found = subprocess.run(["pgrep", "-P", str(self.process.pid), "isolet-worker"], capture_output=True)
        return list(map(int, found.stdout.split()))

    def resources(self):
        """The numbers of its mappings and of its descriptors, with those of its workers."""
        mappings = descriptors = 0
        for process in self.process.pid, *self.workers():
            with contextlib.suppress(OSError):  # a worker has ended
                mappings += len(Path(f"/proc/{process}/maps").read_text().splitlines())
                descriptors += len(os.listdir(f"/proc/{process}/fd"))
        return mappings, descriptors


def answers(waiting, *values):
    calls = waiting["pending"][: len(values)]
    return {
        "answers": [{"id": call["id"], "value": value} for call, value in zip(calls, values, strict=True)]
    }


def key_line(key):
    return f"key = sha256:{hashlib.sha256(key.encode()).hexdigest()}"


def write_tenants(folder, **options):
    """The options of a service with these tenants. The key of each is its name."""
    lines = (f"[{name}]\n{key_line(name)}\n{text}\n" for name, text in options.items())
    (folder / "tenants.conf").write_text("".join(lines))
    return "--config", folder / "tenants.conf"


def keyed(key):
    return {"Idempotency-Key": key}


def tools(*names, **fields):
    return [{"name": name, **fields} for name in names]


def post_over(connection, path, **body):
    """A quick request on a connection that is kept. Gives the status and the body."""
    connection.request("POST", path, json.dumps(body).encode())
    response = connection.getresponse()
    return response.status, json.loads(response.read())
