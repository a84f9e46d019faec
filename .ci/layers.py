"""Checks that includes and imports follow the layers of docs/architecture.md, and form no cycle,
and that only src/os uses what Linux alone has."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include only those before it.
LIBRARY = (
    "src/base src/os wire src/wasm src/engine src/memory src/fs src/wasi src/run src/worker src/net src/session"
    " src/program src/api"
)
# Outside the library, each may include only these. All else of the library reaches them through isolet.h.
SHARED = "src/base src/os wire"
CLIENTS = {
    "codec": "",
    "guest": "codec deps/science/include",
    "app/common": SHARED,
    "app/cli": f"{SHARED} app/common",
    "app/server": f"{SHARED} app/common",
    "app": f"{SHARED} app/common app/cli app/server",
    "sdk/python": f"{SHARED} codec",
}
ALLOWED = {
    **{folder: LIBRARY.split()[:place] for place, folder in enumerate(LIBRARY.split())},
    **{folder: others.split() for folder, others in CLIENTS.items()},
}
# Any layer may include this, which includes nothing of ours.
LEAF = Path("src/os/pages.h")
LINUX_ONLY = re.compile(
    r"<linux/.+>|<sys/(auxv|epoll|eventfd|inotify|prctl|random|sendfile|signalfd|syscall|timerfd)\.h>"
    r'|"/proc/|"/sys/|\b(MADV_\w+|MAP_NORESERVE)\b'
    r"|\b(close_range|getrandom|gettid|madvise|memfd_create|mremap|pidfd_\w+|prctl|sched_get\w+|syscall)\("
)
SEARCHED = ("src", "app", "codec", ".")

Graph = dict[str, set[str]]


def layer_of(path: Path) -> str:
    return next((str(folder) for folder in path.parents if str(folder) in ALLOWED), str(path.parent))


def sources(root: Path) -> Iterator[Path]:
    """The C files of the product. The profile's tools are not in it."""
    for top in ("src", "wire", "app", "sdk", "codec", "guest"):
        files = sorted(path.relative_to(root) for path in (root / top).rglob("*.[ch]"))
        yield from (file for file in files if "profile" not in file.parts)


def includes(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each file of the product with each header that it includes."""
    for file in sources(root):
        for name in re.findall(r'^#include "(.+)"', (root / file).read_text(), re.MULTILINE):
            places = (Path(folder, name) for folder in (file.parent, *SEARCHED))
            if header := next((place for place in places if (root / place).exists()), None):
                yield file, (root / header).resolve().relative_to(root.resolve())


def imports(package: Path) -> Graph:
    """Counts every import of one module by another, also inside a function or for types alone."""
    graph: Graph = {}
    for file in package.rglob("*.py"):
        found = graph.setdefault(str(file), set())
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and (
                node.level or str(node.module).split(".")[0] == package.name
            ):
                start = file.parents[node.level - 1] if node.level else package.parent
                module = start.joinpath(*(node.module or "").split("."))
                for alias in node.names:
                    places = (
                        module / f"{alias.name}.py",
                        module / f"{alias.name}.pyi",
                        module.with_suffix(".py"),
                    )
                    is_package = (module / alias.name).is_dir()
                    default = (module / alias.name if is_package else module) / "__init__.py"
                    found.add(str(next((place for place in places if place.exists()), default)))
    return graph


def cycles(graph: Graph) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"these depend on one another in a cycle: {' -> '.join(reversed(error.args[1]))}"


def faults(root: Path) -> Iterator[str]:
    modules: Graph = {}
    for file, header in includes(root):
        inner, outer = layer_of(header), layer_of(file)
        if file == LEAF or (header != LEAF and inner != outer and inner not in ALLOWED.get(outer, [])):
            yield f"{file} includes {header}, but {outer} may not use {inner}"
        if file.with_suffix("") != header.with_suffix(""):  # a source and its header are one module
            modules.setdefault(str(file.with_suffix("")), set()).add(str(header.with_suffix("")))
    for file in sources(root):
        if layer_of(file) != "src/os" and (found := LINUX_ONLY.search((root / file).read_text())):
            yield f"{file} uses {found[0]}, which only Linux has: that belongs in src/os"
    yield from cycles(modules)
    yield from cycles(imports(root / "sdk/python/isolet"))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
