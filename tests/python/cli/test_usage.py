"""Help, `isolet info`, and the one line that wrong usage gets."""

import json
import re
from pathlib import Path

import pytest

import isolet as sdk
from cli.command import ROOT, isolet, output, refusal

COMMANDS = {
    "run": "command-line.md",
    "isolated": "command-line.md",
    "repl": "command-line.md",
    "serve": "service.md",
    "info": "command-line.md",
}


def test_help_lists_the_commands():
    assert set(re.findall(r"^  (\w+)  ", output("--help"), re.M)) >= set(COMMANDS)
    bare = isolet()
    assert (bare.returncode, bare.stderr) == (2, output("--help"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_help_and_the_manual(command):
    shown = output(command, "--help")
    assert shown == output("help", command) == output(command, "-h")
    options = re.findall(r"^  (--?[a-z-]+) ", shown, re.M)
    manual = "".join((ROOT / "docs" / page).read_text() for page in {"command-line.md", COMMANDS[command]})
    assert options
    assert [option for option in options if f"`{option}" not in manual] == []


def test_info():
    info = json.loads(output("info", "--json"))
    assert output("--version") == f"isolet {info['version']}\n" == f"isolet {sdk.__version__}\n"
    assert (
        output("run", "-c", "import platform; print(platform.python_version())")
        == info["python_version"] + "\n"
    )
    assert Path(info["image_path"]).is_file()
    assert re.search(rf"^restore +{info['restore']}$", output("info"), re.M)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("frob", "no command 'frob'"),
        ("--frob", "no option '--frob'"),
        ("run", "name a program"),
        ("run missing.py", "cannot read missing.py: No such file"),
        ("run .", "cannot read .: Is a directory"),
        ("run -c 1 --frob=2", "no option '--frob'"),
        ("run -c", "-c needs a value"),
        ("run -c 1 --json=yes", "--json takes no value"),
        ("run -c 1 --cpu 0", "--cpu needs a number of seconds above 0, not '0'"),
        ("run -c 1 --cpu nan", "--cpu needs"),
        ("run -c 1 --wall 5s", "--wall needs"),
        ("run -c 1 --memory 1G", "--memory needs a number of MiB"),
        ("run -c 1 --memory 1", "that Python starts with"),
        ("run -c 1 --max-calls -1", "--max-calls needs a whole number"),
        ("run -c 1 --restore fast", "reset, cow, copy or cold"),
        ("run -c 1 --image nothing", "no image named 'nothing'"),
        ("run -c 1 --input x", "--input needs NAME=VALUE"),
        ("run -c 1 --input x=[1,", "--input x: its value is not valid JSON"),
        ("run -c 1 --input x=word", "a string needs quotes"),
        ("run -c 1 --input x=@missing.json", "cannot read missing.json"),
        ("run -c 1 --file missing.csv", "cannot read missing.csv"),
        ("run -c 1 --tools missing.json", "cannot read missing.json"),
        ("run -c 1 --out /dev/null/results", "cannot use the folder"),
        ("run -c 1 --env A", "NAME="),
        ("info extra", "unexpected argument 'extra'"),
        ("isolated", "name one module"),
        ("isolated x.wasm --cpu 2", "at most 1"),
    ],
)
def test_wrong_usage(args, words):
    assert words in refusal(2, *args.split())


def test_an_argument_cannot_break_the_line():
    assert r"a\nisolet: b\x1b" in refusal(2, "run", "a\nisolet: b\x1b")


@pytest.mark.parametrize("size", [0, 5000])
def test_a_damaged_image(size):
    with open(json.loads(output("info", "--json"))["image_path"], "rb") as image:
        Path("cut.image").write_bytes(image.read(size))
    assert "cut.image" in refusal(2, "run", "-c", "1", "--image", "./cut.image")
