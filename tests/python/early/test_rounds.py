"""How many round trips each kind of program takes."""

import pytest

import isolet
from world import World

CITIES = 'cities = ["Oslo", "Lisbon", "Rome", "Kyiv", "Nairobi"]\nresult = []\n'


def loop(body, before=""):
    return before + "\nfor city in cities:\n" + "".join(f"    {line}\n" for line in body.splitlines())


PROGRAMS = {
    "straight line": (1, 'weather("Oslo")["temp"] + weather(city="Rome")["temp"] + budget(level=1)["limit"]'),
    "prints": (1, loop("w = weather(city)\nprint(f\"{city}: {w['temp']:.1f}\", '%d' % w['temp'])")),
    "branches": (1, loop('if weather(city)["temp"] > 18:\n    result.append(city)')),
    "comprehension": (
        1,
        'temps = {c: weather(c.title())["temp"] for c in cities}\nmax(temps, key=temps.get)',
    ),
    "serialises": (1, "import json\n[json.dumps(weather(c), sort_keys=True) for c in cities]"),
    "serialises twice in a statement": (1, 'import json\njson.dumps(get("a")) + json.dumps(get("b"))'),
    "writes a table": (
        1,
        loop(
            "rows.writerow(weather(city))",
            'import csv\nrows = csv.DictWriter(open("t", "w"), ["city", "temp", "tags"])',
        ),
    ),
    "unpacks": (1, loop("low, high, name = span(city)\nresult.append(budget(len(city))['limit'] + high)")),
    "unpacks in a comprehension": (1, "[(low, rest) for low, *rest, name in map(span, cities)]"),
    "unpacks keywords": (1, '[dict(**weather(c), seen=True) for c in cities] + [{**budget(1), "a": 1}]'),
    "averages": (1, loop('xs = [e["amount"] for e in expenses(city)]\nresult.append(sum(xs) / len(xs))')),
    "averages in a comprehension": (
        1,
        'import statistics\n[statistics.mean(e["amount"] for e in expenses(c)) for c in cities]',
    ),
    "takes the first": (1, '[next(e for e in expenses(c) if e["ok"]) for c in cities]'),
    "indexes by an answer": (1, '[["a", "b", "c"][weather(c)["temp"] % 3] for c in cities]'),
    "joins and converts": (1, '[", ".join(weather(c)["tags"]) + str(float(get("a"))) for c in cities]'),
    "parses dates": (1, 'from datetime import date\n[date(2000 + weather(c)["temp"], 1, 1) for c in cities]'),
    "checks": (1, loop('w = weather(city)\nassert w["temp"] > 0\nif not w:\n    raise ValueError(city)')),
    "exits on nothing": (1, loop("if not weather(city):\n    sys.exit(1)", "import sys")),
    "builds objects": (
        1,
        "from dataclasses import dataclass\n@dataclass\nclass Day:\n    city: str\n    temp: int\n    tags: list\n"
        "[Day(**weather(c)).temp for c in cities]",
    ),
    "guarded by try": (
        1,
        'for key in "abcd":\n    try:\n        result.append(missing(key)["key"].upper())\n'
        "    except Exception as error:\n        result.append(type(error).__name__)",
    ),
    "caches by KeyError": (
        1,
        loop("try:\n    seen[city]\nexcept KeyError:\n    seen[city] = weather(city)", "seen = {}"),
    ),
    "falls back on failure": (
        2,
        loop("try:\n    broken(city)\nexcept ToolError:\n    result.append(weather(city))"),
    ),
    "counts in a while loop": (
        1,
        'i = 0\nwhile i < 20:\n    if budget(i)["limit"] > 3000:\n        result.append(i)\n    i += 1',
    ),
    "generator": (1, 'def temps():\n    for c in cities:\n        yield weather(c)["temp"]\nsorted(temps())'),
    "list, then details": (
        2,
        'def spent(user):\n    return sum(e["amount"] for e in expenses(user["id"], quarter="Q3") if e["ok"])\n'
        'people = team("eng")\nlimits = {n: budget(n)["limit"] for n in sorted({p["level"] for p in people})}\n'
        '[p["id"] for p in people if spent(p) > limits[p["level"]]]',
    ),
    "three teams, two deep": (
        2,
        '{p["id"]: len(expenses(p["id"])) for name in ("eng", "ops", "sales") for p in team(name)}',
    ),
    "names built from answers": (2, "[expenses(f\"{weather(c)['city']}-1\") for c in cities]"),
    "paging": (
        4,
        'cursor = 0\nwhile cursor is not None:\n    reply = page(cursor)\n    result += reply["items"]\n'
        '    cursor = reply["next"]\nresult.append(weather("Oslo"))',
    ),
    "pages until one is empty": (
        2,
        "n = 0\nwhile True:\n    rows = chapter(n)\n    if not rows:\n        break\n    result += rows\n    n += 1",
    ),
    "pages while one is not": (2, "n = 0\nwhile rows := chapter(n):\n    result += rows\n    n += 1"),
    "pages in a try": (
        2,
        "import itertools\ntry:\n    for n in itertools.count():\n        if len(rows := chapter(n)) > 0:\n"
        "            result += rows\n        else:\n            break\nexcept ToolError:\n    pass",
    ),
    "a hundred pages": (5, "n = 0\nwhile chapter(n, 100):\n    n += 1\nn"),
    "all": (1, 'all(weather(c)["temp"] > 0 for c in cities), any(not span(c) for c in cities)'),
    "returns on nothing": (
        1,
        'def f():\n    if not get("a"):\n        return\n    if not get("b"):\n        return 0\n    return span("c")\nf()',
    ),
    "walks a chain": (
        4,
        'def walk(at):\n    reply = page(at)\n    if not reply["next"]:\n        return []\n'
        '    return reply["items"] + walk(reply["next"])\nwalk(0), weather("Oslo")',
    ),
    "read after write": (3, 'a, b = get("a"), get("b")\nput("a", a + b)\n[get("a"), get("b")]'),
    "one request, repeated": (1, '[weather(c)["temp"] * budget(1)["limit"] for c in cities]'),
    "polling": (4, 'while status(1) != "done":\n    pass\noutput(1)'),
    "polling for ever": (4, 'while True:\n    if status(1) == "done":\n        break\noutput(1)'),
}


def assert_as_without(source, world, result):
    plain = World()
    expected = isolet.run(source, tools=plain.tools(), early_reads=False)
    assert expected.ok, expected.error
    assert (result.value, result.stdout, world.writes) == (expected.value, expected.stdout, plain.writes)


@pytest.mark.parametrize(("most", "source"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_takes_few_rounds(most, source):
    world = World()
    result, rounds = world.count_rounds(CITIES + source)
    assert_as_without(CITIES + source, world, result)
    assert len(rounds) <= most


@pytest.mark.parametrize(("most", "source"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_with_live_tools_gives_the_same(most, source):
    world = World()
    assert_as_without(CITIES + source, world, isolet.run(CITIES + source, tools=world.tools()))


@pytest.mark.parametrize(
    "source",
    [
        "import json\n[json.dumps(await weather(c)) for c in cities]",
        "import asyncio\nasync def main():\n    return [(await weather(c))['temp'] for c in cities]\nasyncio.run(main())",
        "import asyncio\n[await asyncio.wait_for(weather(c), 30) for c in cities]",
        "import asyncio\n[await asyncio.gather(weather(c), span(c)) for c in cities]",
    ],
)
def test_awaited_reads_take_one_round(source):
    result, rounds = World().count_rounds(CITIES + source, awaitable=True)
    assert (len(result.value), len(rounds)) == (5, 1)


def test_functions_of_earlier_turns_take_one_round():
    session = isolet.Session()
    session.run("import json\ndef text(city): return json.dumps(weather(city))")
    session.run(
        CITIES + "class Report:\n    def rows(self): return [text(c) for c in cities]\nreport = Report()"
    )
    result, rounds = World().count_rounds("report.rows()", session)
    assert (len(result.value), len(rounds)) == (5, 1)


def names(rounds):
    return [[call.name for call in calls] for calls in rounds]


@pytest.mark.parametrize("barrier", ['put("c", 3)', 'put("c", a)', 'put("c", f"{a}")'])
def test_no_read_crosses_a_write(barrier):
    _, rounds = World().count_rounds(f'a = get("a")\n{barrier}\nget("c")')
    assert names(rounds) == [["get"], ["put"], ["get"]]


@pytest.mark.parametrize("sleep", ["time.sleep(0.001)", "await asyncio.sleep(0.001)"])
def test_no_read_crosses_a_sleep(sleep):
    _, rounds = World().count_rounds(f'import asyncio, time\nget("a")\n{sleep}\nget("b")')
    assert names(rounds) == [["get"], ["get"]]


def test_no_read_crosses_the_write_of_another_task():
    source = """
import asyncio
async def reads(): return await get("a"), await get("b")
await asyncio.gather(put("b", 5), reads())
"""
    result, rounds = World().count_rounds(source, awaitable=True)
    assert names(rounds) == [["put", "get"], ["get"]]
    assert result.value == [True, (1, 5)]


def test_a_call_that_holds_an_unknown_answer_is_not_started():
    _, rounds = World().count_rounds('w = weather("Oslo")\nspan(w["city"]), span(f"{w}"), budget(len(w))')
    assert names(rounds) == [["weather"], ["span", "span", "budget"]]


def test_a_loop_that_only_a_guess_keeps_going_wastes_little():
    source = 'n = 0\nwhile True:\n    if budget(n)["limit"] > 2000:\n        break\n    n += 1\nn'
    result, rounds = World().count_rounds(source)
    assert result.value == 1
    assert sum(map(len, rounds)) <= 12


@pytest.mark.parametrize(("every", "most_rounds"), [(1, 80), (2, 42), (5, 19), (13, 13)])
def test_a_scout_learns_how_far_apart_the_writes_are(every, most_rounds):
    source = f"for i in range(40):\n    if budget(i)['limit'] // 200 % {every} == 0:\n        put(i, 0)"
    world = World()
    result, rounds = world.count_rounds(source)
    assert_as_without(source, world, result)
    assert (len(rounds) <= most_rounds, result.stats.early_wasted <= 42) == (True, True), (
        len(rounds),
        result.stats,
    )


USERS = "for user in range(20):\n"


@pytest.mark.parametrize(
    "source",
    [
        'def check(n):\n    if not budget(n).get("alert"):\n        return\n    put(n, 1)\n'
        + USERS
        + "    check(user)",
        USERS + '    while budget(user).get("error"):\n        put(user, 1)',
        USERS + '    reply = budget(user)\n    while reply.get("error"):\n        reply = budget(user)',
        USERS + "    n = 0\n    while chapter(n + 99 * user, 1 + 99 * user):\n        n += 1",
        USERS
        + "    for n in range(99):\n        if not chapter(n + 99 * user, 1 + 99 * user):\n            break",
        USERS + '    for attempt in range(5):\n        if "error" not in budget(user):\n            break',
        "for n in range(1000):\n    if not chapter(n, 3):\n        break",
    ],
)
def test_a_wrong_guess_is_soon_given_up(source):
    world = World()
    result, rounds = world.count_rounds(source)
    assert_as_without(source, world, result)
    assert (len(rounds) <= 3, result.stats.early_wasted <= 8) == (True, True), (len(rounds), result.stats)


@pytest.mark.parametrize(
    "source",
    [
        'for _ in range(9):\n    if status(1) == "done":\n        break',
        'for _ in range(9):\n    if status(1) not in ("busy", "queued"):\n        break',
        'def wait():\n    for _ in range(9):\n        if status(1) == "done":\n            return output(1)\nwait()',
        'def wait():\n    if not status(1) == "busy":\n        return\n    wait()\nwait()',
        'all(status(1) == "busy" for _ in range(9))',
        'any(status(1) == "done" for _ in range(9))',
    ],
)
def test_no_two_polls_start_together(source):
    _, rounds = World().count_rounds(source)
    assert [each.count("status") for each in names(rounds)][:3] == [1, 1, 1]


def test_no_guess_skips_a_write_on_the_way_out():
    source = 'def ensure(k):\n    if not get(k):\n        put(k, 5)\n        return\nensure("z")\nget("z")'
    assert names(World().count_rounds(source)[1]) == [["get"], ["put"], ["get"]]
