"""Real programs, compiled for the tests."""

import os
import shutil
import subprocess

import pytest

from cli.command import compiled_c
from programs.yuyan import HERE


@pytest.fixture(scope="session")
def c_words():
    return compiled_c(HERE / "words.c.in")


@pytest.fixture(scope="session")
def go_words(tmp_path_factory):
    if not shutil.which("go"):
        pytest.skip("Go is not installed")
    module = tmp_path_factory.mktemp("go") / "words.wasm"
    environment = os.environ | {"GOOS": "wasip1", "GOARCH": "wasm"}
    subprocess.run(
        ["go", "build", "-ldflags=-s -w", "-o", module, HERE / "words.go"], env=environment, check=True
    )
    return module.read_bytes()


@pytest.fixture(params=["c", "go"])
def words(request):
    """The same word counter from each language."""
    return request.getfixturevalue(f"{request.param}_words")
