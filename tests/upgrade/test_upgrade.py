"""What the released build saved opens in this tree, and holds what that build said it held.

`make test-upgrade` runs these, after it has built the release in the folder that $ISOLET_RELEASE names.
"""

import contextlib
import ctypes
import functools
import os
import pickle
import re
import subprocess
import warnings
from pathlib import Path

import pytest
from upgrade.corpus import CASES, make_tools, observe_run, observe_session, without_addresses

import isolet
from cli.command import ISOLET
from support import ROOT, value_of

# The first use of a released image compiles its guest, which takes minutes for science on a busy machine.
pytestmark = pytest.mark.timeout(900)

RELEASE = Path(os.environ["ISOLET_RELEASE"]) / "build"

# The images that the release's `isolet image` makes, with their bases.
CUSTOM = {"custom default": "default", "custom science": "science"}


# An image's id depends on the machine that built it. These are the two that a replay knows.
SHIPPED = {"default": "e810f93f75ede4c9", "science": "bce1903553e1a944"}


def relabelled(data, old, new):
    """The state as the shipped build of the same release would have saved it."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    body = data[32:].replace(old.encode(), new.encode(), 1)
    return data[:24] + xxh3(body, len(body)).to_bytes(8, "little") + body


def make_image(command, folder, base, package, source, setup):
    (folder / package).write_text(source)
    (folder / "setup.py").write_text(setup)
    options = ["--base", base, "--package", package, "--setup", "setup.py"]
    subprocess.run([command, "image", "made.image", *options], cwd=folder, check=True)
    return folder / "made.image"


@pytest.fixture(scope="module")
def image_path(tmp_path_factory):
    """Gives the file of an image that has to be made, and the name of any other."""

    @functools.cache
    def find(name):
        if name in CUSTOM:
            package = "tripling.py", "def triple(n):\n    return 3 * n\n"
            folder = tmp_path_factory.mktemp("custom")
            return make_image(RELEASE / "isolet", folder, CUSTOM[name], *package, "RATE = 7\n")
        if name == "richer":
            package = "doubling.py", "def double(n):\n    return 2 * n\n"
            setup = "__import__('builtins').shout = lambda text: print(text.upper())\n"
            return make_image(ISOLET, tmp_path_factory.mktemp("richer"), "default", *package, setup)
        return name

    return find


@pytest.fixture(scope="module")
def engines(image_path):
    """Gives this tree's engine for an image."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(isolet.Engine(image=image_path(name))))


@pytest.fixture(scope="module")
def released(image_path, tmp_path_factory):
    """Gives the id that the release has for an image, and the cases that it saved under it."""

    @functools.cache
    def save(name):
        file = tmp_path_factory.mktemp("saved") / "cases.pickle"
        command = [RELEASE / "venv/bin/python", "-m", "upgrade.save", name, image_path(name), file]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True)
        return pickle.loads(file.read_bytes())

    return save


def open_case(case, saved, first, then=None):
    """What a case shows under the engine `first`, and the turns that warnings name.

    With `then`, a session is saved again and shows it under that engine. No tool may be called again.
    """
    data, pending, _, expected_calls = saved
    calls = []
    tools = make_tools(calls)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if case.single:
            seen = observe_run(first, data, pending, tools)
        else:
            session = first.load_session(data, tools=tools)
            if then:
                session = then.load_session(session.dump(portable=case.portable), tools=tools)
            with session:
                seen = observe_session(session, case, pending)
    assert calls == expected_calls
    named = set()
    for warning in caught:
        assert warning.category is isolet.DivergenceWarning
        lists = re.findall(r"turns? (\d+(?:(?:, | and )\d+)*)", str(warning.message))
        assert lists, warning.message
        named.update(map(int, re.findall(r"\d+", " ".join(lists))))
    return seen, named


def comparable(seen):
    """Leaves out the addresses, and the global that the custom images' set-up leaves."""
    return {name: without_addresses(text) for name, text in seen.items() if name != "RATE"}


def portable_cases(*routes):
    """Each route is the image that the release saved under, and then those that this tree opens it under."""
    return [
        pytest.param(name, route, id=f"{name}: {' to '.join(route)}")
        for route in routes
        for name, case in CASES.items()
        if case.portable
        and all(map(case.runs_under, route))
        and not (case.wanting and case.met_by in route)
        and not (case.single and len(route) > 2)
    ]


@pytest.mark.parametrize("image", ["default", "science"])
def test_the_release_saves_enough_in_its_own_format(released, image):
    saved = released(image)[1]
    assert len(saved) >= 40
    assert {int.from_bytes(data[8:16], "little") for data, *_ in saved.values()} == {1}


@pytest.mark.parametrize(
    ("name", "route"),
    portable_cases(
        ("default", "default"),
        ("default", "science"),
        ("science", "science"),
        ("science", "default"),
        ("default", "default", "science"),
        ("science", "science", "default"),
        ("custom default", "default"),
        ("custom science", "science"),
    ),
)
def test_a_state_opens_whole(released, engines, name, route):
    image_id, cases = released(route[0])
    case, saved = CASES[name], cases[name]
    if route[0] in SHIPPED:
        saved = relabelled(saved[0], image_id, SHIPPED[route[0]]), *saved[1:]
    seen, named = open_case(case, saved, *map(engines, route[1:]))
    assert comparable(seen) == comparable(saved[2])
    # Format 1 does not say which random bytes an image of the user's own gave to a first turn.
    assert named <= case.unsteady | ({1} if route[0] in CUSTOM else set())


@pytest.mark.parametrize(
    ("name", "image"),
    [
        (name, image)
        for name, case in CASES.items()
        for image in ("default", "science")
        if case.wanting and case.runs_under(image)
    ],
)
def test_a_turn_that_would_now_go_further_loses_nothing_and_is_named(released, engines, name, image):
    """Format 1 does not say where the turn failed, so it may leave more than it did."""
    case, saved = CASES[name], released(image)[1][name]
    seen, named = open_case(case, saved, engines(case.met_by))
    assert {key: seen.get(key) for key in saved[2]} == saved[2]
    assert named == {case.wanting}


@pytest.mark.parametrize("image", ["default", "science"])
@pytest.mark.parametrize("name", ["not portable", "not portable and paused", "past its journal"])
def test_a_state_that_is_not_portable_names_the_image_that_it_needs(released, engines, name, image):
    image_id, saved = released(image)
    with pytest.raises(isolet.SavedStateError, match=f"portable=False.*{image_id}"):
        engines("richer").load_session(saved[name][0])


@pytest.mark.parametrize("image", CUSTOM)
def test_an_image_that_the_release_made_still_runs(released, engines, image):
    engine = engines(image)
    assert engine.info.image_id == released(image)[0]
    assert (
        value_of(engine.run("import tripling\ntripling.triple(RATE) + one()", tools={"one": lambda: 1})) == 22
    )
    with engine.session() as session:
        stored = session.dump()
        for source in "xs = []\nwhere = id(xs)", "sum(range(4_000_000))", "xs.append(1)\n1 / 0":
            session.run(source)
            stored += session.dump(after=stored)
        for copy in session.fork(), engine.load_session(stored):
            assert value_of(copy.run("xs, id(xs) == where")) == ([1], True)


@pytest.mark.parametrize("saved_again", [False, True], ids=["as it is", "saved again"])
@pytest.mark.parametrize(
    ("name", "image"),
    [(name, image) for image in CUSTOM for name, case in CASES.items() if case.runs_under(image)],
)
def test_an_image_that_the_release_made_resumes_its_sessions_exactly(
    released, engines, name, image, saved_again
):
    saved, engine = released(image)[1][name], engines(image)
    assert open_case(CASES[name], saved, engine, engine if saved_again else None) == (saved[2], set())


@pytest.mark.parametrize("option", [{"returns": "text"}, {"returns": "nothing"}, {"frames": True}])
def test_an_option_that_needs_a_newer_guest_says_so(engines, option):
    with pytest.raises(isolet.ArgumentError, match=f"{next(iter(option))} needs a newer guest"):
        engines("custom default").run("1", **option)


def test_what_an_older_guest_cannot_check_is_a_warning(engines):
    old, new = engines("custom default"), engines("default")
    for source, target in (old, new), (new, old):
        session = source.session()
        assert (
            len(
                value_of(
                    session.run("xs = list(range(9000))\nxs", returns="brief" if source is old else None)
                )
            )
            == 9000
        )
        with pytest.warns(isolet.DivergenceWarning, match="changed: its variables could not be checked"):
            assert value_of(target.load_session(session.dump()).run("len(xs)")) == 9000
