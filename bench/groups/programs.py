"""Compiled programs."""

import base64
import ctypes
import ctypes.util
import hashlib
import json
import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..rows import AtMost, Faster, Row, UnavailableError
from ..timing import Action, time_each, time_once, time_ratio

PROGRAMS = Path(__file__).parents[1] / "programs"
NODE = "nodejs=26.10.0"
NODE_HOME = Path(__file__).parents[2] / "build/node"
LARGEST = 3 << 20
INPUT = json.dumps({"files": {"/请求/路径.txt": "/x"}})
ECHOED = '{"ok":true,"stdout":"/x\\n","stderr":"","exitCode":0,"files":{"/响应/正文.txt":"/x"}}'
SILENT = '{"ok":true,"stdout":"","stderr":"","exitCode":0,"files":{}}'


def assemble(name: str, more: str = "") -> bytes:
    import wasmtime

    text = (PROGRAMS / name).read_text(encoding="utf-8").rstrip().removesuffix(")")
    return bytes(wasmtime.wat2wasm(f"{text} {more})"))


def cached(module: bytes, expected: str) -> Action:
    """The whole call, for a module that has been compiled."""
    import isolet

    engine, digest, text = (
        isolet.Engine(),
        hashlib.sha256(module).hexdigest(),
        base64.b64encode(module).decode(),
    )

    def run() -> str:
        return engine.run_isolated("LOADER", "bench", digest, text, INPUT)

    time_once(run, expected)
    return run


def runs(name: str, expected: str) -> Iterator[float]:
    run = cached(assemble(name), expected)
    while True:
        yield time_each(run, expected)


def largest_module() -> bytes:
    """The small program with 2,000 more functions, each with a string of its own."""
    strings = random.Random(0)
    functions = (
        f"""(data $d{i} "{strings.randbytes(765).hex()}")
        (func (result eqref) (array.new_data $bytes $d{i} (i32.const 0) (i32.const 1530)))"""
        for i in range(2000)
    )
    module = assemble("echo.wat", "".join(functions))
    assert 0.98 * LARGEST < len(module) <= LARGEST, len(module)
    return module


def beside_its_decoding() -> Iterator[float]:
    """The baseline is OpenSSL's, into memory that is ready: Python's own Base64 is several times slower."""
    module = largest_module()
    text, digest = base64.b64encode(module), hashlib.sha256(module).digest()
    decode, room = (
        ctypes.CDLL(ctypes.util.find_library("crypto")).EVP_DecodeBlock,
        ctypes.create_string_buffer(len(text)),
    )

    def decode_and_hash() -> str | None:
        decode(room, text, len(text))
        return ECHOED if hashlib.sha256(memoryview(room)[: len(module)]).digest() == digest else None

    run = cached(module, ECHOED)
    while True:
        yield time_ratio(run, decode_and_hash, ECHOED)


def on_node(name: str) -> Iterator[float]:
    node = NODE_HOME / "bin/node"
    if not node.exists():
        if not shutil.which("micromamba"):
            raise UnavailableError(f"it needs micromamba, or {NODE} at {node}")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", NODE_HOME, "-c", "conda-forge", NODE], check=True
        )
    while True:
        yield float(subprocess.check_output([node, PROGRAMS / "node.mjs"], input=assemble(name)))


def beside_node(title: str, name: str) -> Row:
    measures = {"Isolet": lambda: runs(name, SILENT), "Node": lambda: on_node(name)}
    return Row(title, measures, Faster(1 / 1.2, than="Node"), pinned=False)


ROWS = [
    Row(
        "A cached small program: the whole of `run_isolated`",
        {"Isolet": lambda: runs("echo.wat", ECHOED)},
        AtMost(100e-6),
    ),
    Row(
        "A cached 3 MiB program, over its Base64 and SHA-256",
        {"Isolet": beside_its_decoding},
        AtMost(1.5),
        "times",
    ),
    beside_node("WasmGC: 15 million structs in short-lived lists", "lists.wat"),
    beside_node("WasmGC: 14.7 million arrays in binary trees", "trees.wat"),
]
