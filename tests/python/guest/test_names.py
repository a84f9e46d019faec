"""How a program reaches tools, inputs and modules."""

import pytest

import isolet
from support import evaluate

COMMON_MODULES = """
    argparse asyncio base64 bisect calendar collections concurrent.futures contextlib copy csv dataclasses datetime
    decimal difflib enum fractions functools glob hashlib heapq io itertools json logging math operator os pathlib
    pprint random re shutil sqlite3 statistics string struct sys tempfile textwrap time traceback typing unicodedata
    unittest urllib.parse uuid warnings xml.etree.ElementTree zipfile zoneinfo
""".split()


def named(*names):
    return {name: lambda name=name: name for name in names}


def test_names_that_collide_stay_reachable():
    names = ["a-b", "a.b", "a_b", "a b", "class", "tool", "inputs", "print", "1st", "naïve", "😀"]
    assert evaluate(f"[tool(name) for name in {names}], a_b()", tools=named(*names)) == (names, "a_b")


def test_a_name_that_is_no_identifier_gets_one():
    tools = named("get-user", "class", "1st")
    assert evaluate("get_user(), class_(), _1st()", tools=tools) == tuple(tools)


def test_an_alias_that_two_tools_want_goes_to_neither():
    assert isolet.run("a_b()", tools=named("a-b", "a.b")).error.type == "NameError"


def test_a_keyword_argument_may_be_called_name():
    assert evaluate("tool('echo', name='x')", tools={"echo": lambda name: name}) == "x"


def test_any_key_is_in_inputs():
    inputs = {"a b": 1, "class": 2, "inputs": 3, "n": 4}
    assert evaluate("inputs, n", inputs=inputs) == (inputs, 4)


def test_an_input_called_result_is_not_the_value():
    assert evaluate("pass", inputs={"result": 1}) is None
    assert evaluate("result = result", inputs={"result": 1}) == 1


@pytest.mark.parametrize("module", COMMON_MODULES)
def test_a_common_module_is_in_the_image(module):
    assert (
        evaluate(f"import sys\nloaded = set(sys.modules)\nimport {module}\nset(sys.modules) - loaded")
        == set()
    )
