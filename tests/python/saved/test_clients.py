"""The command and the service, with a state that comes out otherwise under their image."""

import base64

import pytest

import isolet
from cli.command import isolet as command
from service.client import Server, tools

FLAVOUR = "import sys\nx = getattr(sys, 'flavour', 'plain')"


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def imported(server, session, **members):
    return server.post("/v1/sessions/import", state=base64.b64encode(session.dump()).decode(), **members)


def test_the_command(other_engine, tmp_path):
    session = other_engine.session()
    session.run(FLAVOUR)
    (tmp_path / "state").write_bytes(session.dump())
    turn = ("run", "--session", tmp_path / "state", "-c", "x")
    refused, allowed, again = command(*turn), command(*turn, "--allow-divergence"), command(*turn)
    assert (refused.stdout, allowed.stdout, again.stdout, again.stderr) == ("", '"plain"\n', '"plain"\n', "")
    assert "the variable x" in refused.stderr
    assert "the variable x" in allowed.stderr


def test_the_service(server, other_engine):
    session = other_engine.session()
    session.run(FLAVOUR)
    path = "/v1/sessions/" + imported(server, session).json(201, "NewSession")["session"]
    assert "the variable x" in server.post(f"{path}/run", source="x").refusal(409)
    path = (
        "/v1/sessions/" + imported(server, session, allow_divergence=True).json(201, "NewSession")["session"]
    )
    first, second = server.turn(path, "x"), server.turn(path, "x")
    assert (first["value"], "the variable x" in first["warning"], "warning" in second) == (
        "plain",
        True,
        False,
    )


@pytest.mark.parametrize("turn", ["ask(x)", "x == 'other' and ask()"])
def test_the_service_gives_up_only_a_paused_turn_that_asks_for_something_else(server, other_engine, turn):
    session = other_engine.session(tools=[isolet.Tool(name="ask")])
    session.run(FLAVOUR + "\nkept = 1")
    session.run(f"kept = 2\n{turn}")
    imported(server, session, tools=tools("ask")).refusal(409)
    made = imported(server, session, tools=tools("ask"), allow_divergence=True).json(201, "NewSession")
    assert (made["rolled_back"], "was rolled back" in made["warning"]) == (True, True)
    assert server.turn(f"/v1/sessions/{made['session']}", "kept")["value"] == 1


def test_the_service_marks_a_session_that_has_outgrown_its_journal(server):
    path = server.session(tools=tools("ask"), limits={"journal": 20_000})
    marks = []
    for n in range(5):
        assert server.answer(server.turn(path, "ask()", inputs={"text": "x" * 6000}), n)["value"] == n
        marks.append(server.request("GET", path).json(200, "Session").get("portable"))
    export = server.request("GET", f"{path}/export")
    assert (marks, export.json(200, "Export")["portable"]) == ([None] * 3 + [False] * 2, False)
    copy = server.request("POST", "/v1/sessions/import", export.text).json(201, "NewSession")["session"]
    assert server.turn(f"/v1/sessions/{copy}", "len(text)")["value"] == 6000
