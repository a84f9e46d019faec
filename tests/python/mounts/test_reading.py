"""What a program finds in a mount, and what it can never reach."""

import os
import threading

import pytest

import isolet
from isolet import Limits, Mount
from mounts.folders import contents, fill
from support import evaluate, value_of

WALK = "import os; sorted(os.path.join(top, name) for top, _, names in os.walk(TOP) for name in names)"
FILES = ["README", "src/a.py", "src/b.py", "src/deep/c.txt"]


@pytest.mark.parametrize(
    ("name", "top"),
    [
        *(("project", "project"), ("./a//b/", "/workspace/a/b"), (".", "."), ("/workspace", "/mnt/data")),
        *(("/mnt/data/p", "p"), ("/data", "/data"), ("/home/me/p", "/home/me/p"), ("/tmp/p", "/tmp/p")),
        *(("/tmp", "/tmp"), ("/mnt/p", "/mnt/p")),
    ],
)
def test_a_mount_is_at_its_name(project, name, top):
    source = f"open(TOP + '/new', 'w').write(open(TOP + '/src/../README').read())\n{WALK}"
    result = isolet.run(source, inputs={"TOP": top}, mounts={name: Mount(project)})
    assert value_of(result) == [f"{top}/{path}" for path in sorted([*FILES, "new"])]
    reported = os.path.normpath(os.path.join("/workspace", top, "new")).removeprefix("/workspace/")
    assert result.files == {reported.removeprefix("/mnt/data/"): b"hello\n"}
    result.apply()
    assert (project / "new").read_text() == "hello\n"


def test_the_folders_above_a_mount_elsewhere_are_listed_and_read_only(project):
    source = """
        import os
        try: open("/home/x", "w")
        except OSError as error: refusal = error.strerror
        open("/mnt/data/mine", "w").close()
        sorted(os.listdir("/")), os.listdir("/home"), os.path.samefile("/home/p/../..", "/"), refusal, os.listdir()
    """
    assert evaluate(source, mounts={"/home/p": project, "/mnt/q": project}) == (
        *(["dev", "home", "mnt", "tmp", "usr", "workspace"], ["p"], True, "Read-only file system", ["mine"]),
    )


def test_mnt_data_is_the_working_directory():
    source = "import os; os.rename('/mnt/data/a', '/mnt/data/b'); os.chdir('/mnt/data'); os.listdir(), os.listdir('/mnt')"
    with isolet.Session() as session:
        result = session.run(source, files={"a": "x"})
        assert (value_of(result), result.files, result.deleted) == ((["b"], ["data"]), {"b": b"x"}, ["a"])
        assert session.read("/mnt/data/b") == b"x"


@pytest.mark.parametrize(
    ("names", "words"),
    [
        *((["/"], "cannot be named"), (["a/../b"], "cannot be named"), ([""], "cannot be named")),
        *((["a", "a/b"], "overlap"), (["a", "."], "overlap"), (["/workspace/a", "a"], "overlap")),
        *((["/usr/p"], 'would hide "usr"'), (["/dev"], 'would hide "dev"'), (["x" * 256], "cannot be named")),
    ],
)
def test_a_wrong_name_is_refused(project, names, words):
    with pytest.raises(isolet.ArgumentError, match=words):
        isolet.run("1", mounts=dict.fromkeys(names, project))


def test_a_wrong_folder_is_refused(project):
    for path, words in (
        (project / "none", "No such file"),
        (project / "README", "not a folder"),
        ("", "empty"),
    ):
        with pytest.raises(isolet.ArgumentError, match=words):
            isolet.run("1", mounts={"p": path})
    with pytest.raises(TypeError, match="must map names"):
        isolet.run("1", mounts=[project])


def test_size_and_time_are_the_hosts(project):
    os.utime(project / "README", (1e9, 1234567890))
    source = (
        "import os; status = os.stat('p/README'); status.st_size, status.st_mtime, os.path.isdir('p/src')"
    )
    assert evaluate(source, mounts={"p": project}) == (6, 1234567890, True)


def test_reading_counts_against_no_limit(project):
    with open(project / "huge", "wb") as huge:
        huge.seek(10 << 30)
        huge.write(b"end")
    fill(project, {f"many/{n}": str(n) for n in range(10_500)})
    source = """
        import os
        with open("p/huge", "rb") as huge:
            first = sum(len(huge.read(1 << 20)) for _ in range(20))
            huge.seek(-4, 2)
            last = huge.read()
        first, last, sum(int(open(entry).read()) for entry in os.scandir("p/many"))
    """
    result = evaluate(source, mounts={"p": project}, limits=Limits(files=0))
    assert result == (20 << 20, b"\0end", sum(range(10_500)))


def test_only_what_is_touched_enters_the_journal(project):
    fill(project, {f"other{n}": "UNTOUCHED" for n in range(2000)})
    with isolet.Session(mounts={"p": project}, limits=Limits(journal=2000)) as session:
        assert value_of(session.run("[open('p/README').read() for _ in range(1000)][-1]")) == "hello\n"
        assert session.portable


def test_modules_are_imported_from_a_mount(project):
    assert evaluate("from src import a, b; a.A + b.B", mounts={".": project}) == 3


def test_what_a_tool_changes_is_seen_at_once(project):
    def edit():
        (project / "README").write_text("edited by a tool")
        (project / "src/a.py").unlink()
        (project / "src/z.py").touch()

    source = """
        import os
        look = lambda: (open("p/README").read(), sorted(os.listdir("p/src")), os.path.exists("p/src/a.py"))
        look(), edit(), look()
    """
    assert evaluate(source, mounts={"p": project}, tools=[edit]) == (
        *(("hello\n", ["a.py", "b.py", "deep"], True), None),
        ("edited by a tool", ["b.py", "deep", "z.py"], False),
    )


def test_an_open_file_grows_with_the_hosts_and_is_stale_once_that_is_replaced(project):
    with isolet.Session(mounts={"p": project}) as session:
        assert value_of(session.run("log = open('p/README'); log.read()")) == "hello\n"
        with open(project / "README", "a") as log:
            log.write("more\n")
        assert value_of(session.fork().run("log.read()")) == "more\n"
        os.replace(fill(project, {"next": "another file, and longer"}) / "next", project / "README")
        assert "Stale" in session.run("log.read()").error.message
        assert value_of(session.run("open('p/README').read()")) == "another file, and longer"


def test_links_inside_the_folder_work(project):
    (project / "near").symlink_to("src/deep")
    (project / "by_host_path").symlink_to(project / "src/a.py")
    source = (
        "import os; open('p/near/c.txt').read(), open('p/by_host_path').read(), os.readlink('p/by_host_path')"
    )
    assert evaluate(source, mounts={"p": project}) == ("see\n", "A = 1\n", "/workspace/p/src/a.py")


@pytest.mark.parametrize(
    "path",
    ["../secret", "src/../../secret", "up/secret", "out", "far", "src/deep/root{top}/secret", "mine", "loop"],
)
def test_no_path_leads_out(project, path):
    links = {
        "up": "..",
        "out": "../secret",
        "far": project.parent / "secret",
        "src/deep/root": "/",
        "loop": "loop",
    }
    for name, target in links.items():
        (project / name).symlink_to(target)
    source = "import os; os.symlink(secret, 'p/mine'); open('p/' + path).read()"
    inputs = {"path": path.format(top=project.parent), "secret": str(project.parent / "secret")}
    result = isolet.run(source, inputs=inputs, mounts={"p": project})
    assert result.error.type == ("OSError" if path == "loop" else "FileNotFoundError")


def test_no_rename_that_races_with_a_run_leads_out(project):
    outside = fill(project.parent / "outside", {"c.txt": "SECRET", "also": "SECRET"})
    (project / "link").symlink_to(os.path.relpath(outside, project / "src"))
    deep, aside, done = project / "src/deep", project / "aside", threading.Event()

    def swap():
        while not done.is_set():
            for source, target in (
                (deep, aside),
                (project / "link", deep),
                (deep, project / "link"),
                (aside, deep),
            ):
                os.rename(source, target)

    source = """
        import os, time
        seen = set()
        while len(seen) < 2 or (rounds := rounds - 1) > 0:
            time.sleep(2e-4)
            try: seen.add((open("p/src/deep/c.txt").read(), *os.listdir("p/src/deep")))
            except OSError: seen.add(None)
        seen
    """
    racer = threading.Thread(target=swap)
    racer.start()
    try:
        seen = evaluate(source, inputs={"rounds": 2000}, mounts={"p": Mount(project, read_only=True)})
    finally:
        done.set()
        racer.join()
    assert seen <= {None, ("see\n",), ("see\n", "c.txt")}


def test_what_is_no_file_or_cannot_be_named_is_left_out(project):
    os.mkfifo(project / "fifo")
    with open(os.fsencode(project) + b"/latin\xe9", "w"):
        pass
    source = "import os; os.path.exists('p/fifo'), sorted(os.listdir('p'))"
    assert evaluate(source, mounts={"p": project}) == (False, ["README", "src"])


@pytest.mark.parametrize(
    "statement",
    [
        *("open('p/README', 'w')", "open('p/README', 'r+')", "open('p/new', 'x')", "os.remove('p/README')"),
        *(
            "os.mkdir('p/src/d')",
            "os.rename('p/README', 'mine')",
            "os.rename('mine', 'p/new')",
            "os.rmdir('p/src')",
        ),
        *(
            "os.symlink('a', 'p/l')",
            "os.link('mine', 'p/l')",
            "os.link('p/README', 'l')",
            "os.utime('p/README')",
        ),
        "os.truncate('p/README', 1)",
    ],
)
def test_a_read_only_mount_refuses(project, statement):
    before = contents(project)
    result = isolet.run(
        f"import os\n{statement}", files={"mine": ""}, mounts={"p": Mount(project, read_only=True)}
    )
    assert "Read-only file system" in result.error.message
    result.apply()
    assert (result.files, result.deleted, contents(project)) == ({}, [], before)


def test_a_mount_stays_where_it_is(project):
    for statement in (
        "os.rename('a/p', 'q')",
        "os.rename('a', 'b')",
        "os.rmdir('a/p')",
        "os.rename('e', 'a/p')",
    ):
        assert (
            "busy"
            in isolet.run(f"import os; os.mkdir('e'); {statement}", mounts={"a/p": project}).error.message
        )


def test_given_files_lie_over_a_mount(project):
    result = isolet.run(
        "open('README').read(), open('src/a.py').read()", files={"README": "given"}, mounts={".": project}
    )
    assert (value_of(result), result.files, result.deleted) == (("given", "A = 1\n"), {}, [])
    with pytest.raises(isolet.ArgumentError, match="read-only mount"):
        isolet.run("1", files={"README": "given"}, mounts={".": Mount(project, read_only=True)})


def test_the_next_run_has_no_mount(project, verified_engine):
    assert (
        value_of(verified_engine.run("open('/data/README').read()", mounts={"/data": project})) == "hello\n"
    )
    assert value_of(verified_engine.run("import os; os.path.exists('/data')")) is False


def test_a_scout_reads_a_mount_to_find_the_calls_ahead(project):
    source = "get(0)\n[get(open(f'p/src/{name}.py').read()) for name in 'ab']"
    result = isolet.run(
        source,
        mounts={"p": project},
        tools=[isolet.Tool(lambda key: threading.Event().wait(0.2) or key, name="get", early=True)],
    )
    assert (value_of(result), result.stats.early_claimed) == (["A = 1\n", "B = 2\n"], 2)
