"""Each patch to CPython, beside the same release unpatched. Its programs are in cases/patches.txt."""

import json
import random
import subprocess
import sys

import pytest

import isolet
from guest.cases import load
from support import ROOT, evaluate

CASES = list(load("patches"))


@pytest.fixture(scope="module")
def stock():
    return (
        subprocess.check_output([ROOT / "deps/get", "native-python"], text=True).strip() + "/bin/python3.13"
    )


def test_every_patch_has_a_case():
    patches = (ROOT / "deps/patches/cpython").glob("*.patch")
    assert {case.id for case in CASES} == {f"patches: {patch.stem}" for patch in patches}


@pytest.mark.parametrize(("source", "notes"), CASES)
def test_a_program_prints_what_it_does_unpatched(stock, source, notes):
    python = sys.executable if notes.get("stock") == "host" else stock  # which lacks some modules
    # Built without optimisation, it needs a large stack to reach its limit on recursion.
    command = ["prlimit", f"--stack={1 << 30}", python, "-Xutf8", "-c", source]
    expected = subprocess.check_output(command, text=True)
    result = isolet.run(source)
    assert expected
    assert (result.error, result.stdout) == (None, expected)


# ---- Random expressions, for the parser ----

PARSE = """
import ast
def parse(source):
    try:
        return ast.dump(ast.parse(source), include_attributes=True)
    except SyntaxError as error:
        return [error.msg, error.offset, error.end_offset]
"""
OPERATORS = "+ - * / // % @ ** | & ^ << >> < , = and".split()
ATOMS = ["a", "1", "'s'", "f'{a * b}'", "None", "-a", "~1", "await a", "[]"]
TRAILERS = [".b", "()", "({})", "({}, k=1)", "(x for x in {})", "[{}]", "[:{}]"]
STRAYS = [*OPERATORS, *"( ) [ ] . : := += for not if lambda del $".split(), ""]


def expression(draw, depth):
    if not depth:
        return draw.choice(ATOMS)
    left, right = (expression(draw, draw.randrange(depth)) for _ in range(2))
    joined = f"{left} {draw.choice(OPERATORS)} {right}"
    return draw.choice([joined, joined, f"( {joined} )", left + " " + draw.choice(TRAILERS).format(right)])


def statement(draw):
    words = expression(draw, 5).split()
    if draw.random() < 0.3:
        words[draw.randrange(len(words))] = draw.choice(STRAYS)
    return " ".join(words).strip()


def test_trees_and_errors_are_the_same(stock):
    draw = random.Random(0)
    sources = [statement(draw) for _ in range(3000)]
    script = f"{PARSE}import json, sys\nprint(json.dumps([*map(parse, json.load(sys.stdin))]))"
    printed = subprocess.check_output([stock, "-Wignore", "-c", script], input=json.dumps(sources), text=True)
    expected = json.loads(printed)
    assert 1000 < sum(isinstance(tree, str) for tree in expected) < 2500
    assert evaluate(f"{PARSE}[*map(parse, sources)]", inputs={"sources": sources}) == expected
