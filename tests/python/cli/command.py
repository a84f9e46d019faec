"""Running the `isolet` command. $ISOLET_COMMAND names another build of it, such as one with sanitizers."""

import base64
import functools
import hashlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
ISOLET = os.environ.get("ISOLET_COMMAND", str(ROOT / "build/isolet"))

# Stays until it is killed, after it has written its process id to the file `pid`.
HANG = "echo $$ >pid.new; mv pid.new pid; exec sleep 200"
# Answers only once three calls of it are running at the same time.
MEET = (
    "touch here.$$; for i in $(seq 400); do set -- here.*; [ $# -ge 3 ] && exec cat; sleep 0.05; done; exit 1"
)


def isolet(*args, stdin="", **options):
    """The finished command, with its output as text."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run([ISOLET, *map(str, args)], input=data, timeout=120, **options)
    done.stdout, done.stderr = (
        (text or b"").decode(errors="surrogateescape") for text in (done.stdout, done.stderr)
    )
    return done


def start(*args, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([ISOLET, *map(str, args)], text=True, **pipes | options)


def output(*args, **options):
    """The stdout of a command that must succeed in silence."""
    done = isolet(*args, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def result(*args, **options):
    """What `isolet run --json` prints, which must be one line and all that it prints."""
    done = isolet("run", "--json", *args, **options)
    assert done.stderr == ""
    (line,) = done.stdout.splitlines()
    return json.loads(line)


def refusal(code, *args, **options):
    """The one line of a command that must end with this exit code."""
    done = isolet(*args, **options)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("isolet: ")
    return line


def write_tools(folder, **tools):
    """A tools file. Each tool is a shell script, or a script and its further fields."""
    entries = []
    for name, tool in tools.items():
        script, fields = (tool, {}) if isinstance(tool, str) else tool
        entries.append({"name": name, "command": ["sh", "-c", script], **fields})
    path = Path(folder) / "tools.json"
    path.write_text(json.dumps(entries))
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def hanging_process(folder):
    """The /proc entry of a HANG command, once that has started."""
    wait_until((folder / "pid").exists)
    return Path("/proc", (folder / "pid").read_text().strip())


def wasi_program():
    return compiled_c(Path(__file__).with_name("program.c.in"))


@functools.cache
def compiled_c(source):
    """A C file as a WASI command."""
    toolchain = subprocess.check_output([ROOT / "deps/get", "zig"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "program.wasm")
        subprocess.run([f"{toolchain}/bin/wasi-cc", "-Os", "-s", "-xc", source, "-o", module], check=True)
        return module.read_bytes()


def isolated_request(**changes):
    """The five arguments of an isolated run of that program, as JSON."""
    digest, program = hashlib.sha256(wasi_program()).hexdigest(), base64.b64encode(wasi_program()).decode()
    request = {"runner": "LOADER", "scope": "site", "digest": digest, "program": program, "input": "{}"}
    return json.dumps(request | changes)
