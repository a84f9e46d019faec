"""Results as a notebook gives them: displays, `returns`, and a session's files."""

import base64
import json
import pickle
from pathlib import Path

import pytest

import isolet
from cli.command import isolet as command
from service.client import Server
from support import value_of

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"
CHART = f"""
class Chart:
    def __repr__(self): return 'a chart'
    def _repr_png_(self): return {PNG!r}, {{'width': 1}}
    def _repr_html_(self): return '<i>é</i>'
    def _repr_svg_(self): raise NotImplementedError
    def _repr_latex_(self): return None
"""
BUNDLE = {"text/plain": "a chart", "text/html": "<i>é</i>", "image/png": PNG}


@pytest.mark.parametrize(
    ("shown", "bundle"),
    [
        ("Chart()", BUNDLE),
        ("Chart", {"text/plain": "<class '__main__.Chart'>"}),
        ("'\\ud800'", {"text/plain": "'\\ud800'"}),
        ("HTML('\\ud800')", {"text/plain": "\\ud800", "text/html": "\\ud800"}),
        ("Markdown('# Hi')", {"text/plain": "# Hi", "text/markdown": "# Hi"}),
        ("Math('x')", {"text/plain": "x", "text/latex": "$\\displaystyle x$"}),
        ("JSON({'a': (1,)})", {"text/plain": "{'a': (1,)}", "application/json": {"a": [1]}}),
        ("Image('chart')", {"text/plain": "<Image>", "image/png": PNG}),
        (f"Image({PNG!r}, width=9)", {"text/plain": "<Image>", "image/png": PNG}),
        ("Image(url='a\"b')", {"text/plain": "<Image>", "text/html": '<img src="a&quot;b">'}),
        (f"{{'image/png': {base64.b64encode(PNG).decode()!r}}}, raw=True", {"image/png": PNG}),
    ],
)
def test_what_an_object_displays(shown, bundle):
    result = isolet.run(f"from IPython.display import *\n{CHART}\ndisplay({shown})", files={"chart": PNG})
    assert (result.error, result.displays) == (None, [bundle])
    assert pickle.loads(pickle.dumps(result)).displays == [bundle]


def test_a_form_that_fails_leaves_the_others():
    result = isolet.run(
        f"from IPython.core.display import display\n{CHART}Chart._repr_svg_ = lambda _: 1 / 0\ndisplay(Chart())"
    )
    assert (result.displays, "_repr_svg_ raised ZeroDivisionError" in result.stderr) == ([BUNDLE], True)


@pytest.mark.parametrize("bundle", ["{'a/b': b'\\xff'}", "{'image/png': '!!!'}"])
def test_content_that_would_be_damaged_is_refused(bundle):
    result = isolet.run(f"display({bundle}, raw=True)")
    assert (result.ok, result.displays) == (False, [])


def test_an_object_that_claims_every_attribute_is_only_text():
    [bundle] = isolet.run("import unittest.mock\ndisplay(unittest.mock.MagicMock())").displays
    assert list(bundle) == ["text/plain"]


@pytest.mark.parametrize(
    "bundle",
    [
        "{'html': 'x'}",
        "{'text/html\\n': 'x'}",
        "{'text/html': 1}",
        "{'text/html': b'x'}",
        "{'image/png': 'x'}",
        "{'$py:bytes': 'eA=='}",
        "{1: 2}",
        "{type('S', (str,), {'__hash__': object.__hash__})('a/b'): 'x' for _ in 'ab'}",
        "'text'",
    ],
)
def test_the_host_takes_only_bundles(bundle):
    result = isolet.run(f"import _isolet_core\ndisplay(1)\n_isolet_core.show([{bundle}])")
    assert (result.error.type, result.displays) == ("ValueError", [{"text/plain": "1"}])


def test_displays_past_the_limit_are_dropped():
    source = "for size in (3000, 9000, 3000, 3000, 1): display({'a/b': 'x' * size}, raw=True)"
    result = isolet.run(source, limits=isolet.Limits(message=8000))
    assert (result.ok, result.truncated) == (True, True)
    assert [len(bundle["a/b"]) for bundle in result.displays] == [3000, 3000, 1]


def test_displays_outlast_a_limit_and_never_repeat():
    texts = lambda result: [bundle["text/plain"] for bundle in result.displays]  # noqa: E731
    assert texts(isolet.run("display(1)\nwhile True: pass", limits=isolet.Limits(cpu=0.05))) == ["1"]
    read = isolet.Tool(name="read", early=True)
    paused = isolet.run("display(1)\na = read(1)\ndisplay(a)\ndisplay(read(2))", tools=[read])
    answers = {call.id: call.args[0] + 1 for call in paused.pending}
    assert (texts(paused), texts(isolet.resume(paused.dump(), answers, tools=[read]))) == (["1"], ["2", "3"])
    assert isolet.run("1").displays == []


@pytest.mark.parametrize(
    ("source", "text", "brief"),
    [
        ("'a'", "'a'", "a"),
        ("None", None, None),
        ("[1];\n", None, [1]),
        ("'é', 1;  # hidden", None, ("é", 1)),
        ("0\n1  # shown;", "1", 1),
        ("result = {1: (2,)}", "{1: (2,)}", {1: (2,)}),
        ("len", "<built-in function len>", "<built-in function len>"),
        ("'x' * 50_000", "'" + "x" * 9996 + "...", "x" * 50_000),
        ("['x' * 50_000]", "['" + "x" * 9995 + "...", "['" + "x" * 9995 + "..."),
        ("[0] * 9000", "[" + "0, " * 3332 + "...", "[" + "0, " * 3332 + "..."),
    ],
    ids=lambda value: str(value)[:20],
)
def test_returns(source, text, brief):
    values = [value_of(isolet.run(source, returns=returns)) for returns in ("text", "brief", "nothing")]
    assert values == [text, brief, None]


def test_a_last_expression_with_a_richer_form_can_be_displayed():
    session = isolet.Session(tools=[isolet.Tool(name="ask")])
    session.run("from IPython.display import HTML")
    for source, value in ("[1]", "[1]"), ("HTML", "<class 'IPython.display.HTML'>"), ("HTML('a');", None):
        result = session.run(source, returns="display")
        assert (result.value, result.displays) == (value, [])
    for form in "None", "5", "'x' * (40 << 20)":
        source = f"type('Odd', (), {{'_repr_html_': lambda _: {form}, '__repr__': lambda _: 'odd'}})()"
        result = session.run(source, returns="display")
        assert (result.value, result.displays) == ("odd", [])
    (call,) = session.run("HTML(ask())", returns="display").pending
    result = isolet.Session.load(session.dump()).resume({call.id: "<b>"})
    assert (result.value, [bundle["text/html"] for bundle in result.displays]) == (None, ["<b>"])


def test_returns_holds_for_its_own_turn_and_across_a_pause():
    session = isolet.Session(tools=[isolet.Tool(name="ask")])
    session.run("[ask()]", returns="text")
    session = isolet.Session.load(session.dump())
    assert (session.resume({1: 7}).value, session.run("[7]").value) == ("[7]", [7])
    assert isolet.Session.load(session.dump()).run("1").ok
    with pytest.raises(ValueError, match="returns must be"):
        session.run("1", returns="html")


def test_a_sessions_files(session):
    assert session.files() == {}
    session.run(
        "import os\nos.symlink('d', 'link'); os.mkdir('empty'); open('/tmp/t', 'w')", files={'d/é"': "tea"}
    )
    session.run("open('$py:int', 'w').truncate(70_000)")
    for each in (session, session.fork(), isolet.Session.load(session.dump())):
        assert each.files() == {"$py:int": 70_000, 'd/é"': 3}
        assert [each.read(path) for path in ('d/é"', Path('/workspace/d/./é"'))] == [b"tea"] * 2
        assert each.read("$py:int") == bytes(70_000)
    for path in ("", "d", 'link/é"', "/tmp/t", "../tmp/t", "$py:int/x", "missing"):
        with pytest.raises(FileNotFoundError):
            session.read(path)


def test_the_command(tmp_path):
    source = (
        CHART + "print(1); display(Chart(), 2, Chart()); open('display-1.png', 'w').write('own'); 'a\\nb'"
    )
    done = command("run", "-c", source, "--out", tmp_path, "--returns", "text")
    assert (done.stdout, done.stderr) == ("1\na chart\n2\na chart\n'a\\nb'\n", "")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "display-1.png": b"own",
        "display-2.png": PNG,
        "display-3.png": PNG,
    }
    command("run", "-c", CHART + "display(Chart())", "--out", tmp_path)
    assert (tmp_path / "display-4.png").read_bytes() == PNG
    assert json.loads(command("run", "--json", "-c", "display(1)").stdout)["displays"] == [
        {"text/plain": "1"}
    ]
    assert "text, brief or nothing" in command("run", "-c", "1", "--returns", "all").stderr


def test_the_service():
    with Server() as server:
        result = server.post("/v1/run", source=CHART + "display(Chart()); (1,)", returns="text").json(
            200, "Result"
        )
        assert result["value"] == "(1,)"
        assert result["displays"] == [{**BUNDLE, "image/png": {"$py:bytes": base64.b64encode(PNG).decode()}}]
        assert "returns must be" in server.post("/v1/run", source="1", returns="all").refusal(400)
