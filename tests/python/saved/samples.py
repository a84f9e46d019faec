"""Sessions of tests/upgrade/corpus.py as the first release saved them, and what it said they held.

They must never be made again. Those named science-* were saved under its science image.
"""

import base64
import warnings
from pathlib import Path

import isolet
from support import value_of

ROWS = "db.execute('select * from t').fetchall()"

# For each sample that needs no NumPy, an expression and its value.
SESSIONS = {
    "uuid": ("keys", ["a56fe58a-8c48-4538-bb3f-838bddcea472", "076abb75-67a8-403f-a61e-648a6b92f38f"]),
    "sqlite": (ROWS, [(-1177359452949942431,), (b"\x07\xbb\xbd\xca=\xa6\x89\xb5\xbf",)]),
    "printed": ("thing.n", 2),
    # A checkpoint made that release put a tool back in place of a variable, and a later turn called it.
    "came-back": ("cost, total", (6.0, 7999998000000)),
    "science-uuid": (
        "keys",
        ["2c755b99-9e1f-4933-b543-d990574a897a", "7b46f96e-dde3-4881-862d-ef99772beb67"],
    ),
    "science-sqlite": (ROWS, [(1828128585056615250,), (b"\xdc\xa2L'hF}0-",)]),
    "science-printed": ("thing.n", 2),
}

# What the sample "wanting" drew in the turn after the one that failed to import NumPy.
DRAWN_AFTER_FAILING = "9c482343fac347429d911dd8db65aa0a", "69bed6bd", 0.5832273430557176


def sample(name):
    return base64.b64decode(Path(__file__).with_name(f"{name}-1.base64").read_text())


def check_session(engine, name):
    """It must hold the same after it is saved again. Only the turn that printed an address may be warned of."""
    expression, expected = SESSIONS[name]
    with warnings.catch_warnings():
        if name.endswith("printed"):
            warnings.filterwarnings("ignore", r".*\bturn 2\b", isolet.DivergenceWarning)
        session = engine.load_session(sample(name))
    for each in engine.load_session(session.dump()), session:
        assert value_of(each.run(expression)) == expected


def check_paused_runs(engine):
    # Addresses decided the order in which as_completed made its calls.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*\bturn 1\b", isolet.DivergenceWarning)
        assert value_of(engine.resume(sample("race"), {7: "yes"})) == ("yes", [25, 0, 9, 1, 16, 4])
    before = "86bc0adb2747416fa1a1018b9258da0d", "8347e8f1", 0.43923792523250216
    after = "1f5142aa50f44a4ebb0bc1befd555fae", 0.4153734412994802
    assert value_of(engine.resume(sample("science-paused"), {1: "yes"})) == ("yes", before, *after)
