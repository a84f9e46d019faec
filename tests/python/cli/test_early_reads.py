"""Early reads, and source that streams in on stdin."""

from pathlib import Path

from cli.command import HANG, MEET, hanging_process, isolet, result, start, wait_until, write_tools

EARLY = {"early": True}
LOOP = "[read(n)['args'][0] for n in range(3)]"


def test_the_reads_of_a_plain_loop_run_side_by_side():
    done = isolet("run", "-c", LOOP, "--tools", write_tools(".", read=(MEET, EARLY)), "--trace")
    assert done.stdout == "[0,1,2]\n"
    assert "read(2) early" in done.stderr
    assert "2 started, 2 claimed, 0 wasted" in done.stderr


def test_they_can_be_turned_off():
    ran = result("-c", LOOP, "--tools", write_tools(".", read=("sleep 0.05; cat", EARLY)), "--no-early-reads")
    first, second, third = ran["calls"]
    assert ran["value"] == [0, 1, 2]
    assert first["end"] <= second["start"] < second["end"] <= third["start"]


def test_a_wasted_read_is_killed_and_not_waited_for(tmp_path):
    cached = "for i in $(seq 400); do [ -e pid ] && break; sleep 0.05; done; echo 1"
    tools = write_tools(".", cached=(cached, EARLY), hang=(HANG, EARLY))
    done = isolet("run", "-c", "cached() or hang()", "--tools", tools, "--trace")
    assert done.stdout == "1\n"
    assert "hang() early wasted" in done.stderr
    assert not hanging_process(tmp_path).exists()


def test_only_reads_start_while_the_source_is_arriving():
    tools = write_tools(".", read=("echo read >>log; echo 20", EARLY), write="echo write >>log")
    with start("run", "-", "--tools", tools) as process:
        process.stdin.write("print('first')\nx = read()\nwrite()\ny = x +")
        process.stdin.flush()
        assert wait_until(lambda: Path("log").exists() and Path("log").read_text()) == "read\n"
        assert process.communicate(" 1\ny\n") == ("first\n21\n", "")
    assert Path("log").read_text() == "read\nwrite\n"


def test_a_syntax_error_later_on_kills_the_read(tmp_path):
    with start("run", "-", "--tools", write_tools(".", hang=(HANG, EARLY))) as process:
        process.stdin.write("print('never')\nx = hang()\ny = 1\n")
        process.stdin.flush()
        command = hanging_process(tmp_path)
        out, err = process.communicate("def\n")
    assert (process.returncode, out, command.exists()) == (1, "", False)
    assert "SyntaxError" in err
