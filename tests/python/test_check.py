"""`check=True` refuses a program that is certain to be wrong, before any effect, and no other."""

import asyncio
import dataclasses
import gzip
import json
import re
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest

import isolet
from guest.cases import load
from guest.test_programs import make_tools
from isolet import _check
from isolet._tools import as_tools
from support import ROOT


@dataclasses.dataclass
class Order:
    id: int
    total: float
    note: str | None = None


@dataclasses.dataclass
class Page:
    items: list[Order]
    cursor: str | None


@pytest.fixture
def sent():
    return []


@pytest.fixture
def tools(sent):
    def send_email(to: str, body: str = "", *, copies: list[str] | None = None) -> None:
        sent.append(to)

    def list_orders(status: Literal["open", "lost"] = "open", limit: int = 10) -> Page:
        return Page([Order(1, 2.5, "a")], None)

    def save(order: Order) -> None: ...

    async def fetch(id: int) -> Order:
        return Order(id, 1)

    def either() -> Order | Page:
        return Order(1, 2)

    def loose(anything):
        return anything

    return [send_email, list_orders, save, fetch, either, loose, isolet.Tool(abs, name="get-it")]


WRONG = {
    "send_mail('a')": "`send_mail` is not defined. Did you mean `send_email`?",
    "print(undefined)": "`undefined` is not defined",
    "json.dumps(1)": "`json` is not defined",
    "list_orders(Status.LOST)": "`Status` is not defined",
    "save(Order(id=1, total=2))": "`Order` only describes a dict",
    "tool('get_it', 1)": "no tool named 'get_it'",
    "send_email('a', subject='b')": "`subject`",
    "send_email()": "`to`",
    "send_email('a', 'b', 'c')": "Too many",
    "send_email('a', to='b')": "`to`",
    "send_email(5)": "Expected `str`",
    "send_email('a', copies='b')": "Expected `list[str] | None`",
    "list_orders('closed')": "closed",
    "list_orders(limit='five')": "Expected `int`",
    "await fetch('one')": "Expected `int`",
    "send_email(list_orders()['items'][0]['id'])": "Expected `str`",
    "save({'id': 1})": "total",
    "save({'id': 'one', 'total': 1})": "`int`",
    "save({'id': 1, 'total': 1, 'notes': 'a'})": "notes",
    "sums = {}; sums['price'] = 1; page = list_orders(); page['items'][0]['price']": "price",
    "list_orders()['orders']": "orders",
    "[each['price'] for each in list_orders()['items']]": "price",
    "(await fetch(1))['sum']": "sum",
    "list_orders().cursor": "is a dict: write ['cursor']",
    "for each in list_orders().items: pass": "is a dict: write ['items']",
    "'é€'; send_email(5)": "Expected `str`",
}


@pytest.mark.parametrize("line", WRONG)
def test_a_fault_is_found_before_any_effect(line, tools, sent):
    result = isolet.run(f"send_email('first')\n{line}", tools=tools, check=True)
    assert (result.error.kind, result.error.type, sent) == ("exception", "CheckError", [])
    assert "line 2: " in result.error.message
    assert WRONG[line] in result.error.message
    assert result.error.message.endswith(line)


@pytest.mark.parametrize(
    "source",
    [
        "send_email(list_orders()['items'][0]['note'])",
        "list_orders(limit=10 / 2)",
        "send_email('a', copies=('b',))",
        "for status in ['open', 'lost']: list_orders(status)",
        "list_orders('OPEN'.lower())",
        "send_email(**{'to': 'a'}); send_email(*['a'])",
        "page = list_orders()\npage['extra'] = 1\npage['extra']",
        "page = list_orders()\npage.update(extra=1)\npage['extra']",
        "page = list_orders()\npage['next'] if 'next' in page else page.get('other')",
        "page = list_orders()\nfor key in 'ab': page[key] = 1\npage['a']",
        "try: list_orders()['next']\nexcept KeyError: pass",
        "try: unicode\nexcept NameError: pass",
        "try: send_email(5)\nexcept ToolError: pass\nexcept TypeError: pass",
        "exec('made = 1')\nmade",
        "globals()['made'] = 1\nmade",
        "def make():\n    global made\n    made = 1\nmake()\nmade",
        "def unused(): return missing",
        "def send_email(number): return number\nsend_email(5)",
        "from math import *\npi",
        "x: int = 'text'\nlen(x)",
        "given + inputs['given']",
        "loose(1)['a'] if False else tool('get-it', -1)",
        "```python\nsend_email('a')\n```",
        "list(list_orders().items())",
        "rows = [{'page': list_orders(), 'order': await fetch(1)}]\n[row['order']['id'] for row in rows]",
        "either()['total']",
        "options = {'limit': 5}\nlist_orders(**options)",
        "order = await fetch(1)\norder['id'] = str(order['id'])\nsend_email(order['id'])",
        "page = list_orders()\npage['items'] = [{'n': 1}]\n[each['n'] for each in page['items']]",
        "def put(order, key): order[key] = 1\norder = await fetch(1)\nput(order, 'a' + 'b')\norder['ab']",
        "list_orders(limit='5'), list_orders(limit=str(5))",
        "page = list_orders()\npage.get('items') or page['orders']",
        "def send(to: int): send_email(to)\nsend('a')",
        "values = {'a': None}\nvalues.update(a='text')\nsend_email(values['a'])",
        "try: list_orders()['next']\nexcept Exception: pass",
        "try: get_ipython()\nexcept: pass",
        "earlier if 'earlier' in dir() else 0",
        "later = lambda: missing\ntype Later = list[Missing]",
        "save({'id': 1, 'total': 1, 'colour': 2})",
        "display(__name__)",
    ],
)
def test_a_program_that_runs_is_not_refused(source, tools):
    result = isolet.run(source, tools=tools, inputs={"given": 1}, check=True)
    assert result.ok, result.error


def test_a_syntax_error_is_reported_as_without_the_check(tools):
    source = "send_email(missing)\ndef"
    assert isolet.run(source, tools=tools, check=True).error == isolet.run(source, tools=tools).error


def test_a_session_knows_its_variables(tools, sent):
    session = isolet.Session(tools=tools)
    session.run("address = 'a'\nlist_orders = len")
    assert session.run("send_email(address)\nlist_orders([1])", check=True).value == 1
    refused = asyncio.run(session.arun("x = send_email(address)\nadress", check=True))
    assert (refused.error.type, sent) == ("CheckError", ["a"])
    assert session.run("'x' in dir(), '__check__' in dir()").value == (False, False)


def test_what_an_earlier_turn_has_defined_may_do_anything(tools):
    session = isolet.Session(tools=tools)
    session.run("def enrich(page):\n    global made\n    made = page['tax'] = 1\nsend_email = save")
    assert session.run("page = list_orders()\nenrich(page)\npage['tax'] + made", check=True).value == 2
    assert session.run("send_email({'id': 1, 'total': 1})", check=True).ok


def test_a_source_that_comes_in_chunks_cannot_be_checked():
    with pytest.raises(ValueError, match="whole source"):
        isolet.run(iter(["1"]), check=True)


@pytest.mark.parametrize(
    "source",
    [
        "#" + "~" * 250_000 + "\n1",
        "(" * 100_000,
        "x = " + "1 + " * 50_000 + "1",
        "\0missing",
        "'\ud800'",
        "x = [0]\n" + "x = [x, (x, x)]\n" * 40 + "1",
    ],
    ids=len,
)
def test_a_source_that_is_too_much_for_the_checker_runs_unchecked(source):
    limits = isolet.Limits(cpu=1)
    checked, plain = isolet.run(source, check=True, limits=limits), isolet.run(source, limits=limits)
    assert (checked.value, checked.error) == (plain.value, plain.error)


# ---- Programs that are known to be right ----


def refused_among(sources, tools=()):
    def check(source):
        return _check.check(source, as_tools(tools), (), isolet.run)

    with ThreadPoolExecutor(2) as pool:
        return [result.error.message for result in pool.map(check, sources) if result]


def test_all_of_human_eval_passes():
    folder = subprocess.check_output([ROOT / "deps/get", "human-eval"], text=True).strip()
    with gzip.open(Path(folder, "HumanEval.jsonl.gz")) as lines:
        problems = list(map(json.loads, lines))
    sources = [
        "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})".format(**each) for each in problems
    ]
    assert (len(sources), refused_among(sources)) == (164, [])
    assert len(refused_among([source + "\nmissing" for source in sources[:3]])) == 3


def test_the_guests_cases_pass():
    cases = [
        case.values for case in load(*(path.stem for path in (ROOT / "tests/python/guest/cases").iterdir()))
    ]
    sources = [source for source, expected in cases if not expected.keys() & {"raises", "traceback"}]
    assert len(sources) > 100
    assert refused_among(sources, make_tools()) == []


# ---- The checker's process ----


@pytest.mark.parametrize(
    "attempt",
    [
        "import socket; socket.socket()",
        "import os; os.fork()",
        "open('made', 'w')",
        "import os; os.kill(os.getpid(), 0)",
        "bytearray(300 << 20)",
        "while True: pass",
    ],
)
def test_a_confined_process_is_stopped(attempt, tmp_path):
    def confined(source):
        command = [_check._command()[0], "1", str(200 << 20), "/usr/bin/python3", "-I", "-S", "-c", source]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert confined("1") == 0
    assert confined(attempt) not in (0, 125)


def test_the_manual():
    exec(
        "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/typed-tools.md").read_text(), re.S)),
        {"__name__": __name__},
    )


@pytest.mark.parametrize("name", ["agent.py", "call_an_api.py", "edit_and_test.py", "grade.py"])
def test_the_examples_programs_pass(name, monkeypatch):
    results = []

    def checking(run):
        def checked(*args, **options):
            is_whole = isinstance(args[-1], str) and "__check__" not in options.get("inputs", ())
            results.append(run(*args, **options | {"check": is_whole}))
            return results[-1]

        return checked

    for owner in isolet, isolet.Engine, isolet.Session:
        monkeypatch.setattr(owner, "run", checking(owner.run))
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert results
    assert [result for result in results if result.error and result.error.type == "CheckError"] == []
