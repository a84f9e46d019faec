"""Random calls on a mount do what they do on a copy of its folder, and applying leaves the two the same."""

import random
import shutil

import pytest

import isolet
from mounts.folders import contents, fill
from support import value_of

ACT = """
import errno, os, shutil
def write(path, mode, text):
    with open(path, mode) as file:
        return file.write(text)
def read(path):
    with open(path) as file:
        return file.read()
ACTS = {
    "read": lambda a, b: read(a),
    "size": lambda a, b: os.path.isdir(a) or os.stat(a).st_size,
    "list": lambda a, b: sorted(os.listdir(a)),
    "write": lambda a, b: write(a, "w", b[-1] * 3),
    "append": lambda a, b: write(a, "a", "+"),
    "patch": lambda a, b: write(a, "r+", "!"),
    "cut": lambda a, b: os.truncate(a, 1),
    "remove": lambda a, b: os.remove(a),
    "rename": os.rename,
    "mkdir": lambda a, b: (os.mkdir(a), write(a + "/keep", "x", "")),
    "rmtree": lambda a, b: shutil.rmtree(a),
}
def act(top, name, a, b):
    try:
        return ACTS[name](f"{top}/{a}", f"{top}/{b}")
    except OSError as error:
        return errno.errorcode[error.errno]
"""
NATIVE = {}
exec(ACT, NATIVE)


def random_path(rng):
    return "/".join(rng.choices("abc", k=rng.randint(1, 3)))


@pytest.mark.parametrize("seed", range(20))
def test_random_calls(tmp_path, seed):
    rng = random.Random(seed)
    files = {
        "keep": "",
        "a/keep": "",
        "a/a/keep": "",
        "b/keep": "",
        "a/a/a": "deep",
        "a/b": "ab",
        "b/c": "bc",
        "c": "c",
    }
    mounted = fill(tmp_path / "mounted", files)
    copy = shutil.copytree(mounted, tmp_path / "copy")
    top = rng.choice(["p", ".", "/data/p", "/tmp/p"])
    session = isolet.Session(mounts={top: mounted})
    session.run(ACT)
    unapplied = []
    for _ in range(25):
        acts = [
            (rng.choice(list(NATIVE["ACTS"])), random_path(rng), random_path(rng))
            for _ in range(rng.randint(1, 8))
        ]
        result = session.run("[act(top, *each) for each in acts]", inputs={"top": top, "acts": acts})
        assert value_of(result) == [NATIVE["act"](copy, *each) for each in acts], acts
        unapplied.append(result)
        step = rng.choice(["nothing", "fork", "load", "evict", "apply the turns", "apply the session"])
        if step.startswith("apply"):
            for each in unapplied if step == "apply the turns" else [session]:
                each.apply()
            unapplied.clear()
            assert contents(mounted) == contents(copy)
            change = ("write", random_path(rng), "the host's")
            assert NATIVE["act"](mounted, *change) == NATIVE["act"](copy, *change)
            # Writing over a change that the program has not read would be a conflict.
            assert value_of(session.run(f"act(top, 'read', {change[1]!r}, '')")) == NATIVE["act"](
                copy, "read", change[1], ""
            )
        elif step != "nothing":
            saved = session.dump(portable=session.portable and step != "evict")
            session = session.fork() if step == "fork" else isolet.Session.load(saved, mounts={top: mounted})
            unapplied = [session]
    session.apply()
    assert contents(mounted) == contents(copy)
