"""A short run of the differential fuzzer, and proof that it sees a fault."""

import collections

import pytest
from engine.engines import CONFIGURATIONS, PATCHED, STOCK, Engine
from engine.fuzz import PAIRS, differences


def test_the_engines_agree():
    counts = collections.Counter()
    assert [description for _, _, description in differences(PAIRS, range(1000), counts)] == []
    assert all(counts[name] > 150 for name in CONFIGURATIONS)
    assert counts["returns"] > counts["traps"] > 1000


class Miscompiling(Engine):
    """Adds where a probe of rework.rs subtracts. That shows only in what the probes write to memory."""

    def load(self, slot, module):
        return super().load(slot, module.replace(b"\x7d\x21", b"\x7c\x21"))


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_a_wrong_instruction_is_found(name):
    pairs = {name: lambda: (Miscompiling(PATCHED, CONFIGURATIONS[name]), Engine(STOCK, CONFIGURATIONS[name]))}
    found = differences(pairs, range(100), collections.Counter())
    assert any("patched: state" in description for _, _, description in found)
