"""What docs/service.md and openapi.json say is so."""

import os
import re
import shlex
import subprocess

import pytest

from cli.command import ROOT, wasi_program
from service.client import Server

MANUAL = (ROOT / "docs/service.md").read_text()
TENANTS = (ROOT / "docs/tenants.md").read_text()
EXAMPLES = re.findall(r"```sh\n(.*?)```", MANUAL, re.S)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_its_comments_show(server, example, tmp_path):
    (tmp_path / "program.wasm").write_bytes(wasi_program())
    with Server() as other:
        env = {"PATH": os.environ["PATH"], "URL": server.url, "OTHER_URL": other.url}
        shown = subprocess.check_output(
            ["bash", "-euo", "pipefail", "-c", example], env=env, cwd=tmp_path, text=True
        )
    assert shown.splitlines() == re.findall(r"^# (.*)", example, re.M)


def test_the_options_of_the_systemd_unit_are_valid():
    _, _, _, _, *options = shlex.split(re.search(r"^ExecStart=(\S+ serve --listen .*)", MANUAL, re.M)[1])
    with Server(*options) as server:
        assert server.metric("memory_limit_bytes") == 3072 << 20


def test_the_file_of_tenants_in_the_manual_works(tmp_path):
    (tmp_path / "tenants.conf").write_text(re.search(r"```ini\n(.*?)```", TENANTS, re.S)[1])
    (tmp_path / "acme-tools.json").write_text("[]")
    (tmp_path / "acme-data").mkdir()
    with Server("--config", tmp_path / "tenants.conf") as server:
        assert server.using("example-only").usage()["tenant"] == "acme"


def test_types_that_are_made_from_the_document_compile(tmp_path):
    (tmp_path / "use.ts").write_text(
        'import type { paths } from "./api";\n'
        'type Event = paths["/v1/run"]["post"]["responses"][200]["content"]["text/event-stream"];\n'
        'export const text = (it: Event): string => (it.event === "output" ? it.data.text : it.event);\n'
    )
    for name, *args in (
        ("openapi-typescript", ROOT / "app/server/openapi.json", "--output", "api.ts"),
        ("tsc", "--strict", "--noEmit", "use.ts"),
    ):
        subprocess.run([ROOT / "node_modules/.bin" / name, *args], cwd=tmp_path, check=True)


def test_every_metric_is_listed(server):
    names = re.findall(r"^# TYPE isolet_(\w+)", server.request("GET", "/metrics").text, re.M)
    assert len(names) > 10
    assert [name for name in names if f"`{name}" not in MANUAL] == []


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(tmp_path):
    tools = subprocess.check_output([ROOT / "deps/venv", "schemathesis"], text=True).strip()
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    )
    checks += "negative_data_rejection,use_after_free,ensure_resource_availability"
    with Server("--cpu", 0.5, "--wall", 2, token="secret") as server:
        command = [f"{tools}/bin/schemathesis", "run", f"{server.url}/openapi.json", "--checks", checks]
        command += ["--header", "Authorization: Bearer secret", "--seed", "1", "--max-examples", "10"]
        done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert server.metric("requests_total", status="500") == 0
        assert server.metric("requests_total", status="201") > 10
