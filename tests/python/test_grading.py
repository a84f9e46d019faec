"""What a grader gives a solution: stdin, an environment, a local time, a locale and a wide `sys.maxsize`."""

import ast
import re
import subprocess
import sys

import pytest

import isolet
from cli.command import output
from service.client import Server
from support import ROOT, evaluate, value_of

LOCALES = ["en_US", "en_GB", "de_DE", "fr_FR"]
READERS = [
    "input() + '\\n' + input() + '\\n'",
    "sys.stdin.read()",
    "sys.stdin.buffer.read().decode()",
    "sys.stdin.readline() + input('') + '\\n'",
    "''.join(sys.stdin)",
    "open(0).read()",
    "open('/dev/stdin').read()",
    "os.read(0, os.fstat(0).st_size).decode()",
    "''.join(fileinput.input())",
]


def natively(source, **env):
    """The global `result` of a program, under the host's Python and glibc."""
    command = [sys.executable, "-X", "utf8", "-c", f"{source}\nprint(repr(result))"]
    return ast.literal_eval(subprocess.check_output(command, env=env, encoding="utf-8"))


@pytest.mark.parametrize("reader", READERS)
def test_each_way_to_read_stdin_gets_its_own_turns(reader, session):
    source = f"import fileinput, os, sys\n{reader}"
    assert evaluate(source, stdin="é 1\n2\n") == "é 1\n2\n"
    session.run("input()", stdin="left\nover\n")
    for text in ("a\nb\n", "c\nd\n"):
        assert value_of(session.run(source, stdin=text)) == text
    assert value_of(session.run("sys.stdin.read()")) == ""


def test_a_large_input_of_any_bytes_comes_in_one_read():
    data = bytes(range(256)) * 40_000
    assert evaluate("import os\nos.read(0, os.fstat(0).st_size)", stdin=data) == data


def test_a_reader_that_a_session_kept_reads_the_new_input(session):
    session.run("import sys\nread = sys.stdin.readline\nread()", stdin="1\n2\n")
    assert session.run("read()", stdin="3\n").value == "3\n"


def test_the_end_of_the_input_is_the_usual_error():
    assert isolet.run("input(); input()", stdin="1").error.message == "EOF when reading a line"


@pytest.mark.parametrize("in_session", [False, True])
def test_exit_after_a_flush_is_success_and_nothing_runs_after_it(in_session, session):
    source = """
import atexit, os, sys, threading
atexit.register(print, "at exit")
threading.Thread(target=print, args=["thread"], daemon=True).start()
try:
    print("answer"); sys.stdout.flush()
    os._exit(0)
finally:
    print("finally")
"""
    result = (session if in_session else isolet).run(source, returns="nothing")
    assert (result.ok, result.stdout, result.exit_code) == (True, "answer\n", 0)
    assert session.run("print(1)").stdout == "1\n"


@pytest.mark.parametrize(
    "source",
    [
        "os._exit(3)",
        "os._exit(259)",
        "import threading\nthreading.Thread(target=lambda: os._exit(3)).start()",
        "import atexit\natexit.register(os._exit, 3)",
        "import asyncio\nasync def f(): os._exit(3)\nawait asyncio.gather(f())",
    ],
)
def test_exit_gives_its_status(source):
    result = isolet.run(f"import os\n{source}")
    assert (result.ok, result.exit_code, result.error.type) == (False, 3, "SystemExit")


def test_a_turn_adds_to_the_environment_and_keeps_the_programs_changes():
    with isolet.Session(env={"A": "1", "B": "x=é"}) as session:
        session.run("import os\nos.environ['A'] = '2'")
        assert session.run("dict(os.environ)", env={"C": ""}).value == {"A": "2", "B": "x=é", "C": ""}
    assert evaluate("import os\ndict(os.environ)") == {}


def test_the_zone_comes_from_the_environment():
    assert evaluate("import time\ntime.localtime(0).tm_hour", env={"TZ": "Asia/Tokyo"}) == 9
    source = "import os, time\nos.environ['TZ'] = 'Asia/Tokyo'\ntime.tzset()\ntime.ctime(0), time.tzname"
    assert evaluate(source) == ("Thu Jan  1 09:00:00 1970", ("JST", "JST"))


@pytest.mark.parametrize(
    "zone",
    "America/New_York :Europe/Berlin Australia/Lord_Howe Asia/Kathmandu UTC EST5EDT,M3.2.0,M11.1.0 "
    "<+0330>-3:30 AAA-10BBB,M10.1.0,M4.1.0/3 AAA3BBB,J60,300/-1 Nowhere".split(),
)
def test_local_time_is_as_with_glibc(zone):
    source = """
import datetime, random, sqlite3, time
random.seed(1)
times = [random.randrange(10**8, 17 * 10**8) for _ in range(200)] + list(range(1583640000, 1583670000, 1800))
times += [4 * 10**9, 4 * 10**9 + 10**7 * 2]
result = [time.tzname, time.timezone, time.altzone, time.daylight]
for each in times:
    local, naive = time.localtime(each), datetime.datetime.fromtimestamp(each)
    result.append((
        tuple(local), local.tm_gmtoff, time.strftime("%Z %z %s", local), time.mktime(local), naive.fold,
        naive.astimezone().isoformat(), datetime.datetime(*time.gmtime(each)[:6]).timestamp(),
        sqlite3.connect(":memory:").execute("select datetime(?, 'unixepoch', 'localtime')", [each % 2**31]).fetchone(),
    ))
"""
    assert evaluate(source, env={"TZ": zone}) == natively(source, TZ=zone)


@pytest.mark.parametrize("name", LOCALES)
def test_a_locale_is_as_with_glibc(name, tmp_path):
    subprocess.run(["localedef", "-i", name, "-f", "UTF-8", tmp_path / f"{name}.UTF-8"], check=True)
    source = """
import calendar, datetime, decimal, functools, locale, random, time
result = [locale.setlocale(locale.LC_ALL, ""), locale.getlocale(), locale.localeconv()]
for number in (1234567.891, -0.5):
    result += [locale.format_string("%.2f", number, True), locale.currency(number, grouping=True), f"{number:.12n}"]
    result += [locale.atof(locale.str(number)), f"{int(number):n}", f"{decimal.Decimal(str(number)):n}", f"{number:,}"]
result += [locale.delocalize("1.250,5"), float("1.250"), list(calendar.day_name), list(calendar.month_abbr)]
for month in range(1, 13):
    moment = datetime.datetime(2024, month, month + 3, 2 * month - 1, 5)
    result.append(time.strftime("%a %A %b %B %c %x %X %p %r %^B", (*moment.timetuple()[:8], 0)))
    result.append(str(datetime.datetime.strptime(moment.strftime("%A %d %B %Y"), "%A %d %B %Y")))
random.seed(1)
words = ["".join(random.choices("aAáäæeEéèêoOöøœsßzZ19", k=random.randint(0, 5))) for _ in range(2000)]
words += ["a b", "a-b", "ab", "van Dyck", "Vance", "O'Neil", "Oneida"]
result += [sorted(words, key=locale.strxfrm), sorted(words, key=functools.cmp_to_key(locale.strcoll))]
"""
    env = {"LC_ALL": f"{name}.UTF-8", "TZ": "UTC"}
    assert evaluate(source, env=env) == natively(source, LOCPATH=str(tmp_path), **env)


@pytest.mark.parametrize(
    "call", ["setlocale(LC_ALL, 'ja_JP.UTF-8')", "setlocale(LC_ALL, 'de_DE.ISO-8859-1')", "strxfrm('я')"]
)
def test_what_a_locale_cannot_do_right_is_an_error(call):
    error = isolet.run(f"from locale import *\nsetlocale(LC_ALL, 'de_DE.UTF-8')\n{call}").error
    assert (error.type, "this sandbox" in error.message) == ("Error", True)


def test_a_wide_maxsize_is_for_the_program_and_breaks_no_library(session):
    source = """
import csv, platform, random, sys
csv.field_size_limit(sys.maxsize)
from sys import maxsize
maxsize, min(sys.maxsize, 10**15), platform.architecture()[0], [1, 2][: sys.maxsize], random.randint(0, maxsize) >= 0
"""
    assert value_of(session.run(source, wide_maxsize=True)) == (2**63 - 1, 10**15, "32bit", [1, 2], True)
    assert value_of(session.run("sys.maxsize")) == 2**31 - 1


def test_every_client(tmp_path):
    source, expected = "import os, sys\nprint(input(), os.environ['A'], sys.maxsize)", f"in b {2**63 - 1}\n"
    (tmp_path / "in").write_text("in")
    assert (
        output("run", "-c", source, "--stdin", tmp_path / "in", "--env", "A=b", "--wide-maxsize") == expected
    )
    with Server() as server:
        assert server.run(source, stdin="in", env={"A": "b"}, wide_maxsize=True)["stdout"] == expected


def test_the_page_runs():
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/grading.md").read_text(), re.S)), {})


def test_the_example():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/grade.py"], text=True)
    assert printed == "right: passed\nwrong: wrong answer\nslow: cpu\nbroken: ValueError\n"
