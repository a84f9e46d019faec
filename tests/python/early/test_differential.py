"""Generated programs do the same with early reads on and off."""

import random
import time

import pytest

import isolet
from world import World

SIMPLE = (
    "{v} = {await}get({k})",
    "{v} = {await}get(str({w}))",
    "{v} = ({await}budget({n}))['limit'] + ({w} or 0)",
    "{v} = [{await}get(key) for key in 'abc'][{n} % 3]",
    "{v} = sum([e['amount'] for e in {await}expenses({k})]) // 4",
    "{v}, _, _ = {await}span({k})",
    "{v} = len(({await}missing({k}))['key'])",
    "{await}broken({k})",
    "{await}put({k}, ({w} or 0) + {n})",
    "print({v}, {w}, random.random())",
    "open({k}, 'a').write(repr({v}))",
    "time.sleep(0.001)",
)
HEADS = (
    "if {v}:",
    "if ({await}get({k}) or 0) % 2:",
    "if not {v} == {w}:",
    "for _ in range({n}):",
    "for _ in range(({v} or 0) % 3):",
    "try:",
)


def statements(rng, depth, awaits):
    lines = []
    for _ in range(rng.randint(2, 4) if depth else 8):
        fields = {
            "v": rng.choice("xyz"),
            "w": rng.choice("xyz"),
            "k": repr(rng.choice("abc")),
            "n": rng.randint(1, 3),
        }
        fields["await"] = "await " * awaits
        if depth > 1 or rng.random() < 0.7:
            lines.append(rng.choices(SIMPLE, [4, 2, 3, 2, 2, 2, 1, 0.4, 2, 3, 1, 0.5])[0].format_map(fields))
            continue
        head = rng.choice(HEADS)
        lines += [head.format_map(fields), *(f"    {line}" for line in statements(rng, depth + 1, awaits))]
        if head == "try:":
            lines += ["except Exception as error:", "    print(error)"]
    return lines


def observe(source, seed, awaits, early_reads):
    rng, world = random.Random(seed), World()

    def slowly(function):
        def tool(*args, **kwargs):
            time.sleep(rng.choice((0, 0.002, 0.01)) * early_reads)
            return function(*args, **kwargs)

        return tool

    result = isolet.run(
        source, tools=world.tools(slowly, awaitable=awaits), seed=seed, early_reads=early_reads
    )
    return (
        result.value,
        result.stdout,
        result.files,
        result.error,
        result.stats.calls,
        world.writes,
    ), result.stats


@pytest.mark.parametrize("awaits", [False, True])
def test_early_reads_change_nothing(awaits):
    claimed = wasted = 0
    for seed in range(60):
        lines = statements(random.Random(seed), 0, awaits)
        source = "\n".join(["import random, time", "x = y = z = 0", *lines, "x, y, z"])
        seen, stats = observe(source, seed, awaits, True)
        assert seen == observe(source, seed, awaits, False)[0], source
        claimed, wasted = claimed + stats.early_claimed, wasted + stats.early_wasted
    assert min(claimed, wasted) > 0
