"""A session that one processor saves has the same state on the other. `make test-arm64` builds both, and runs this."""

import json
import os
import subprocess

import pytest

from support import ROOT

HOMES = {"x86": ROOT / "build/lib/isolet", "arm": ROOT / "build/arm64/emulated"}
COMMANDS = {"x86": ROOT / "build/isolet", "arm": HOMES["arm"] / "isolet"}

# What is most likely to depend on the processor: new NaNs, NaNs that pass through, rounding, and addresses.
MAKING = """
import array, cmath, hashlib, math, operator, random, sqlite3, struct, zlib
inf = float("inf")
odd = struct.unpack("<2d", bytes.fromhex("010000000000f87f" "020000000000f8ff"))
numbers = [0.0, -0.0, 1.5, -3.0, 5e-324, 1e308, inf, -inf]
pairs = [(a, b) for a in numbers for b in numbers] + [pair for a in odd for b in numbers for pair in ((a, b), (b, a))]
floats = [f(a, b) for f in (operator.add, operator.sub, operator.mul) for a, b in pairs]
floats += [a / b for a, b in pairs if b] + [a % b for a, b in pairs if b] + [(complex(a, b) * complex(b, a)).real for a, b in pairs]
floats += [f(random.random() * 9) for f in (math.sin, math.exp, math.log, math.gamma, math.sqrt) for _ in range(50)]
bits = array.array("d", floats).tobytes() + array.array("f", [x for x in floats if x != x]).tobytes()
sign = math.copysign(1, inf - inf)
things = {object() for _ in range(50)}
summary = [sign, hashlib.sha256(zlib.compress(bits)).hexdigest(), [id(each) for each in things]]
open("bits", "wb").write(bits)
summary
"""


def run(processor, *args):
    env = os.environ | {"ISOLET_HOME": str(HOMES[processor])}
    command = [COMMANDS[processor], "run", "--json", "--image", HOMES["x86"] / "default.image", *args]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return json.loads(done.stdout)


def test_a_program_gives_the_same_bits_on_both():
    x86, arm = (run(processor, "--seed", "1", "-c", MAKING) for processor in COMMANDS)
    assert (arm["value"], arm["files"]) == (x86["value"], x86["files"])
    assert arm["value"][0] == -1


@pytest.mark.parametrize(("here", "there"), [("x86", "arm"), ("arm", "x86")])
def test_a_session_goes_on_with_the_other_processor(tmp_path, here, there):
    session = ("--session", tmp_path / "state")
    made = run(here, *session, "-c", MAKING)["value"]
    again = "[sign, hashlib.sha256(zlib.compress(open('bits', 'rb').read())).hexdigest(), [id(each) for each in things]]"
    assert run(there, *session, "-c", f"more = inf * 0; {again}")["value"] == made
    assert run(here, *session, "-c", "struct.pack('>d', more).hex()")["value"] == "fff8000000000000"
