"""--file and --out."""

import os
from pathlib import Path

import pytest

from cli.command import isolet, output, refusal

LIST = "import pathlib; {str(p): p.read_text() for p in sorted(pathlib.Path().rglob('*')) if p.is_file()}"


@pytest.fixture
def outside():
    Path("out").mkdir()
    Path("outside").mkdir()
    Path("outside/kept.txt").write_text("kept")
    yield Path("outside").resolve()
    assert {path.name: path.read_text() for path in Path("outside").iterdir()} == {"kept.txt": "kept"}


def test_files_and_folders_go_in_under_their_last_name():
    Path("deep/data/sub").mkdir(parents=True)
    Path("deep/data/sub/a.txt").write_text("a")
    Path("deep/k=v.txt").write_text("b")
    shown = output(
        "run", "-c", LIST, "--file", "deep/data/", "--file", "deep/k=v.txt", "--file", "x/y=deep/k=v.txt"
    )
    assert shown == '{"data/sub/a.txt":"a","k=v.txt":"b","x/y":"b"}\n'
    assert output("run", "-c", LIST, "--file", ".", cwd="deep/data") == '{"sub/a.txt":"a"}\n'


def test_links_in_a_folder_stay_out(outside):
    Path("out/file").symlink_to(outside / "kept.txt")
    Path("out/folder").symlink_to(outside)
    assert output("run", "-c", LIST, "--file", "out") == "{}\n"
    assert output("run", "-c", LIST, "--file", "out/file") == '{"file":"kept"}\n'


def test_files_past_the_limit_are_refused():
    Path("big").write_bytes(bytes(2 << 20))
    assert "big does not fit" in refusal(124, "run", "-c", "1", "--file", "big", "--max-files", 1)
    assert "does not fit" in refusal(124, "run", "-c", "1", "--file", "/dev/zero", "--max-files", 1)


def test_out_gets_what_was_made_even_by_a_program_that_fails():
    Path("given.txt").write_text("given")
    code = "import os; os.makedirs('a/b'); open('a/b/c', 'wb').write(bytes(range(256))); 1 / 0"
    assert isolet("run", "-c", code, "--file", "given.txt", "--out", "new/out").returncode == 1
    assert os.listdir("new/out") == ["a"]
    assert Path("new/out/a/b/c").read_bytes() == bytes(range(256))


def test_no_name_leads_out_of_the_folder(outside):
    code = f"""
import os
for name in ['../outside/kept.txt', '/tmp/x', {str(outside / "new")!r}, '..\\\\x', '-rf', 'a\\nb', '...']:
    try:
        os.makedirs(os.path.dirname(name) or '.', exist_ok=True)
        open(name, 'w').write('changed')
    except OSError:
        pass
os.symlink('../outside', 'link')"""
    output("run", "-c", code, "--out", "out")
    assert sorted(os.listdir("out")) == ["-rf", "...", "..\\x", "a\nb"]
    assert sorted(os.listdir()) == ["out", "outside"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_replaced_and_not_written_through(outside, link):
    link(outside / "kept.txt", "out/name")
    output("run", "-c", "print('new', file=open('name', 'w'), flush=True)", "--out", "out")
    assert (Path("out/name").is_symlink(), Path("out/name").read_text()) == (False, "new\n")


def test_a_linked_folder_is_not_entered_and_the_rest_is_written(outside):
    Path("out/link").symlink_to(outside)
    code = "import os; os.mkdir('link')\nfor name in 'link/kept.txt', 'other': open(name, 'w').write('new')"
    assert "a link or a file is in the place" in refusal(125, "run", "-c", code, "--out", "out")
    assert Path("out/other").read_text() == "new"
