"""Tracebacks, beside those of the same CPython built for this machine."""

import re
import subprocess

import pytest

import isolet
from guest.cases import load
from support import ROOT


@pytest.fixture(scope="module")
def native():
    return subprocess.check_output([ROOT / "deps/get", "native-python"], text=True).strip()


@pytest.mark.parametrize(("source", "expected"), list(load("tracebacks")))
def test_a_traceback_is_cpythons(native, tmp_path, source, expected):
    script = tmp_path / "main.py"
    script.write_text(source)
    done = subprocess.run([f"{native}/bin/python3.13", "-ISXutf8", script], capture_output=True, text=True)
    result = isolet.run(source, argv=[str(script)])
    assert (result.error.type if result.error else None) == expected.get("raises")
    ours = result.stderr + (result.error.traceback if result.error else "")
    assert ours
    assert re.sub(r"0x\w+", "", ours) == re.sub(r"0x\w+", "", done.stderr.replace(native, "/usr/local"))


async def fail():
    raise ValueError("it broke")


def test_top_level_await_shows_only_the_programs_lines():
    result = isolet.run("async def get():\n    return await fail()\nx = await get()", tools=[fail])
    assert result.error.traceback == (
        "Traceback (most recent call last):\n"
        '  File "<program>", line 3, in <module>\n    x = await get()\n        ^^^^^^^^^^^\n'
        '  File "<program>", line 2, in get\n    return await fail()\n           ^^^^^^^^^^^^\n'
        "ToolError: it broke\nThe tool raised ValueError.\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        "import asyncio\nasyncio.run(fail())",
        "import asyncio\nasync with asyncio.TaskGroup() as group: group.create_task(fail())",
        "from concurrent.futures import ThreadPoolExecutor\nThreadPoolExecutor().submit(lambda: 1 / 0).result()",
        "import traceback\ntraceback.print_stack()\nawait fail()",
        "import asyncio, traceback\nasync def main():\n traceback.print_stack()\n 1 / 0\nasyncio.run(main())",
        "import traceback\ntry: await fail()\nexcept ToolError as error:\n traceback.print_exc()\n"
        " print(traceback.extract_tb(error.__traceback__), [*traceback.walk_tb(error.__traceback__)])\n raise",
    ],
)
def test_no_frame_of_ours_is_shown(source):
    result = isolet.run(source, tools=[fail])
    assert "<program>" in result.error.traceback
    assert "_isolet" not in result.stdout + result.stderr + result.error.traceback
