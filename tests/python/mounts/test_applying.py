"""Writes stay in memory, and reach the host only through `apply`."""

import os
import pickle
import stat

import pytest

import isolet
from isolet import ConflictError, Limits
from mounts.folders import contents, fill
from support import value_of

EDIT = """
import os, shutil
open("p/README", "a").write("more\\n")
open("p/src/a.py", "w").close()
os.remove("p/src/b.py")
os.rename("p/src/deep", "p/moved")
os.makedirs("p/new/er")
open("p/new/er/file", "w").write("new")
open("beside", "w").write("not mounted")
"""
EDITED = {"README": "hello\nmore\n", "src/a.py": "", "moved/c.txt": "see\n", "new/er/file": "new"}


def ran(source, project, **options):
    result = isolet.run(source, mounts={"p": project}, **options)
    assert result.ok, result.error
    return result


def test_changes_come_back_and_the_host_waits_for_apply(project):
    before = contents(project)
    result = ran(EDIT, project)
    assert result.files == {"beside": b"not mounted"} | {
        f"p/{name}": text.encode() for name, text in EDITED.items()
    }
    assert (result.deleted, contents(project)) == (["p/src/b.py", "p/src/deep/c.txt"], before)
    for _ in range(2):
        pickle.loads(pickle.dumps(result)).apply()
        assert contents(project) == EDITED
    assert sorted(os.listdir(project / "src")) == ["a.py"]


def test_without_a_mount_there_is_nothing_to_apply():
    assert isolet.run("open('a', 'w').close()").apply() is None


def same_size_and_time(path):
    before = path.stat()
    path.write_text("X" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "meddle"),
    [
        *(("README", same_size_and_time), ("README", os.remove), ("src/b.py", same_size_and_time)),
        ("new/er/file", lambda path: (path.parent.mkdir(parents=True), path.write_text("theirs"))),
    ],
)
def test_a_conflict_writes_nothing_unless_forced(project, name, meddle):
    result = ran(EDIT, project)
    meddle(project / name)
    before = contents(project)
    with pytest.raises(ConflictError, match=f'the host has changed "p/{name}" meanwhile'):
        result.apply()
    assert contents(project) == before
    result.apply(force=True)
    assert contents(project) == EDITED


def test_a_change_in_the_same_tick_of_the_file_clock_is_a_conflict(project):
    for n in range(20):
        (project / "README").write_text(f"a{n:02}")
        result = ran("open('p/README', 'w').write('mine')", project)
        (project / "README").write_text(f"b{n:02}")
        with pytest.raises(ConflictError):
            result.apply()


@pytest.mark.parametrize("reads_again", [False, True])
def test_the_conflict_is_with_what_the_program_last_read(project, reads_again):
    with isolet.Session(mounts={"p": project}) as session:
        session.run("text = open('p/README').read()")
        (project / "README").write_text("theirs")
        session = isolet.Session.load(session.dump(portable=False), mounts={"p": project})
        result = session.run(
            "text = open('p/README').read()\n" * reads_again + "open('p/README', 'w').write(text.upper())"
        )
        if reads_again:
            result.apply()
        else:
            with pytest.raises(ConflictError):
                result.apply()
        assert (project / "README").read_text() == ("THEIRS" if reads_again else "theirs")


def test_a_file_is_replaced_in_one_step_and_keeps_its_permissions(project):
    os.chmod(project / "README", 0o4751)
    os.chmod(project / "src/a.py", 0o700)
    os.link(project / "README", project.parent / "other name")
    ran("import os; open('p/README', 'w').write('new'); os.rename('p/src/a.py', 'p/a')", project).apply()
    assert [stat.S_IMODE((project / name).stat().st_mode) for name in ("README", "a")] == [0o751, 0o700]
    assert (project.parent / "other name").read_text() == "hello\n"


def test_a_file_and_a_folder_can_change_places(project):
    source = """import os, shutil
shutil.rmtree("p/src"); open("p/src", "w").write("file")
os.remove("p/README"); os.mkdir("p/README"); open("p/README/in", "w").write("folder")"""
    result = ran(source, project)
    for _ in range(2):
        result.apply()
        assert contents(project) == {"src": "file", "README/in": "folder"}


def test_no_link_is_made_or_written_through(project):
    (project / "out").symlink_to("../secret")
    source = (
        "import os; os.symlink('/etc', 'p/mine'); open('p/x', 'w').write('x'); os.replace('p/x', 'p/out')"
    )
    ran(source, project).apply()
    assert not os.path.lexists(project / "mine")
    assert (contents(project)["out"], (project.parent / "secret").read_text()) == ("x", "SECRET")


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("swapped", ["src", "."])
def test_a_folder_that_became_a_link_is_not_written_through(project, swapped, force):
    result = ran("open('p/src/new', 'w').write('new')", project)
    outside = fill(project.parent / "outside", {"src/x": ""})
    (project / swapped).rename(project.parent / "aside")
    (project / swapped).symlink_to(outside)
    with pytest.raises(isolet.IsoletError, match="a link"):
        result.apply(force=force)
    assert contents(outside) == {"src/x": ""}


def test_writes_count_against_the_files_limit(project):
    (project / "big").write_bytes(bytes(5000))
    limits = Limits(files=1000)
    for statement in (
        "open('p/big', 'ab', 0).write(b'x')",
        "os.rename('p/big', 'p/b')",
        "open('p/n', 'w').truncate(1001)",
    ):
        result = isolet.run(f"import os; {statement}", mounts={"p": project}, limits=limits)
        assert ("No space left" in result.error.message, result.deleted, result.files.get("p/big")) == (
            True,
            [],
            None,
        )
    assert ran("import os; os.remove('p/big')", project, limits=limits).deleted == ["p/big"]
    assert ran("open('p/big', 'w').write('small')", project, limits=limits).files == {"p/big": b"small"}


def test_a_folder_too_large_to_move_takes_nothing_of_the_limits(project):
    fill(project, {f"many/{n}": "x" * 100 for n in range(20)})
    source = "import os\ntry: os.rename('p/many', 'p/m')\nexcept OSError: open('p/n', 'w').write('x' * 1500)"
    assert list(ran(source, project, limits=Limits(files=1500)).files) == ["p/n"]


class TestSession:
    @pytest.fixture
    def session(self, project):
        with isolet.Session(mounts={"p": project}) as session:
            yield session

    def test_a_result_applies_its_turn_and_the_session_all_turns(self, session, project):
        session.run("open('p/one', 'w').write('1')")
        session.run("open('p/two', 'w').write('2')").apply()
        assert {"one", "two"} & contents(project).keys() == {"two"}
        session.apply()
        assert {"one", "two"} <= contents(project).keys()

    @pytest.mark.parametrize("through", ["nothing", "a dump", "a fork"])
    def test_what_was_applied_is_read_from_the_host_again(self, session, project, through):
        session.run(EDIT).apply()
        if through != "nothing":
            session = (
                session.fork()
                if through == "a fork"
                else isolet.Session.load(session.dump(), mounts={"p": project})
            )
        fill(project, {"README": "theirs", "src/b.py": "back"})
        assert value_of(session.run("open('p/README').read(), open('p/src/b.py').read()")) == (
            "theirs",
            "back",
        )
        assert session.files() == {"beside": 11}
        session.run("open('p/README', 'a').write('!'); shutil.rmtree('p/new')").apply()
        assert ((project / "README").read_text(), (project / "new").exists()) == ("theirs!", False)

    def test_what_was_not_applied_is_never_lost(self, session, project):
        session.run("open('p/README', 'w').write('mine')")
        (project / "README").write_text("theirs")
        assert value_of(session.run("open('p/README').read()")) == "mine"
        with pytest.raises(ConflictError):
            session.apply()
        session.apply(force=True)
        assert (project / "README").read_text() == "mine"

    def test_results_can_be_applied_late(self, session, project):
        first, second, third = (session.run(f"open('p/README', 'a').write('{n}')") for n in range(3))
        first.apply()
        second.apply()
        third.apply()
        session.run("open('p/README', 'a').write('3')")
        fourth = session.run("open('p/README', 'a').write('4')")
        fourth.apply()
        assert (project / "README").read_text() == "hello\n01234"

    def test_a_turn_that_is_rolled_back_applies_nothing_and_keeps_the_receipts(self, session, project):
        session.run("open('p/README', 'w').write('mine')").apply()
        doomed = session.run("open('p/README', 'w').write('lost')\nwhile True: pass", limits=Limits(cpu=0.05))
        doomed.apply()
        assert (doomed.rolled_back, (project / "README").read_text()) == (True, "mine")
        (project / "README").write_text("theirs")
        assert value_of(session.run("open('p/README').read()")) == "theirs"

    def test_an_open_database_lasts_across_an_apply(self, session, project):
        session.run(
            "import sqlite3; db = sqlite3.connect('p/db', autocommit=True); db.execute('create table t (n)')"
        )
        for n in range(3):
            session.run(f"db.execute('insert into t values ({n})')").apply()
        rows = ran("import sqlite3; sqlite3.connect('p/db').execute('select n from t').fetchall()", project)
        assert rows.value == [(0,), (1,), (2,)]

    def test_a_replay_never_reads_the_host(self, session, project):
        session.run(
            "import os; seen = open('p/README').read(), os.listdir('p/src'), os.path.exists('p/later')"
        )
        saved, seen = session.dump(), session.run("seen").value
        fill(project, {"README": "changed", "later": "", "src/z": ""})
        for grants in ({}, {"mounts": {"p": project}}):
            assert value_of(isolet.Session.load(saved, **grants).run("seen")) == seen

    def test_a_dump_grants_nothing(self, session):
        session.run("open('p/README').read()")
        assert (
            isolet.Session.load(session.dump()).run("open('p/README').read()").error.type == "PermissionError"
        )

    def test_a_later_mount_cannot_be_inside_an_earlier_one(self, session, project):
        session.run("x = 1")
        with pytest.raises(isolet.ArgumentError, match="inside one of an earlier turn"):
            session.run("x = 2", mounts={"p/src": project})
        assert value_of(session.run("x")) == 1


def test_a_paused_run_goes_on_with_what_it_read(project):
    source = "text = open('p/README').read(); ask(); open('p/README', 'w').write(text * 2); open('p/src/a.py').read()"
    paused = isolet.run(source, mounts={"p": project}, tools=[isolet.Tool(None, name="ask")])
    fill(project, {"README": "theirs", "src/a.py": "later"})
    result = isolet.resume(paused.dump(), {paused.pending[0].id: None}, mounts={"p": project})
    assert (value_of(result), result.files) == ("later", {"p/README": b"hello\nhello\n"})
    with pytest.raises(ConflictError):
        result.apply()


def test_a_turn_that_was_applied_and_then_rolled_back_deletes_nothing(project):
    with isolet.Session(mounts={".": project}, tools=[isolet.Tool(name="ask")]) as session:
        session.run("print('more', file=open('README', 'a'), flush=True)\nask()").apply()
        session.abandon()
        assert value_of(session.run("open('README').read()")) == "hello\nmore\n"
        session.apply()
    assert contents(project)["README"] == "hello\nmore\n"


def test_two_names_of_one_file_can_move(project):
    (project / "src/twin.py").hardlink_to(project / "src/a.py")
    before = contents(project)
    isolet.run("import os\nos.rename('src', 'lib')", mounts={".": project}).apply()
    assert contents(project) == {path.replace("src/", "lib/"): text for path, text in before.items()}


@pytest.mark.parametrize(
    "steps",
    [
        "os.unlink('link'); os.mkdir('link'); os.rename('README', 'link/a')",
        "shutil.rmtree('holder'); os.rename('README', 'holder')",
    ],
)
def test_a_move_that_cannot_be_applied_leaves_the_file(project, steps):
    (project / "holder").mkdir()
    for link in ("link", "holder/link"):
        (project / link).symlink_to("src")
    before = contents(project)
    with pytest.raises(isolet.IsoletError, match="cannot apply"):
        isolet.run(f"import os, shutil\n{steps}", mounts={".": project}).apply(force=True)
    assert contents(project) == before


def test_an_earlier_turn_does_not_undo_a_later_one(project):
    with isolet.Session(mounts={".": project}) as session:
        first, second = (session.run(f"open('README', 'w').write('{text}')") for text in "12")
        second.apply()
        with pytest.raises(ConflictError):
            first.apply()
    assert contents(project)["README"] == "2"


def test_a_move_opens_nothing_to_other_users(project):
    (project / "key").touch(0o600)
    (project / "src").chmod(0o700)
    isolet.run(
        "import os\nos.rename('key', 'README'); os.rename('src', 'lib')", mounts={".": project}
    ).apply()
    assert [(project / name).stat().st_mode & 0o777 for name in ("README", "lib/deep/c.txt")] == [0o600] * 2


def test_changes_do_not_follow_a_name_to_another_folder(project, tmp_path):
    with isolet.Session() as session:
        session.run("open('p/new', 'w').write('a')", mounts={"p": project})
        with pytest.raises(ValueError, match="cannot change its folder"):
            session.run("", mounts={"p": tmp_path})


def test_the_depth_of_a_mount_is_bounded(project):
    (project / ("d/" * 70)).mkdir(parents=True)
    assert "too long" in isolet.run("import os\nos.stat('d/' * 70)", mounts={".": project}).error.message


def test_a_fork_knows_the_size_of_an_open_file_that_is_gone(project):
    with isolet.Session(mounts={".": project}) as session:
        session.run("import os\nfile = open('README')")
        (project / "README").unlink()
        session.run("os.path.exists('README')")
        with isolet.Session.load(session.dump(portable=False)) as loaded:
            assert [each.run("os.fstat(file.fileno()).st_size").value for each in (session, loaded)] == [6, 6]
