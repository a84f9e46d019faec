"""A command that is killed while it writes a file leaves a draft, which the next write removes."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from cli.command import isolet, output, start, wait_until

TURN = ("run", "--session", "kept/state", "-c")
WRITE = "import os; os.makedirs('sub', exist_ok=True); _ = open('sub/f', 'wb').write(os.urandom(40 << 20))"
OLD_DRAFT = ".isolet-0123456789abcdef"


@pytest.fixture(autouse=True)
def folder(in_empty_folder):
    Path("kept/sub").mkdir(parents=True)


def names(folder="kept"):
    return set(os.listdir(folder)) - {"sub"}


def drafts(folder):
    return [path for path in Path(folder).iterdir() if path.name.startswith(".isolet-")]


def has_begun_draft(folder):
    with contextlib.suppress(FileNotFoundError):
        return any(path.stat().st_size for path in drafts(folder))


@contextlib.contextmanager
def stopped_in_a_write(folder, *args):
    """The command, stopped while it has a draft in `folder`. It is killed afterwards."""
    for _ in range(20):
        with start(*args) as process:
            try:
                while process.poll() is None and not has_begun_draft(folder):
                    pass
                process.send_signal(signal.SIGSTOP)
                if process.returncode is None:
                    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if drafts(folder):
                    yield process
                    return
            finally:
                process.kill()
    pytest.fail("the write was never caught")


def kill_in_a_write(folder, *args):
    with stopped_in_a_write(folder, *args):
        pass
    assert drafts(folder)


@pytest.mark.parametrize("name", ["state", "n" * 255], ids=["short", "longest"])
def test_after_a_killed_save_the_next_leaves_only_the_session(name):
    turn = ("run", "--session", f"kept/{name}", "-c")
    output(*turn, "n = 1")
    kill_in_a_write("kept", *turn, WRITE)
    assert (output(*turn, "n"), names()) == ("1\n", {name})


def test_the_draft_of_a_living_command_stays():
    with stopped_in_a_write("kept", *TURN, f"n = 1; {WRITE}") as process:
        output("run", "--session", "kept/other", "-c", "n = 2")
        process.send_signal(signal.SIGCONT)
        assert process.communicate() == ("", "")
    assert (output(*TURN, "n"), names()) == ("1\n", {"state", "other"})


def test_out_clears_each_folder_that_it_writes_to():
    kill_in_a_write("kept/sub", "run", "--out", "kept", "-c", WRITE)
    code = "import os; os.mkdir('sub')\nfor name in 'a', 'sub/b': open(name, 'w').close()"
    output("run", "--out", "kept", "-c", code)
    assert (names(), names("kept/sub") - {"f"}) == ({"a"}, {"b"})


def test_after_a_killed_image_the_next_removes_its_draft():
    kill_in_a_write("kept", "image", "kept/a.image")
    assert isolet("image", "kept/a.image").returncode == 0
    assert (drafts("kept"), Path("kept/a.image").stat().st_mode & 0o777) == ([], 0o644)


def test_an_image_that_is_killed_in_its_setup_leaves_nothing():
    Path("setup.py").write_text("while True: pass")
    with start("image", "kept/a.image", "--setup", "setup.py") as process:
        try:
            wait_until(lambda: "/kept/" in Path(f"/proc/{process.pid}/maps").read_text())
            wait_until(lambda: not names(), 20)
            assert process.poll() is None
        finally:
            process.kill()
    assert not names()


def test_a_draft_of_the_first_release_goes_once_it_is_old_and_closed():
    draft = Path("kept", OLD_DRAFT)
    draft.write_text("half")
    output(*TURN, "")
    with draft.open("a"):
        os.utime(draft, (0, 0))
        output(*TURN, "")
    assert names() == {"state", OLD_DRAFT}
    output(*TURN, "")
    assert names() == {"state"}


def test_what_only_looks_like_a_draft_stays():
    for name in ".isolet-notes", f"{OLD_DRAFT}0", f"{OLD_DRAFT}.txt", "target":
        Path("kept", name).write_text("mine")
        os.utime(f"kept/{name}", (0, 0))
    os.symlink("target", f"kept/{OLD_DRAFT}.draft")
    os.mkfifo(f"kept/.isolet-{'0' * 16}.draft")
    before = names()
    output(*TURN, "")
    assert (names(), Path("kept/target").read_text()) == (before | {"state"}, "mine")
