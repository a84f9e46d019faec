"""Data segments are joined before they are compiled, which no program may be able to tell."""

import random

import pytest

import isolet
from programs.yuyan import assemble

SIZE = 1 << 16


def memory_after(segments, statements=""):
    """The result of a command that has these segments, and prints its first page."""
    return isolet.run_wasm(
        assemble(f"""(module
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 2) (memory $other 1) {" ".join(segments)}
        (func (export "_start") {statements} (i32.store (i32.const {SIZE + 4}) (i32.const {SIZE}))
          (drop (call $write (i32.const 1) (i32.const {SIZE}) (i32.const 1) (i32.const {SIZE + 8})))))""")
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_segments_give_the_same_memory(seed):
    chance, expected, segments, address = random.Random(seed), bytearray(SIZE), [], 0
    for number in range(40):
        text = "".join(chance.choices("abcdef", k=chance.randrange(4)))
        kind = chance.choices(["next", "back", "sum", "passive", "other"], [20, 3, *[number > 20] * 3])[0]
        address = address // 2 if kind == "back" else address + chance.choice([0, 0, 1, 9, 60, 1000])
        place = {
            "sum": f"(offset (i32.add (i32.const {address}) (i32.const 0)))",
            "passive": "",
            "other": f"(memory $other) (i32.const {address})",
        }.get(kind, f"(i32.const {address})")
        segments.append(f'(data $d{number} {place} "{text}")')
        if kind not in ("passive", "other"):
            expected[address : address + len(text)] = text.encode()
            address += len(text)
    statements = ""
    if seed % 2:
        segments.append('(data $last "xyz")')
        statements = f"(memory.init $last (i32.const {SIZE - 3}) (i32.const 0) (i32.const 3))"
        expected[-3:] = b"xyz"
    assert memory_after(segments, statements).stdout.encode() == expected


@pytest.mark.parametrize(
    ("second", "statements"),
    [
        (f'(i32.const {2 * SIZE}) "b"', ""),
        (f'(i32.const {2 * SIZE + 1}) ""', ""),
        ('(i32.const -1) "b"', ""),
        (f'(i32.const {2 * SIZE - 1}) "b"', "(memory.init 20 (i32.const 0) (i32.const 0) (i32.const 1))"),
    ],
)
def test_what_is_out_of_bounds_stays_so(second, statements):
    for first in (0, 2 * SIZE - 2):
        result = memory_after([f'(data (i32.const {first}) "a")'] * 20 + [f"(data {second})"], statements)
        assert "out of bounds" in result.error.message


def test_tens_of_thousands_of_segments_compile():
    assert memory_after(f'(data (i32.const {i}) "a")' for i in range(0, SIZE, 2)).stdout == "a\0" * (
        SIZE // 2
    )
