"""Installs the TypeScript and Go SDKs outside the checkout. There it runs their own tests, and the manual's examples."""

import json
import os
import re
import shutil
import subprocess

import pytest

from cli.command import ISOLET, ROOT
from service.client import Server

MODULES = ROOT / "node_modules"


def run(*command, cwd, **env):
    env = os.environ | {"ISOLET_COMMAND": str(ISOLET), "GOFLAGS": "-buildvcs=false"} | env
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def promised(source):
    """What the comments after its printing say."""
    return re.findall(r"(?:console\.log|fmt\.Println)\(.*\);? +// (.*)", source)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project that has the packed SDK, and the libraries that it works with."""
    folder = tmp_path_factory.mktemp("project")
    run("make", "npm-package", f"DIST={folder}", cwd=ROOT)
    (folder / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", *folder.glob("*.tgz"), cwd=folder)
    for name in "@types", "ai", "esbuild", "zod":
        (folder / "node_modules" / name).symlink_to(MODULES / name)
    return folder


def compile_typescript(project, *files):
    options = ("--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", "--types", "node")
    run(MODULES / ".bin/tsc", *options, *files, cwd=project)


def test_typescript(project):
    sources = [shutil.copy(path, project) for path in (ROOT / "sdk/typescript/test").glob("*.ts")]
    shutil.copy(ROOT / "tests/values.json", project)
    compile_typescript(project, *sources)
    tests = sorted(project.glob("*.test.js"))
    report = run("node", "--test", "--test-reporter=tap", "--test-timeout=120000", *tests, cwd=project)
    assert int(re.search(r"^# pass (\d+)", report, re.M)[1]) > 70


def test_the_typescript_package_has_this_version_and_needs_nothing(project):
    package = json.loads((project / "node_modules/isolet/package.json").read_text())
    assert run(ISOLET, "--version", cwd=project).split()[1] == package["version"]
    assert "dependencies" not in package


def test_the_manuals_typescript(project):
    source = "".join(examples("typescript.md", "ts"))
    (project / "manual.ts").write_text(source)
    compile_typescript(project, "manual.ts")
    with Server(token="secret") as server:
        printed = run("node", "manual.js", cwd=project, ISOLET_URL=server.url, ISOLET_KEY="secret")
    assert printed.splitlines() == promised(source) != []


def test_go():
    assert run("go", "test", "-race", "-count=1", "-timeout=4m", ".", cwd=ROOT / "sdk/go").startswith("ok")


def test_the_manuals_go(tmp_path):
    """The later examples go at the end of the first one's main."""
    first, *others = examples("go.md", "go")
    source = first.rstrip().removesuffix("}") + "".join(others) + "}\n"
    source = source.replace('\t"fmt"\n', '\t"fmt"\n\t"os"\n\t"time"\n')
    shutil.copytree(ROOT / "sdk/go", tmp_path / "isolet/sdk/go")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.go").write_text(source)
    run("go", "mod", "init", "app", cwd=tmp_path / "app")
    run("bash", "-ec", examples("go.md", "sh")[0], cwd=tmp_path / "app")
    with Server(token="secret") as server:
        printed = run("go", "run", ".", cwd=tmp_path / "app", ISOLET_URL=server.url, ISOLET_KEY="secret")
    assert printed.splitlines() == promised(source) != []
