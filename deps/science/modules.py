"""Lets extension modules, each built as one relocatable object, share a static link.

Usage: modules.py OUT SITE...

Writes an object for each module into OUT, and table.c, which registers them as built-in modules. As in a
shared library, a module keeps its symbols to itself. The format is that of Linking.md in WebAssembly's tool conventions.
"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

CUSTOM_SECTION, SYMBOL_TABLE = 0, 8
DATA, SECTION = 1, 3
WEAK, LOCAL, HIDDEN, UNDEFINED, EXPORTED, NAMED = 0x1, 0x2, 0x4, 0x10, 0x20, 0x40
HEADER_SIZE = 8


def read_number(stream: io.BytesIO) -> int:
    (byte,) = stream.read(1)
    return byte if byte < 0x80 else byte - 0x80 + (read_number(stream) << 7)


def read_field(stream: io.BytesIO) -> bytes:
    return stream.read(read_number(stream))


def number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value % 0x80 + 0x80]) + number(value >> 7)


def field(content: bytes) -> bytes:
    return number(len(content)) + content


def sections(stream: io.BytesIO) -> Iterator[tuple[bytes, io.BytesIO]]:
    while kind := stream.read(1):
        yield kind, io.BytesIO(read_field(stream))


def hide_symbol(table: io.BytesIO, entry: bytes) -> bytes:
    kind, flags = read_number(table), read_number(table)
    defined = not flags & UNDEFINED
    rest = b"" if kind == DATA else number(read_number(table))
    if kind == DATA or (kind != SECTION and (defined or flags & NAMED)):
        name = read_field(table)
        if defined and name.startswith(b"PyInit_"):
            name = entry
        elif defined and not flags & WEAK:
            flags |= LOCAL
            flags &= ~HIDDEN
        rest += field(name)
    if kind == DATA and defined:
        rest += b"".join(number(read_number(table)) for _ in ("segment", "offset", "size"))
    return number(kind) + number(flags & ~EXPORTED) + rest


def hide_symbols(module: bytes, entry: bytes) -> Iterator[bytes]:
    """Yields the module in pieces, with `entry` as the name of its PyInit function."""
    yield module[:HEADER_SIZE]
    for kind, section in sections(io.BytesIO(module[HEADER_SIZE:])):
        content = section.getvalue()
        if kind[0] == CUSTOM_SECTION and read_field(section) == b"linking":
            content = field(b"linking") + number(read_number(section))
            for part_kind, part in sections(section):
                body = part.getvalue()
                if part_kind[0] == SYMBOL_TABLE:
                    count = read_number(part)
                    body = number(count) + b"".join(hide_symbol(part, entry) for _ in range(count))
                content += part_kind + field(body)
        yield kind + field(content)


def write(folder: Path, modules: dict[str, Path]) -> None:
    entries = {name: "init_" + name.replace(".", "_") for name in modules}
    for name, path in modules.items():
        (folder / f"{name}.o").write_bytes(b"".join(hide_symbols(path.read_bytes(), entries[name].encode())))
    lines = [
        "#include <Python.h>",
        *(f"PyObject *{entry}(void);" for entry in entries.values()),
        "static struct _inittab table[] = {",
        *(f'{{"{name}", {entry}}},' for name, entry in entries.items()),
        "{0}};",
        "__attribute__((constructor)) static void add(void) { PyImport_ExtendInittab(table); }\n",
    ]
    (folder / "table.c").write_text("\n".join(lines))


def main(out: Path, *sites: Path) -> None:
    modules = {
        ".".join(path.relative_to(site).with_suffix("").parts): path
        for site in sites
        for path in sorted(site.rglob("*.so"))
    }
    write(out, modules)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
