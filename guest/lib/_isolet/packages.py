"""The first step of `isolet image`: unpacks and compiles packages, in an ordinary run.

It is given packages/ and perhaps given/setup, and leaves the image's new files under their paths from the root.
"""

import compileall
import email
import pathlib
import py_compile
import re
import shutil
import site
import zipfile

from .image import SETUPS

_NATIVE = re.compile(r".*\.(so(\.\d+)*|pyd|dll|dylib)")
_IN_DATA = re.compile(r"[^/]+\.data/(?:(?:purelib|platlib)/(.+)|.*)")
_INSTALLED = site.getsitepackages()[0]
_SITE = pathlib.Path("." + _INSTALLED)
# Well-known packages that want ctypes for a trifle, or a browser: the file, the line, and what does as well.
_ADAPTED = [
    (
        "sympy/external/gmpy.py",
        b"from ctypes import c_long, sizeof",
        b"from struct import calcsize as sizeof; c_long = 'l'",
    ),
    (
        "plotly/io/_renderers.py",
        b"    bundle = renderers._build_mime_bundle(fig_dict, renderers_string=renderer, **kwargs)",
        b"    return display(__import__('plotly.graph_objects').graph_objects.Figure(fig_dict))",
    ),
]


def _refuse_native(package: str, names: list[str]) -> None:
    if native := next(filter(_NATIVE.fullmatch, names), None):
        raise SystemExit(
            f"{package} has native code ({native}), which an image cannot hold. "
            "If the package also works without it, give a folder of its Python files"
        )


def _check_tags(name: str, wheel: zipfile.ZipFile) -> None:
    described = [path for path in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/WHEEL", path)]
    if not described:
        raise SystemExit(f"{name} is not a wheel: it has no .dist-info/WHEEL")
    tags = email.message_from_bytes(wheel.read(described[0])).get_all("Tag", [])
    if tags and not any(tag.strip().endswith("-none-any") for tag in tags):
        raise SystemExit(f"{name} has native code for {tags[0].strip()}, which an image cannot hold")


def _unpack(path: pathlib.Path) -> None:
    with zipfile.ZipFile(path) as wheel:
        _refuse_native(path.name, wheel.namelist())
        _check_tags(path.name, wheel)
        for member in wheel.infolist():
            if in_data := _IN_DATA.fullmatch(member.filename):
                member.filename = in_data[1] or ""
            if member.filename:
                wheel.extract(member, _SITE)


def _add_setup(script: pathlib.Path) -> None:
    folder = pathlib.Path("." + SETUPS)
    folder.mkdir()
    script.rename(folder / f"{len(list(pathlib.Path(SETUPS).glob('*.py'))) + 1:03}.py")


def install() -> None:
    _SITE.parent.mkdir(parents=True)
    pathlib.Path("packages").mkdir(exist_ok=True)
    pathlib.Path("packages").rename(_SITE)
    if (script := pathlib.Path("given/setup")).exists():
        _add_setup(script)
    for top in sorted(_SITE.iterdir()):
        _refuse_native(top.name, [str(path.relative_to(_SITE)) for path in (top, *top.rglob("*"))])
    for path in sorted(_SITE.glob("*.whl")):
        try:
            _unpack(path)
        except zipfile.BadZipFile as error:
            raise SystemExit(f"{path.name} is not a wheel: {error}") from None
        path.unlink()
    for name, line, replacement in _ADAPTED:
        if (path := _SITE / name).exists():
            path.write_bytes(path.read_bytes().replace(line, replacement))
    for stale in list(_SITE.rglob("__pycache__")):
        shutil.rmtree(stale)
    # As with pip, a file that does not compile is left to fail if it is ever imported.
    compileall.compile_dir(
        _SITE,
        ddir=_INSTALLED,
        quiet=2,
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
    )
