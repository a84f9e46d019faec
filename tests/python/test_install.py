"""What `cmake --install` gives, used as a C programmer would use it."""

import ast
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("ISOLET_")}


def output(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", ROOT / "build", "--prefix", prefix)
    return prefix


def flags(prefix, *options):
    environment = {**CLEAN, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    return output("pkg-config", "--cflags", "--libs", *options, "isolet", env=environment).split()


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_builds_and_runs(prefix, linking):
    program = prefix / "bin" / f"embed-{linking}"
    if linking == "shared":
        link = [*flags(prefix), f"-Wl,-rpath,{prefix}/lib"]
    else:
        link = [flag.replace("-lisolet", "-l:libisolet.a") for flag in flags(prefix, "--static")]
    output("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", ROOT / "examples/embed.c", "-o", program, *link)
    text = output(program, cwd=ROOT / "examples", env=CLEAN)
    assert 'notified: ["8 orders brought in $4,052.06"]' in text
    assert ast.literal_eval(re.search("value: (.*)", text)[1])["best"] == "Standing desk"
    assert "wrote revenue.csv" in text


def test_the_command_finds_its_own_image(prefix):
    assert f"{prefix}/lib/isolet/default.image" in output(prefix / "bin/isolet", "info", env=CLEAN, cwd="/")


@pytest.mark.parametrize(("library", "options"), [("libisolet.so", ["--dynamic"]), ("libisolet.a", [])])
def test_the_exported_names_are_the_promised_ones(prefix, library, options):
    """A name may join tests/c/symbols.txt, but never leave it."""
    names = output(
        "nm", *options, "--extern-only", "--defined-only", "--format=just-symbols", prefix / "lib" / library
    ).split()
    assert sorted(names) == (ROOT / "tests/c/symbols.txt").read_text().split()
