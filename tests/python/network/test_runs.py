"""Requests in sessions, pauses, early reads and every client."""

import asyncio
import re
import subprocess
import sys

import pytest

import isolet
from cli.command import isolet as command
from cli.command import output
from service.client import Server
from support import ROOT, value_of

LOOPS = {
    "urllib": "import json, urllib.request\n[json.load(urllib.request.urlopen(each)) for each in urls]",
    "requests": """
import requests
result = []
for each in urls:
    try:
        reply = requests.get(each, timeout=20)
        reply.raise_for_status()
        result.append(reply.json())
    except requests.RequestException:
        break
""",
    "httpx": "import httpx\nwith httpx.Client(timeout=20) as c:\n    result = [c.get(each).json() for each in urls]",
    "async": "import httpx\nc = httpx.AsyncClient(timeout=20)\n[(await c.get(each)).json() for each in urls]",
}


def writable(site, **options):
    return isolet.Network([site.url], methods=["GET", "POST"], **options)


@pytest.mark.parametrize("client", LOOPS)
def test_early_gets_overlap(site, client):
    urls = [f"{site.url}/meet?count=6&n={n}" for n in range(6)]
    result = isolet.run(LOOPS[client], inputs={"urls": urls}, network=writable(site, early=True))
    assert (value_of(result), len(site.seen)) == (list(range(6)), 6)


def test_a_post_is_never_early_and_no_get_passes_it(site):
    source = (
        "import requests\nfor n in range(3):\n    requests.get(f'{url}/{n}'); requests.post(f'{url}/{n}')"
    )
    value_of(isolet.run(source, inputs={"url": site.url}, network=writable(site, early=True)))
    assert [each[:2] for each in site.seen] == [
        (method, f"/{n}") for n in range(3) for method in ("GET", "POST")
    ]


def test_a_url_that_depends_on_a_reply_is_not_guessed(site):
    source = (
        "import requests\nn = requests.get(url + '/meet?count=1&n=7').json()\nrequests.get(f'{url}/{n}').ok"
    )
    assert isolet.run(source, inputs={"url": site.url}, network=writable(site, early=True)).value is True
    assert site.targets[1:] == ["/7"]


def test_a_replay_repeats_no_request(site):
    with isolet.Session(network=writable(site)) as session:
        value_of(session.run(f"import httpx\nr = httpx.post('{site.url}/echo', content='once')"))
        assert session.run("while True: pass", limits=isolet.Limits(cpu=0.05)).rolled_back
        with session.fork() as twin, isolet.Session.load(session.dump()) as loaded:
            assert [each.run("r.text").value for each in (session, twin, loaded)] == ["once"] * 3
            assert "no network" in loaded.run("httpx.get(r.url)").error.message
            assert twin.run("httpx.get(r.url).status_code").value == 200
    assert [each.method for each in site.seen] == ["POST", "GET"]


def test_a_paused_run_needs_the_grant_again(site):
    source = f"import requests\nrequests.post('{site.url}/a'); approve(); requests.post('{site.url}/b').status_code"
    paused = isolet.run(source, tools=[isolet.Tool(name="approve")], network=writable(site))
    answers = {paused.pending[0].id: True}
    assert "not granted" in isolet.resume(paused.dump(), answers).error.message
    assert isolet.resume(paused.dump(), answers, network=writable(site)).value == 200
    assert site.targets == ["/a", "/b"]


def test_cancelling_a_task_ends_its_request(site):
    def has_arrived():
        return bool(site.seen)

    source = f"""
import asyncio, httpx
task = asyncio.create_task(httpx.AsyncClient(timeout=None).get("{site.url}/hang"))
while not has_arrived():
    await asyncio.sleep(0.01)
task.cancel()
await asyncio.wait([task])
has_left()
"""
    tools = {"has_arrived": has_arrived, "has_left": lambda: site.left.wait(20)}
    assert value_of(isolet.run(source, tools=tools, network=writable(site))) is True


def test_runs_on_one_loop_wait_together(site):
    async def main():
        source, network = "import requests\nrequests.get(url).json()", writable(site)
        urls = (f"{site.url}/meet?count=8&n={n}" for n in range(8))
        return await asyncio.gather(
            *(isolet.arun(source, inputs={"url": url}, network=network) for url in urls)
        )

    assert [each.value for each in asyncio.run(main())] == list(range(8))


def test_the_command(site):
    source = f"import requests\nrequests.post('{site.url}/v1/a').status_code"
    grant = ("--allow", f"{site.url}/v1", "--header", f"{site.url}/ X-Key: 123456789")
    assert "its method is not allowed" in command("run", "-c", source, *grant).stderr
    assert output("run", "-c", source, *grant, "--allow-method", "POST") == "200\n"
    assert site.seen[0].headers["X-Key"] == "123456789"


def test_only_the_operator_of_the_service_grants_it(site):
    source = f"import requests\nrequests.get('{site.url}/a').status_code"
    with Server("--allow", site.url) as server:
        assert server.run(source)["value"] == 200
    with Server() as server:
        assert "no network" in server.run(source)["error"]["message"]
        assert server.post("/v1/run", source=source, network={"allow": [site.url]}).status == 400


def test_the_page_runs():
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/network.md").read_text(), re.S)), {})


def test_the_example():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/call_an_api.py"], text=True)
    assert re.search(r"total: 60\n.*refused: DELETE.*The host allows GET", printed, re.S)
