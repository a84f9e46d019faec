import pytest

from mounts.folders import fill

PROJECT = {"README": "hello\n", "src/a.py": "A = 1\n", "src/b.py": "B = 2\n", "src/deep/c.txt": "see\n"}


@pytest.fixture
def project(tmp_path):
    """A folder to mount, with a file beside it that no program may reach."""
    (tmp_path / "secret").write_text("SECRET")
    return fill(tmp_path / "project", PROJECT)
