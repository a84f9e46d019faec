"""Mounts in the command and the service."""

from cli.command import isolet, output, refusal, result
from mounts.folders import contents
from service.client import Server

APPEND = "open('p/README', 'a').write('more')"


def test_the_command_applies_only_when_asked_and_after_success(project):
    mount = ("--mount", f"p={project}")
    assert result("-c", APPEND, *mount)["files"] == {"p/README": "hello\nmore"}
    failed = isolet("run", "-c", f"{APPEND}; 1 / 0", *mount, "--apply")
    assert (failed.returncode, "nothing was applied" in failed.stderr) == (1, True)
    assert contents(project)["README"] == "hello\n"
    assert output("run", "-c", APPEND, *mount, "--apply") == "4\n"
    assert contents(project)["README"] == "hello\nmore"


def test_the_command_applies_a_whole_session(project, tmp_path):
    def run(source, *more):
        return isolet("run", "-c", source, "--mount", f"p={project}", "--session", tmp_path / "state", *more)

    run(APPEND)
    (project / "README").write_text("theirs")
    refused = run("pass", "--apply")
    assert (refused.returncode, 'the host has changed "p/README"' in refused.stderr) == (1, True)
    assert run("pass", "--apply", "--force").returncode == 0
    assert contents(project)["README"] == "hello\nmore"
    (project / "README").write_text("theirs again")
    assert run("open('p/README').read()").stdout == '"theirs again"\n'


def test_out_gets_the_files_of_a_mount_elsewhere(project, tmp_path):
    output(
        "run",
        "-c",
        "open('/data/new', 'w').write('x')",
        "--mount",
        f"/data={project}",
        "--out",
        tmp_path / "out",
    )
    assert contents(tmp_path / "out") == {"data/new": "x"}


def test_wrong_usage(project):
    assert "NAME=VALUE" in refusal(2, "run", "-c", "1", "--mount", project)
    assert "No such file" in refusal(2, "run", "-c", "1", "--mount", f"p={project}/none")
    assert "needs --mount" in refusal(2, "run", "-c", "1", "--mount-read-only", f"p={project}", "--apply")
    assert "needs --apply" in refusal(2, "run", "-c", "1", "--mount", f"p={project}", "--force")


def test_the_repl_has_mounts(project):
    done = isolet("repl", "--mount-read-only", f"p={project}", stdin=f"open('p/README').read()\n{APPEND}\n")
    assert ("hello" in done.stdout, "Read-only" in done.stderr) == (True, True)


def test_only_the_operator_of_the_service_grants_a_mount(project):
    with Server("--mount", f"p={project}") as server:
        assert server.run(APPEND)["files"] == {"p/README": "hello\nmore"}
        refused = server.post("/v1/run", source="1", mounts={"q": str(project.parent)})
        assert (refused.status, contents(project)["README"]) == (400, "hello\n")
