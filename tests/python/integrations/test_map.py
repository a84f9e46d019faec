import contextvars
import itertools
import threading

import pytest

import isolet
from support import in_new_python, value_of


def test_results_keep_the_order_of_the_programs():
    second_ran = threading.Event()
    tools = {"wait": lambda: second_ran.wait(60), "tell": second_ran.set}
    results = isolet.map(["wait()", "tell() or 1", *map(str, range(2, 500))], tools=tools, workers=2)
    assert results[0].value is True
    assert [value_of(result) for result in results[1:]] == list(range(1, 500))


def test_a_program_adds_to_the_shared_inputs_and_replaces_other_options():
    programs = [
        "a, b",
        {"source": "a, b, open('f').read()", "inputs": {"b": 3}, "files": {"f": "text"}},
        {"source": "while True: pass", "limits": isolet.Limits(cpu=0.05)},
    ]
    plain, own, endless = isolet.map(programs, inputs={"a": 1, "b": 2})
    assert (plain.value, own.value, endless.error.kind) == ((1, 2), (1, 3, "text"), "cpu")


def test_a_program_that_fails_or_is_refused_fails_alone():
    programs = ["1/0", {"source": "x", "inputs": {"x": object()}}, "#" * 5000, "'fine'"]
    raised, refused, long, fine = isolet.map(programs, limits=isolet.Limits(message=4096))
    assert (raised.error.type, refused.error.type, fine.value) == ("ZeroDivisionError", "TypeError", "fine")
    assert "message" in str(long.error)
    assert (refused.ok, refused.stats.calls, refused.calls, refused.displays) == (False, 0, [], [])


@pytest.mark.parametrize(
    ("programs", "options", "message"),
    [
        ("1 + 1", {}, "not one program"),
        (["1", None], {}, "program 1 must be source text"),
        ([{"source": "1", "input": {}}], {}, "unknown key 'input'"),
        (["1"], {"limit": 1}, "limit"),
        (["1"], {"inputs": {"x": object()}}, "cannot cross"),
        (["1"], {"workers": 0}, "at least 1"),
    ],
)
def test_misuse_raises(programs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        isolet.map(programs, **options)


def test_each_program_has_its_own_copy_of_the_callers_context():
    user = contextvars.ContextVar("user")

    async def later():
        return user.get()

    tools = {"get": user.get, "later": later, "become": lambda name: user.set(name) and None}
    programs = ["seen = get(), await later()\nbecome('eve')\nseen"] * 3
    user.set("ada")
    eager = isolet.map(programs, tools=tools, workers=1)
    lazy = isolet.imap(programs, tools=tools, workers=2)
    assert user.get() == "ada"
    user.set("bob")
    assert [value_of(result) for result in (*eager, *lazy)] == [("ada", "ada")] * 6


def test_imap_reads_no_further_ahead_than_its_window():
    numbers = itertools.count()
    results = isolet.imap(map(str, numbers), workers=1)
    assert [result.value for result in itertools.islice(results, 3)] == [0, 1, 2]
    results.close()
    assert next(numbers) < 100


def test_closing_imap_ends_what_is_running():
    source = "results = isolet.imap(['1', 'while True: pass'], limits=isolet.Limits(cpu=1000, wall=1000))"
    assert in_new_python(f"{source}\nprint(next(results).value)\nresults.close()") == "1\n"


def test_cancel_ends_every_program():
    cancel = isolet.Cancel()
    programs = ["stop()\nwhile True: pass"] * 5
    results = isolet.map(programs, tools={"stop": cancel.cancel}, cancel=cancel)
    assert [result.error.kind for result in results] == ["cancelled"] * 5


def test_progress(capsys):
    seen = []
    isolet.map(["1", "2"], progress=lambda *step: seen.append(step))
    isolet.map(iter(["1"]), progress=lambda *step: seen.append(step))
    isolet.map(["1"])
    assert (seen, capsys.readouterr().err) == ([(1, 2), (2, 2), (1, None)], "")
    isolet.map(["1"] * 3, progress=True)
    assert f"[{'#' * 30}] 3/3" in capsys.readouterr().err
    assert isolet.map([], progress=True) == []


def test_an_engine_maps_with_its_own_mode():
    with isolet.Engine(restore="cow") as engine:
        assert [result.stats.restore for result in engine.map(["1", "2"])] == ["cow", "cow"]


def test_importing_isolet_imports_no_adapter():
    loaded = in_new_python("import sys\nprint(*sys.modules)").split()
    assert not {"isolet._batch", "isolet.mcp", "concurrent.futures", "typing"} & set(loaded)
