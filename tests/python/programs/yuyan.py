"""Writes programs for the Yuyan ABI in WAT, and calls the isolated-run interface with them."""

import base64
import hashlib
import io
import json
import re
import struct
from pathlib import Path

import pytest
import wasmtime

import isolet

HERE = Path(__file__).parent
PRELUDE = """
(type $bytes (array (mut i8)))
(type $tuple (array (mut (ref null eq))))
(type $big (struct (field i64)))
(type $float (struct (field f64)))
(type $variant (struct (field i32) (field (ref $tuple))))
(import "yuyan:gc-host/v1" "call" (func $call (param eqref eqref) (result eqref)))
(import "yuyan:browser/v1" "check" (func $check))
(import "yuyan:browser/v1" "fail" (func $fail (param eqref)))
"""


class Wat(str):
    """An expression in WAT, where a plain str would be a Yuyan string."""


class Big(int):
    """An integer in a box, whatever its size."""


def assemble(text):
    return bytes(wasmtime.wat2wasm(text))


def value(item):
    """A Python value as an expression. `module` turns the byte strings into data segments."""
    match item:
        case Wat():
            return item
        case None:
            return Wat("(ref.null eq)")
        case str():
            return value(item.encode())
        case bytes():
            return Wat(f"<<{item.hex()}>>")
        case float():
            return Wat(f"(struct.new $float (f64.const {item.hex()}))")
        case int() if isinstance(item, Big) or not -(2**30) <= item < 2**30:
            return Wat(f"(struct.new $big (i64.const {item:d}))")
        case int():
            return Wat(f"(ref.i31 (i32.const {item:d}))")
    return Wat(f"(array.new_fixed $tuple {len(item)} {' '.join(map(value, item))})")


def filled(size):
    """A string of that many x."""
    return Wat(f"(array.new $bytes (i32.const 120) (i32.const {size}))")


def call(name, *arguments):
    return Wat(f"(call $call {value('豫言_' + name)} {value(arguments)})")


def do(name, *arguments):
    return f"(drop {call(name, *arguments)})"


def repeat(times, *statements):
    """A loop, in which the local $i counts from 0. `times` is a number or an expression."""
    limit = times if isinstance(times, str) else f"(i32.const {times})"
    return f"""(local.set $i (i32.const 0)) (loop $again {" ".join(statements)}
        (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) {limit})))"""


def forever(*statements):
    count = "(local.set $i (i32.add (local.get $i) (i32.const 1)))"
    return f"(loop $again {' '.join(statements)} {count} (br $again))"


COUNTER = Wat("(ref.i31 (local.get $i))")
KEPT = Wat("(local.get $kept)")


def keep(item):
    return f"(local.set $kept {value(item)})"


def numbered(prefix, suffix=""):
    """A string with the local $i in it."""
    return call("字节串_拼接", call("字节串_拼接", prefix, call("整数转字符串", COUNTER)), suffix)


def module(*statements, beside=""):
    """A program whose _start is these statements; `beside` is further fields of the module."""
    segments = {}

    def place(match):
        number = segments.setdefault(match[1], len(segments))
        return f"(array.new_data $bytes $d{number} (i32.const 0) (i32.const {len(match[1]) // 2}))"

    start = f'(func (export "_start") (local $i i32) (local $kept eqref) {" ".join(statements)})'
    code = re.sub(r"<<(\w*)>>", place, beside + start)
    data = "".join(f'(data $d{n} "' + re.sub("(..)", r"\\\1", text) + '")' for text, n in segments.items())
    return assemble(f"(module {PRELUDE} {code} {data})")


def request(program, given=None, **changes):
    """The five arguments, by name."""
    return {
        "runner": "LOADER",
        "scope": "tests",
        "digest": hashlib.sha256(program).hexdigest(),
        "program": base64.b64encode(program).decode(),
        "input": json.dumps(given or {}, ensure_ascii=False),
    } | changes


def text_of(program, given=None, *, engine=isolet, text=None, **changes):
    """The reply as it is. `text` replaces the program's Base64."""
    return engine.run_isolated(
        **request(program, given, **changes) | ({} if text is None else {"program": text})
    )


def run(program, given=None, **changes):
    return json.loads(text_of(program, given, **changes))


def refusal(program, given=None, **changes):
    """The code and the message of a call that must raise."""
    with pytest.raises(isolet.IsolatedRunError) as raised:
        text_of(program, given, **changes)
    return raised.value.code, str(raised.value)


def error_of(*statements, beside="", **changes):
    """The error of a program that must fail."""
    result = run(module(*statements, beside=beside), **changes)
    assert (result["ok"], result["exitCode"]) == (False, 1), result
    return result["error"]


def _read_value(stream):
    letter, bits = stream.read(1), bytes.fromhex(stream.read(16))
    (number,) = struct.unpack(">q", bits)
    if letter in "ib":
        assert (letter == "i") == (-(2**30) <= number < 2**30), "an integer is an i31 exactly when it fits"
        return number
    if letter == "s":
        return bytes.fromhex(stream.read(2 * number))
    if letter == "t":
        return tuple(_read_value(stream) for _ in range(number))
    return {"u": None, "f": struct.unpack(">d", bits)[0]}[letter]


def values(*expressions, given=None, **changes):
    """What these expressions give, one after another in one run. Strings come back as bytes."""
    printer = f"(func $print (param eqref) {do('打印字符串', Wat('(local.get 0)'))})"
    statements = (f"(call $show {value(each)})" for each in expressions)
    result = run(module(*statements, beside=printer + (HERE / "show.wat").read_text()), given, **changes)
    assert result["ok"], result
    stream = io.StringIO(result["stdout"])
    return [_read_value(stream) for _ in expressions]
