"""`isolet image --pip`, with the real pip and an index that is a folder."""

import zipfile
from pathlib import Path

import pytest

from cli.command import isolet, output

NATIVE = "cp313-cp313-manylinux2014_x86_64"


def add_wheel(name, version, *needs, tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(f"index/{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"version = {version!r}")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
        lines = [
            f"Name: {name}",
            f"Version: {version}",
            "Provides-Extra: more",
            *(f"Requires-Dist: {need}" for need in needs),
        ]
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *lines]))
        if tag == NATIVE:
            wheel.writestr(f"_{name}.so", "native")


@pytest.fixture(autouse=True)
def index(in_empty_folder, monkeypatch):
    Path("index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("index").absolute()))
    add_wheel("app", "1.0", "both", "markupsafe", "shared>=1")
    add_wheel("both", "1.0")
    add_wheel("both", "1.0", tag=NATIVE)
    add_wheel("markupsafe", "1.0", tag=NATIVE)
    add_wheel("shared", "1.0", "extension; extra == 'more' and python_version == '3.13'")
    add_wheel("extension", "1.0")
    add_wheel("shared", "2.0")
    add_wheel("strict", "1.0", "shared>=2")
    add_wheel("fast", "1.0", tag=NATIVE)
    add_wheel("slow", "1.0", "fast")


def test_it_adds_what_the_base_lacks():
    assert isolet("image", "base", "--pip", "shared<2").returncode == 0
    done = isolet("image", "top", "--base", "./base", "--pip", "app")
    assert "adding app 1.0, both 1.0, markupsafe 1.0\n" in done.stderr
    assert (
        output("run", "--image", "./top", "-c", "import app, both, markupsafe, shared; shared.version")
        == '"1.0"\n'
    )
    assert (
        "adding extension 1.0\n" in isolet("image", "top", "--base", "./base", "--pip", "shared[more]").stderr
    )
    refused = isolet("image", "other", "--base", "./base", "--pip", "strict")
    assert (refused.returncode, "conflict" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("requirement", "cause"),
    [
        ("slow", "fast 1.0 has native code"),
        ("missing", "No matching distribution found for missing"),
        ("./index", "takes a name"),
        ("app @ file:///index", "takes a name"),
    ],
)
def test_a_refusal_names_its_cause(requirement, cause):
    done = isolet("image", "made", "--pip", requirement)
    assert (done.returncode, cause in done.stderr, Path("made").exists()) == (2, True, False)
