"""`isolet image` on the default base."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import isolet
from cli.command import isolet as command
from cli.command import refusal
from support import MODES, ROOT, value_of


def wheel(path, files, tag="py3-none-any"):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {"x-1.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n", **files}.items():
            archive.writestr(name, text)
    return path


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def make(path, *options):
    done = command("image", path, *options)
    assert done.returncode == 0, done.stderr
    return done


SETUP = """\
import csv, random, time
import zipped
RATES = dict(csv.reader(open("/data/rates.csv")))
YEAR = time.gmtime().tm_year
result = "of the set-up"
random.random()
open("scratch", "w").close()
def rate(name):
    return float(RATES[name])
print("loaded", len(RATES))
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    files = {
        "zipped/__init__.py": "uses = []",
        "zipped/lazy.py": "def fail():\n    raise KeyError('lazy')",
        "zipped/old.py": "print 'Python 2'",
        "x-1.dist-info/METADATA": "Name: x\nVersion: 1",
        "x-1.data/purelib/moved.py": "NAME = 'moved'",
        "x-1.data/scripts/tool": "#!/bin/sh",
    }
    written(folder / "site/inside.py", "NAME = 'inside'")
    wheel(folder / "site/x-1-py3-none-any.whl", files)
    done = make(
        folder / "a.image",
        *("--package", folder / "site"),
        *("--package", written(folder / "package/__init__.py", "NAME = 'package'").parent),
        *("--package", written(folder / "single.py", "NAME = 'single'")),
        *("--data", written(folder / "rates.csv", "EUR,1.5\nNOK,0.1\n")),
        *("--setup", written(folder / "setup.py", "\ufeff" + SETUP.replace("\n", "\r\n"))),
    )
    assert done.stdout == "loaded 2\n"
    assert [path.name for path in folder.glob("*.image*")] == ["a.image"]
    return folder / "a.image"


@pytest.fixture(scope="module")
def engine(image):
    with isolet.Engine(image=str(image)) as engine:
        yield engine


@pytest.mark.parametrize("mode", MODES)
def test_every_run_starts_from_the_setup(image, mode):
    source = "RATES['USD'] = 1\nzipped.uses.append(1)\nrate('EUR'), len(RATES), zipped.uses, YEAR"
    with isolet.Engine(image=str(image), restore=mode, verify=True) as engine:
        results = [engine.run(source) for _ in range(2)]
    assert [(value_of(each), each.stdout) for each in results] == [((1.5, 3, [1], 2025), "")] * 2


def test_each_kind_of_package_can_be_imported(engine):
    names = ["inside", "package", "single", "moved"]
    assert value_of(engine.run(f"[__import__(name).NAME for name in {names}]")) == names
    assert value_of(engine.run("from importlib.metadata import version\nversion('x')")) == "1"


def test_modules_are_compiled_and_keep_their_source(engine):
    assert value_of(engine.run("import os, zipped.lazy\nos.path.exists(zipped.lazy.__cached__)"))
    assert "raise KeyError('lazy')" in engine.run("import zipped.lazy\nzipped.lazy.fail()").error.traceback
    assert engine.run("import zipped.old").error.type == "SyntaxError"


def test_the_setup_leaves_no_value_file_or_random_state(engine):
    assert value_of(engine.run("import os\nos.listdir()")) == []
    assert value_of(engine.run("pass")) is None
    assert len({value_of(engine.run("random.random()")) for _ in range(3)}) == 3


def test_data_is_read_only(engine):
    assert "Read-only" in engine.run("open('/data/rates.csv', 'w')").error.message


def test_an_image_can_be_a_base_and_has_room_after_a_large_setup(image, tmp_path):
    setup = written(tmp_path / "more.py", "LARGE = b'x' * 40_000_000\nTWICE = 2 * rate('EUR')")
    make(tmp_path / "b.image", "--base", image, "--setup", setup)
    with isolet.Engine(image=str(tmp_path / "b.image")) as engine:
        result = engine.run("TWICE, len(LARGE), len(bytes(4_000_000))")
        assert value_of(result) == (3, 40_000_000, 4_000_000)
        assert result.stats.memory == engine.run("1").stats.memory


@pytest.mark.parametrize(
    ("files", "tag", "cause"),
    [
        ({"fast/_c.cpython-313-x86_64-linux-gnu.so": ""}, "py3-none-any", "native code (fast/_c."),
        ({"fast/bin/program": ""}, "py3-none-manylinux1_x86_64", "native code for py3-none-manylinux1"),
    ],
)
def test_a_wheel_with_native_code_is_refused_by_name(tmp_path, files, tag, cause):
    path = wheel(tmp_path / "fast-1.whl", files, tag)
    assert f"fast-1.whl has {cause}" in refusal(2, "image", tmp_path / "a.image", "--package", path)
    assert list(tmp_path.iterdir()) == [path]


def test_other_bad_arguments_are_named(tmp_path):
    out = tmp_path / "a.image"
    native = written(tmp_path / "site/fast/_c.pyd", "").parents[1]
    assert "fast has native code" in refusal(2, "image", out, "--package", native)
    assert "b.whl is not a wheel" in refusal(2, "image", out, "--package", written(tmp_path / "b.whl", "x"))
    assert "absent" in refusal(2, "image", out, "--package", tmp_path / "absent")
    assert "no image named 'absent'" in refusal(2, "image", out, "--base", "absent")
    assert "name one file" in refusal(2, "image")


@pytest.mark.parametrize(
    ("source", "options", "code", "cause"),
    [
        ("import absent", [], 2, "    import absent\nModuleNotFoundError"),
        (f"open({__file__!r})", [], 2, "FileNotFoundError"),
        ("bytes(200_000_000)", ["--memory", 100], 124, "memory limit of 100 MiB"),
        ("while True: pass", ["--cpu", 0.5], 124, "CPU limit of 0.5 s"),
    ],
    ids=["exception", "host file", "memory", "cpu"],
)
def test_a_failed_setup_leaves_the_old_image(tmp_path, source, options, code, cause):
    out = written(tmp_path / "out/a.image", "old")
    done = command("image", out, "--setup", written(tmp_path / "setup.py", source), *options)
    assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert [path.read_text() for path in out.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["numpy", "pandas"])
def test_the_default_image_says_where_to_get(name):
    error = isolet.run(f"import {name}").error
    assert error.type == "ModuleNotFoundError"
    assert "pip install isolet-science" in error.message


def test_five_well_known_packages(tmp_path):
    venv = subprocess.check_output([ROOT / "deps/venv", "images"], text=True).strip()
    (installed,) = Path(venv).glob("lib/*/site-packages")
    left_out = shutil.ignore_patterns("*.so", "tests", "pip*", "setuptools*", "pkg_resources", "*distutils*")
    shutil.copytree(installed, tmp_path / "site", ignore=left_out)
    setup = written(tmp_path / "setup.py", "import dateutil.parser, jinja2, openpyxl, sympy, yaml")
    make(tmp_path / "a.image", "--package", tmp_path / "site", "--setup", setup)
    source = """
book = openpyxl.Workbook()
book.active.append([1, "a"])
book.save("a.xlsx")
[
    str(sympy.integrate(sympy.sympify("x * sin(x)"))),
    yaml.safe_load("a: [1, 2]"),
    jinja2.Environment(autoescape=True).from_string("{{ a }}").render(a="<"),
    dateutil.parser.parse("5 Mar 24").year,
    list(openpyxl.load_workbook("a.xlsx").active.values),
]
"""
    with isolet.Engine(image=str(tmp_path / "a.image")) as engine:
        assert value_of(engine.run(source)) == ["-x*cos(x) + sin(x)", {"a": [1, 2]}, "&lt;", 2024, [(1, "a")]]
