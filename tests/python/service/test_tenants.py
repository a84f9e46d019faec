"""Tenants: their file, their keys, and what keeps them apart."""

import json
import os
import re
import subprocess

import pytest

from cli.command import ISOLET, refusal, wait_until, write_tools
from service.client import OPENAPI, Server, finish, key_line, keyed, tools, write_tenants
from support import linux_only

SPIN = ("POST", "/v1/run", {"source": "while True: pass"})
ROUTES = [
    (method.upper(), path)
    for path, operations in OPENAPI["paths"].items()
    for method in operations
    if method != "parameters"
]


# ---- The file ----


def test_the_file_works_as_people_save_it(tmp_path):
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data/a").write_text("tea")
    write_tools(tmp_path, ping="echo 1")
    text = f"""\ufeff# Customers, with an é
; old style
\t[ acme ]   # the first

  {key_line("one")}\t# rotated
{key_line("two").upper().replace("KEY = SHA", "key=sha")}
cpu = 2 ; seconds
mount-read-only = "data=my data"
no-early-reads = true
tools = tools.json"""
    (tmp_path / "tenants.conf").write_bytes(text.replace("\n", "\r\n").encode())
    with Server("--config", tmp_path / "tenants.conf") as server:
        for key in "one", "two":
            assert server.using(key).run("open('data/a').read(), ping()")["value"] == ["tea", 1]
        assert "at most 2" in server.using("one").post("/v1/run", source="1", limits={"cpu": 3}).refusal(400)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names no tenant"),
        ("cpu = 1", "line 1: an option must come after"),
        ("[a]\n\ncpu = 0", "line 3: cpu needs a number of seconds above 0"),
        ("[a]\nlisten = x", "line 2: a tenant has no option 'listen'"),
        ("[a]\nquota-cpu =", "line 2: quota-cpu needs a value"),
        ("[a]\nkey = hunter2", "line 2: key needs 'sha256:'"),
        ("[a]\nhunter2", "line 2: it is neither"),
        ("[a]\nallow-early = yes", "line 2: allow-early needs true or false"),
        ("[a]\nquota-stored = 1", "line 2: quota-stored needs a service with --state"),
        ('[a]\n[b"]', "line 2: a tenant's name must be"),
        ("[a]\ncpu = 1\ncpu = 2", "line 3: cpu is given twice"),
        (f"[a]\n{key_line('')}", "line 2: .*an empty text"),
        ("[a]\n[a]", "line 2: the tenant a is also on line 1"),
        (f"[a]\n{key_line('k')}\n[b]\n{key_line('k')}", "line 4: the tenant a has this key too"),
        ("[a]\n[b]\ntools = absent.json", "line 2: the tenant b: cannot read"),
        ("\n[a]\nimage = absent", "line 2: the tenant a: .*no image named 'absent'"),
        ("[a]\nmemory = 1", "line 1: the tenant a: .*Python starts with"),
        ("[a]".encode("utf-16").decode("latin-1"), "line 1: .*save the file as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, words):
    (tmp_path / "t.conf").write_bytes(text.encode("latin-1"))
    message = refusal(2, "serve", "--listen", "127.0.0.1:0", "--config", tmp_path / "t.conf")
    assert re.search(words, message)
    assert "hunter2" not in message


def test_nothing_is_granted_to_all_tenants_at_once(tmp_path):
    options = ("--listen", "127.0.0.1:0", "--mount", f"a={tmp_path}", *write_tenants(tmp_path, a=""))
    assert "granted to each tenant" in refusal(2, "serve", *options)


def test_sighup_puts_a_good_file_in_force_and_no_other(tmp_path, any_state):
    write_tools(tmp_path, first="echo 1", second="echo 2")
    with Server(*any_state, *write_tenants(tmp_path, a="tools = tools.json", b="")) as server:
        old, new = server.using("a"), server.using("new")
        session = old.session(tools=tools("f"))
        waiting = old.turn(session, "x = first(); f(); second()")
        (tmp_path / "tenants.conf").write_text("[a]\ncpu = x")
        assert re.search("line 2: .* stay as they were", server.reload())
        assert server.using("b").run("1")["ok"]

        write_tools(tmp_path, second="echo 20")
        (tmp_path / "tenants.conf").write_text(f"[a]\n{key_line('new')}\ncpu = 0.1\ntools = tools.json")
        assert server.reload().endswith("again; tenants: 1; no longer there: b")
        for gone in old, server.using("b"):
            gone.post("/v1/run", source="1").refusal(401)
        assert new.answer(waiting, 0)["value"] == 20
        assert "0.1 s" in new.turn(session, "while True: pass")["error"]["message"]
        assert new.turn(session, "x")["value"] == 1


# ---- Keeping them apart ----


def test_every_route_is_tried_with_another_key(tmp_path, any_state):
    with Server(*any_state, *write_tenants(tmp_path, a="", b=""), token="operator") as server:
        owner, other = server.using("a"), server.using("b")
        session = owner.session(tools=tools("f"))
        owner.turn(session, "x = 'secret'", files={"file": "secret"})
        waiting = owner.request("POST", f"{session}/run", {"source": "f(x)"}, keyed("k")).json(200, "Result")
        ids = {"session": session[-32:], "run": waiting["run"], "path": "file", "request": "k"}
        absent = ids | {"session": "0" * 32, "run": "0" * 32, "request": "0"}
        for method, path in ROUTES:
            body = {"source": "f(x)"} if method in ("POST", "PUT") else None
            reply = other.request(method, path.format(**ids), body, keyed("k") if "{" in path else None)
            assert not [word for word in ("secret", '"a"', ids["session"], ids["run"]) if word in reply.text]
            if "{" in path:
                assert reply.refusal(404) == owner.request(method, path.format(**absent), body).refusal(404)
            statuses = [
                server.using(key).request(method, path.format(**ids), body).status
                for key in ("wrong", "operator")
            ]
            assert statuses == {"/healthz": [200, 200], "/metrics": [401, 200], "/v1/usage": [401, 200]}.get(
                path, [401, 403]
            )
        other.request("GET", "/metrics").refusal(403)
        assert owner.answer(waiting, 1)["value"] == 1
        assert owner.request("GET", f"{session}/files/file").text == "secret"


@pytest.mark.parametrize("header", ["X-Request-Id", "Idempotency-Key"])
def test_only_its_tenant_can_cancel_a_request(tmp_path, any_state, header):
    with Server(*any_state, *write_tenants(tmp_path, a="", b=""), token="operator") as server:
        source = "import time; time.sleep(50)"
        working = server.using("a").begin("POST", "/v1/run", {"source": source}, {header: "a/b c"})
        server.await_metric("running", 1)
        server.using("b").request("DELETE", "/v1/requests/a%2Fb%20c").refusal(404)
        assert server.using("a").request("DELETE", "/v1/requests/a%2Fb%20c").status == 204
        assert finish(working).json(200, "Result")["error"]["kind"] == "cancelled"
        assert "is at work" in server.using("a").request("DELETE", "/v1/requests/a%2Fb%20c").refusal(404)


def test_a_tenant_has_only_its_own_grants(tmp_path):
    write_tools(tmp_path, ping="echo 1")
    granted = "tools = tools.json\nmount = data=.\nallow = https://granted.invalid/"
    probe = "import os\n'ping' in dir(), os.path.exists('data')"
    with Server(*write_tenants(tmp_path, a=granted, b="")) as server:
        assert [server.using(key).run(probe)["value"] for key in "ab"] == [[True, True], [False, False]]
        offers = [server.using(key).request("GET", "/v1/service").json(200, "Offer") for key in "ab"]
        assert [(it["tools"], it["network"]) for it in offers] == [([{"name": "ping"}], True), ([], False)]
        ran = server.using("b").run("import requests; requests.get('https://granted.invalid/')")
        assert (ran["ok"], ran["calls"]) == (False, [])


@linux_only
def test_tenants_share_no_worker_process(tmp_path):
    options = ("--isolation", "process", "--cpu", "inf", *write_tenants(tmp_path, a="", b=""))
    with Server(*options, token="operator") as server:
        wait_until(lambda: not server.workers())
        spinning = server.using("a").begin(*SPIN)
        (first,) = wait_until(server.workers)
        waiting = server.using("b").begin("POST", "/v1/run", {"source": "import time; time.sleep(1); 7"})
        wait_until(lambda: len(server.workers()) == 2)
        wait_until(lambda: server.metric("tenant_cpu_seconds_total", tenant="a") > 0.05)
        os.kill(first, 9)
        assert finish(spinning).json(200, "Result")["error"]["kind"] == "crash"
        assert finish(waiting).json(200, "Result")["value"] == 7


def test_time_is_shared_between_tenants_before_runs(tmp_path):
    options = ("--workers", 1, "--cpu", "inf", "--max-running", 40, *write_tenants(tmp_path, many="", one=""))
    with Server(*options, token="operator") as server:
        loops = [server.using(key).begin(*SPIN) for key in ["many"] * 40 + ["one"]]
        server.await_metric("running", 41)

        def spent():
            return [server.metric("tenant_cpu_seconds_total", tenant=name) for name in ("many", "one")]

        before = spent()
        wait_until(lambda: spent()[0] > before[0] + 1)
        assert spent()[1] - before[1] > 0.25  # by runs it would be a fortieth
        for loop in loops:
            loop.close()


# ---- Images ----


@pytest.fixture(scope="module")
def marked_image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    (folder / "setup.py").write_text("mark = 1")
    subprocess.run([ISOLET, "image", "--setup", folder / "setup.py", folder / "marked.image"], check=True)
    return folder / "marked.image"


def test_a_request_names_one_of_several_images(marked_image, any_state):
    probe = "'mark' in dir()"
    with Server(*any_state, "--image", marked_image, "--image", "default") as server:
        assert [server.run(probe, image=name)["value"] for name in ("marked", "default", None)] == [
            True,
            False,
            False,
        ]
        for wrong in "absent", str(marked_image):
            assert "are marked, default" in server.post("/v1/run", source="1", image=wrong).refusal(400)
        session = server.session(image="marked")
        assert server.request("GET", session).json(200, "Session")["image"] == "marked"
        assert "session's own" in server.post(f"{session}/run", source="1", image="default").refusal(400)
        exported = json.loads(server.request("GET", f"{session}/export").text)
        for made in server.post(f"{session}/fork"), server.post("/v1/sessions/import", **exported):
            assert server.turn("/v1/sessions/" + made.json(201, "NewSession")["session"], probe)["value"]


def test_a_tenant_has_only_its_own_images(tmp_path, marked_image):
    with Server(*write_tenants(tmp_path, a=f"image = {marked_image}", b="")) as server:
        session = server.using("a").session()
        assert server.using("a").turn(session, "mark")["value"] == 1
        assert "not offered" in server.using("b").post("/v1/run", source="1", image="marked").refusal(400)
        write_tenants(tmp_path, a="")
        server.reload()
        assert "not offered" in server.using("a").post(f"{session}/run", source="1").refusal(403)
