"""The wheel, and installing from source: each in a new environment, used by someone who can write nothing."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import wasmtime

import isolet
from support import ROOT

# The builds find the cache, but nothing else of this checkout's or of the make that runs the tests.
BUILDING = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "PYTHONPATH")}
# Root's own Python may lie where nobody else can read it.
PYTHON, NOBODY = (
    ("/usr/bin/python3", {"user": 65534, "group": 65534, "extra_groups": []})
    if os.geteuid() == 0
    else (sys.executable, {})
)
# `make wheel` tests the optimized build. From source, the question is whether every file is there.
QUICKLY = "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"
PROGRAM = """
import isolet, os
assert os.geteuid() != 0 and not os.access(os.environ["HOME"], os.W_OK)
source = "import sqlite3; sqlite3.connect(':memory:').execute('select ?', [twice(21)]).fetchone()[0]"
print(isolet.run(source, tools={"twice": lambda n: 2 * n}).value)
print(isolet.run_wasm(bytes.fromhex("{module}")).ok)
print(isolet.default_engine().info.image_path)
"""

pytestmark = pytest.mark.timeout(900)


def build(*command):
    done = subprocess.run(command, env=BUILDING, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


@pytest.fixture(scope="module")
def tools():
    return Path(build("deps/venv", "wheel").strip(), "bin")


@pytest.fixture(scope="module")
def wheel():
    with tempfile.TemporaryDirectory() as folder:
        build("make", "wheel", f"DIST={folder}")
        [wheel] = Path(folder).iterdir()
        yield wheel


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def install(tools, home, *requirement):
    build(PYTHON, "-m", "venv", "--without-pip", home / "venv")
    build(tools / "pip", "--python", home / "venv/bin/python", "install", *requirement)
    build("chmod", "-R", "a+rX,a-w", home)


def use(home, command, *args):
    """There is no compiler on this PATH."""
    environment = {"HOME": home, "PATH": home / "venv/bin"}
    return subprocess.run(
        [home / "venv/bin" / command, *args],
        env=environment,
        cwd=home,
        capture_output=True,
        text=True,
        **NOBODY,
    )


def assert_it_works(home):
    """Compiling the guest would be announced on stderr."""
    module = wasmtime.wat2wasm('(module (memory (export "memory") 1) (func (export "_start")))')
    done = use(home, "python", "-c", PROGRAM.replace("{module}", module.hex()))
    assert (done.stderr, done.stdout.split()[:2]) == ("", ["42", "True"])
    assert Path(done.stdout.split()[2]).is_relative_to(home)
    for isolation in "thread", "process":
        done = use(home, "isolet", "run", "--isolation", isolation, "-c", "print(6 * 7)")
        assert (done.stderr, done.stdout) == ("", "42\n")


def test_the_wheel_is_abi3_and_needs_no_outside_library(wheel, tools):
    tag = re.fullmatch(rf"isolet-{isolet.__version__}-cp310-abi3-(manylinux_2_(\d+)_x86_64)\.whl", wheel.name)
    assert int(tag[2]) <= 34 or platform.libc_ver()[1] > "2.36"  # a newer glibc renames more functions
    report = " ".join(build(tools / "auditwheel", "show", wheel).split())
    assert f'consistent with the following platform tag: "{tag[1]}"' in report
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names} == {"isolet", f"isolet-{isolet.__version__}.dist-info"}
    assert {"py.typed", "LICENSE", "NOTICE.md"} <= {Path(name).name for name in names}
    assert wheel.stat().st_size < 100 << 20  # the most that PyPI takes


def test_the_wheel_works_alone(wheel, tools, home):
    install(tools, home, "--no-index", wheel)
    assert_it_works(home)
    done = use(home, "isolet-mcp")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert '"mcp" extra' in done.stderr


def test_the_science_wheel_adds_its_image(wheel, tools, home, tmp_path):
    build("cmake/make-image-wheel", "science", "build/science", tmp_path)
    install(tools, home, "--no-index", wheel, *tmp_path.iterdir())
    done = use(
        home,
        "isolet",
        "run",
        "--image",
        "science",
        "-c",
        "import pandas; print(pandas.Series([6, 7]).prod())",
    )
    assert (done.stderr, done.stdout) == ("", "42\n")


def test_installing_from_a_git_url(tools, home):
    install(tools, home, QUICKLY, f"git+{ROOT.as_uri()}")
    assert_it_works(home)


def test_installing_from_the_sdist(tools, home, tmp_path):
    build(tools / "python", "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path)
    [sdist] = tmp_path.iterdir()
    install(tools, home, QUICKLY, sdist)
    assert_it_works(home)
