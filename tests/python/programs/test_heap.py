"""Array accesses, and the casts and the heap's growth, which deps/patches/wasmtime changes."""

import itertools

import pytest

import isolet
from programs import yuyan
from programs.yuyan import assemble
from support import ROOT

MIB = 1 << 20
TYPES = """
    (type $base (sub (struct))) (type $middle (sub $base (struct (field i32))))
    (type $leaf (sub final $middle (struct (field i32) (field i32))))
    (type $row (sub (array i8))) (type $last_row (sub final $row (array i8)))
    (type $link (struct (field i32) (field (ref null $link))))"""
# Each value, and the types that it has.
VALUES = {
    "(ref.null any)": [],
    "(ref.i31 (i32.const 0))": [],
    "(ref.i31 (i32.const 8))": [],
    "(struct.new_default $base)": ["$base"],
    "(struct.new_default $middle)": ["$base", "$middle"],
    "(struct.new_default $leaf)": ["$base", "$middle", "$leaf"],
    "(array.new_fixed $row 0)": ["$row"],
    "(array.new_fixed $last_row 0)": ["$row", "$last_row"],
}
# How to make an element from an i32, and to read one as an i32.
ELEMENTS = {
    "i8": ("{}", "(array.get_u {})"),
    "i16": ("{}", "(array.get_u {})"),
    "i32": ("{}", "(array.get {})"),
    "i64": ("(i64.extend_i32_u {})", "(i32.wrap_i64 (array.get {}))"),
    "v128": ("(i32x4.splat {})", "(i32x4.extract_lane 3 (array.get {}))"),
    "i31ref": ("(ref.i31 {})", "(i31.get_u (array.get {}))"),
}


def run(code, beside="", **options):
    text = f'(module {TYPES} {beside} (func (export "_start") {code}))'
    return isolet.run_wasm(assemble(text), **options)


def expect(condition):
    return f"(if (i32.eqz {condition}) (then unreachable))"


@pytest.mark.parametrize("target", ["$base", "$middle", "$leaf", "$row", "$last_row"])
def test_a_cast_passes_exactly_the_values_of_its_type(target):
    for value, types in VALUES.items():
        result = run(f"(drop (ref.cast (ref {target}) (global.get 0)))", f"(global (mut anyref) {value})")
        assert result.ok == (target in types), value
        assert result.ok or "cast" in result.error.message


@pytest.mark.parametrize("kind", ELEMENTS)
def test_an_array_has_its_own_elements_and_no_others(kind):
    make, read = ELEMENTS[kind]
    three = " ".join(make.format(f"(i32.const {n})") for n in (11, 22, 33))
    beside = f"(type $a (array (mut {kind}))) (global $a (mut (ref null $a)) (ref.null $a))"
    begin = f"(global.set $a (array.new_fixed $a 3 {three})) (drop (array.new_fixed $a 3 {three}))"

    def get(index):
        return read.format(f"$a (global.get $a) (i32.const {index})")

    def put(index):
        return f"(array.set $a (global.get $a) (i32.const {index}) {make.format('(i32.const 44)')})"

    checks = [expect(f"(i32.eq {get(index)} (i32.const {n}))") for index, n in enumerate((11, 44, 33))]
    assert run(" ".join([begin, put(1), *checks]), beside).ok
    # All but the first wrap round to the array itself, for some size of element.
    for index, access in itertools.product([3, 1 << 28, 1 << 29, 1 << 30, 1 << 31, -1], ["get", "set"]):
        result = run(begin + (f"(drop {get(index)})" if access == "get" else put(index)), beside)
        assert "out of bounds" in result.error.message
    assert "null" in run(f"(drop {get(0)})", beside).error.message


def churn(kept, made=2 * MIB):
    """Makes objects of 32 bytes, keeps the first `kept`, and checks them at the end."""
    return f"""(local $list (ref null $link)) (local $new (ref null $link)) (local $i i32)
        (loop $each
          (local.set $new (struct.new $link (local.get $i) (local.get $list)))
          (if (i32.lt_u (local.get $i) (i32.const {kept})) (then (local.set $list (local.get $new))))
          (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const {made}))))
        (local.set $i (i32.const {kept}))
        (loop $back
          (local.set $i (i32.sub (local.get $i) (i32.const 1)))
          {expect("(i32.eq (struct.get $link 0 (local.get $list)) (local.get $i))")}
          (local.set $list (struct.get $link 1 (local.get $list)))
          (br_if $back (local.get $i)))"""


@pytest.mark.skipif(
    (ROOT / "build/wasmtime.stock").exists(), reason="stock Wasmtime grows a heap only when it must"
)
@pytest.mark.parametrize(
    ("kept", "limit", "heap"), [(1000, 512, 8), (60_000, 512, 32), (200_000, 512, 128), (100_000, 16, 16)]
)
def test_the_heap_grows_with_what_survives(kept, limit, heap):
    result = run(churn(kept), limits=isolet.Limits(memory=limit * MIB))
    assert (result.error, result.stats.memory) == (None, heap * MIB)


def test_growth_that_only_saves_time_leaves_three_quarters_for_a_memory():
    grow = expect("(i32.eq (memory.grow (i32.const 6143)) (i32.const 1))")
    assert run(churn(MIB, made=8 * MIB) + grow, "(memory 1)").error is None


@pytest.mark.parametrize("mib", [7, 30, 100])
def test_a_large_array_does_not_keep_the_heap_from_its_limit(mib):
    dropped = f"(drop (array.new_default $row (i32.const {mib * MIB})))"
    kept = (f"(table.set (i32.const {i}) (array.new_default $row (i32.const {10 * MIB})))" for i in range(20))
    result = run(dropped + "".join(kept), "(table 20 anyref)")
    assert (result.error, result.stats.memory) == (None, 512 * MIB)


@pytest.mark.parametrize(
    ("size", "error"),
    [
        (600 * MIB, "memory limit"),
        (1024 * MIB - 100, "memory limit"),
        (1024 * MIB, "array is too large"),
        (2048 * MIB - 1, "array is too large"),
    ],
)
@pytest.mark.parametrize(
    "place", ["(global anyref {})", "(func $first (drop {})) (start $first)"], ids=["global", "start"]
)
def test_an_allocation_that_fails_before_the_program_starts_is_no_link_error(place, size, error):
    beside = place.format(f"(array.new_default $row (i32.const {size}))")
    assert run("", beside).error.kind == "memory"
    program = assemble(f'(module {TYPES} {beside} (func (export "_start")))')
    if error == "memory limit":
        assert error in yuyan.refusal(program)[1]
    else:
        assert error in yuyan.run(program)["error"]


@pytest.mark.parametrize("ending", ["unreachable", "(throw $oops)"])
def test_a_growth_that_was_refused_is_not_blamed_for_a_later_crash(ending):
    result = run(churn(100_000) + ending, "(tag $oops)", limits=isolet.Limits(memory=16 * MIB))
    assert (result.error.kind, result.stats.memory) == ("crash", 16 * MIB)
