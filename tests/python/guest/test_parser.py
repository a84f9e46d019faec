"""The guest's patched parser, beside the same release unpatched."""

import json
import random
import subprocess

from support import ROOT, evaluate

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


def test_trees_and_errors_are_the_same():
    draw = random.Random(0)
    sources = [statement(draw) for _ in range(3000)]
    folder = subprocess.check_output([ROOT / "deps/get", "native-python"], text=True)
    script = f"{PARSE}import json, sys\nprint(json.dumps([*map(parse, json.load(sys.stdin))]))"
    printed = subprocess.check_output(
        [f"{folder.strip()}/bin/python3.13", "-Wignore", "-c", script], input=json.dumps(sources), text=True
    )
    expected = json.loads(printed)
    assert 1000 < sum(isinstance(tree, str) for tree in expected) < 2500
    assert evaluate(f"{PARSE}[*map(parse, sources)]", inputs={"sources": sources}) == expected
