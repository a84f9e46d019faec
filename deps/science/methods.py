"""Fails if a method in the linked guest has another signature than its flags say.

Usage: methods.py GUEST.wasm

No cast need show this, so the compiler cannot warn of it. A PyMethodDef is found in the data by its shape: the address
of a name, a place in the function table, and valid flags, in a list that ends with zeros.
"""

import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from modules import HEADER_SIZE, read_field, read_number, sections

TYPES, IMPORTS, FUNCTIONS, ELEMENTS, DATA = 1, 2, 3, 9, 11
ENTRY_WORDS = 4
I32 = b"\x7f"
# By METH_VARARGS, KEYWORDS, NOARGS, O, FASTCALL and METHOD; and METH_CLASS, STATIC and COEXIST, which add none.
PARAMETERS = {0x1: 2, 0x3: 3, 0x4: 2, 0x8: 2, 0x80: 3, 0x82: 4, 0x282: 5}
BINDINGS = 0x70
# A PyMemberDef has a name too, and then a type that is below this.
FIRST_PLACE = 32
NAME = re.compile(rb"[A-Za-z_]\w*\0")


def segment_start(section: io.BytesIO) -> int:
    """Reads `0, i32.const START, end`, which is all that the linker writes."""
    section.read(2)
    start = read_number(section)
    section.read(1)
    return start


def read_table(parts: dict[int, io.BytesIO]) -> dict[int, tuple[bytes, bytes]]:
    """The parameters and results of the function at each place."""
    types, imports, functions, elements = (parts[kind] for kind in (TYPES, IMPORTS, FUNCTIONS, ELEMENTS))
    signatures = [
        (types.read(1), read_field(types), read_field(types))[1:] for _ in range(read_number(types))
    ]
    kinds = []
    for _ in range(read_number(imports)):
        read_field(imports), read_field(imports), imports.read(1)
        kinds.append(read_number(imports))
    kinds += [read_number(functions) for _ in range(read_number(functions))]
    read_number(elements)
    start = segment_start(elements)
    return {start + i: signatures[kinds[read_number(elements)]] for i in range(read_number(elements))}


def read_memory(data: io.BytesIO) -> bytearray:
    memory = bytearray()
    for _ in range(read_number(data)):
        memory += bytes(segment_start(data) - len(memory)) + read_field(data)
    return memory + bytes(-len(memory) % 4)


def methods(module: bytes) -> Iterator[tuple[str, bool]]:
    """Yields each method's name, and whether its signature is right."""
    parts = {kind[0]: part for kind, part in sections(io.BytesIO(module[HEADER_SIZE:]))}
    table, memory = read_table(parts), read_memory(parts[DATA])
    words = memoryview(memory).cast("I")

    def method_at(at: int) -> tuple[str, bool] | None:
        address, place, flags = words[at : at + 3]
        count = PARAMETERS.get(flags & ~BINDINGS) if place >= FIRST_PLACE and place in table else None
        name = NAME.match(memory, address) if count else None
        return (name[0][:-1].decode(), table[place] == (I32 * count, I32)) if count and name else None

    for end in range(ENTRY_WORDS, len(words)):
        if words[end - ENTRY_WORDS] and not any(words[end : end + ENTRY_WORDS]):
            at, listed = end, []
            while method := method_at(at := at - ENTRY_WORDS):
                listed.append(method)
            if len(listed) > 1:  # other structs can look like one
                yield from listed


def main(path: str) -> str | None:
    found = list(methods(Path(path).read_bytes()))
    if not found:
        return "no methods were found"
    return "\n".join(f"a call of {name} would trap" for name, is_right in found if not is_right) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
