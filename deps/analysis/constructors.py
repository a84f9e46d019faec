"""Has each extension module run its static constructors when it is imported, as a shared library does.

Usage: constructors.py FOLDER

The linker would run them before Python starts, and some of matplotlib's call Python. This changes what
deps/science/modules.py left in FOLDER: each constructor leaves its object's list and gets a public name, and the
table of modules calls it before the module's own entry.
"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

from modules import (
    CUSTOM_SECTION,
    DATA,
    HEADER_SIZE,
    LOCAL,
    NAMED,
    SECTION,
    SYMBOL_TABLE,
    UNDEFINED,
    field,
    number,
    read_field,
    read_number,
    sections,
)

CONSTRUCTORS = 6
# One for each source file. Those of inline variables are shared between modules, and stay with the linker.
OF_A_FILE = b"_GLOBAL__sub_I_"


def publish_constructors(table: io.BytesIO, entry: str, names: dict[int, str]) -> Iterator[bytes]:
    """Yields the table of symbols in pieces, and puts each constructor's new name into `names`."""
    yield number(count := read_number(table))
    for symbol in range(count):
        start = table.tell()
        kind, flags = read_number(table), read_number(table)
        defined = not flags & UNDEFINED
        index = 0 if kind == DATA else read_number(table)
        name = read_field(table) if kind == DATA or (kind != SECTION and (defined or flags & NAMED)) else b""
        if kind == DATA and defined:
            for _ in ("segment", "offset", "size"):
                read_number(table)
        if name.startswith(OF_A_FILE):
            names[symbol] = f"{entry}_constructor_{symbol}"
            yield number(kind) + number(flags & ~LOCAL) + number(index) + field(names[symbol].encode())
        else:
            yield table.getbuffer()[start : table.tell()].tobytes()


def without(listed: io.BytesIO, names: dict[int, str]) -> bytes:
    pairs = [(read_number(listed), read_number(listed)) for _ in range(read_number(listed))]
    kept = [number(priority) + number(symbol) for priority, symbol in pairs if symbol not in names]
    return number(len(kept)) + b"".join(kept)


def take_constructors(path: Path, entry: str) -> list[str]:
    """Rewrites the object, and returns their new names."""
    module = path.read_bytes()
    pieces, names = [module[:HEADER_SIZE]], dict[int, str]()
    for kind, section in sections(io.BytesIO(module[HEADER_SIZE:])):
        content = section.getvalue()
        if kind[0] == CUSTOM_SECTION and read_field(section) == b"linking":
            content = field(b"linking") + number(read_number(section))
            for part_kind, part in sections(section):
                body = part.getvalue()
                if part_kind[0] == SYMBOL_TABLE:
                    body = b"".join(publish_constructors(part, entry, names))
                elif part_kind[0] == CONSTRUCTORS:
                    body = without(part, names)
                content += part_kind + field(body)
        pieces.append(kind + field(content))
    path.write_bytes(b"".join(pieces))
    return list(names.values())


def main(folder: Path) -> None:
    table = (folder / "table.c").read_text()
    for path in sorted(folder.glob("*.o")):
        entry = "init_" + path.stem.replace(".", "_")
        calls = " ".join(f"void {name}(void); {name}();" for name in take_constructors(path, entry))
        start = f"static PyObject *start_{entry}(void) {{ static int runs; if (!runs++) {{ {calls} }} return {entry}(); }}"
        table = table.replace(f" {entry}}},", f" start_{entry}}},").replace(
            f"*{entry}(void);", f"*{entry}(void);\n{start}"
        )
    (folder / "table.c").write_text(table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
