import pytest

from cli.command import wasi_program


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def module(tmp_path):
    path = tmp_path / "program.wasm"
    path.write_bytes(wasi_program())
    return path
