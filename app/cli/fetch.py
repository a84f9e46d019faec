"""`isolet image --pip`: has pip resolve and fetch wheels, and writes them to stdout as one pure wheel.

The command holds this file and gives it to the machine's Python. Its arguments are the version of the guest's
Python, the base's packages as JSON, and the requirements. Only wheels are fetched, so no package's code runs here.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

# These have no pure wheel, but work without their native code.
OPTIONALLY_NATIVE = {"markupsafe", "pyyaml", "simplejson", "wrapt"}
# A package with only native wheels has to resolve, so that the error can name it.
NATIVE_PLATFORMS = ["manylinux2014_x86_64", "manylinux_2_28_x86_64"]
IN_BASE = "+isolet"
# Even with --python-version, pip would judge a dependency's condition by the Python that runs it.
PIP = """
import platform, runpy
platform.python_version = lambda: {0!r}
platform.python_version_tuple = lambda: tuple({0!r}.split("."))
runpy.run_module("pip", run_name="__main__")
"""
PURE = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def download(folder: Path, python: str, platforms: list[str], *arguments: str, quiet: bool = False) -> bool:
    command = [sys.executable, "-c", PIP.format(python), "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", f"--python-version={python}", f"--dest={folder}"]
    command += [f"--platform={platform}" for platform in platforms]
    errors = subprocess.DEVNULL if quiet else None
    return subprocess.call([*command, *arguments], cwd=folder.parent, stdout=sys.stderr, stderr=errors) == 0


def stand_in_for(base: dict[str, list[str]], folder: Path) -> list[str]:
    """Writes an empty wheel for each package of the base, and returns the options that make pip choose those."""
    folder.mkdir()
    pins = []
    for name, (full_version, *extras) in base.items():
        version = full_version.partition("+")[0]
        stem = f"{normalized(name)}-{version}{IN_BASE}"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}{IN_BASE}", *extras]
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/WHEEL", PURE)
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata))
        pins.append(f"{name}=={version}\n")
    (folder / "pins.txt").write_text("".join(pins))
    return [f"--find-links={folder}", f"--constraint={folder / 'pins.txt'}"]


def pure_wheel(wheel: Path, python: str) -> Path:
    name, version = wheel.name.split("-")[:2]
    if wheel.name.endswith("-none-any.whl") or normalized(name) in OPTIONALLY_NATIVE:
        return wheel
    folder = wheel.parent.with_name(f"pure-{name}")
    if not download(folder, python, ["any"], "--no-deps", f"{name}=={version}", quiet=True):
        sys.exit(
            f"isolet: {name} {version} has native code, which an image cannot add, and the base does not have it"
        )
    return next(folder.iterdir())


def copy_contents(path: Path, out: zipfile.ZipFile, written: set[str]) -> None:
    is_native = not path.name.endswith("-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if name not in written and not (is_native and name.endswith(".so")):
                out.writestr(name, PURE if name.endswith(".dist-info/WHEEL") else wheel.read(name))
                written.add(name)


def main(python: str, base: str, *requirements: str) -> None:
    for requirement in requirements:
        if not re.fullmatch(r"[A-Za-z0-9][^/@\\]*", requirement):
            sys.exit(
                f"isolet: --pip takes a name and perhaps a version, not {requirement!r}; for a file, use --package"
            )
    with tempfile.TemporaryDirectory() as temporary:
        fetched = Path(temporary, "fetched")
        options = stand_in_for(json.loads(base), Path(temporary, "base"))
        if not download(fetched, python, NATIVE_PLATFORMS, *options, *requirements):
            sys.exit(1)
        wheels = [pure_wheel(path, python) for path in sorted(fetched.iterdir()) if IN_BASE not in path.name]
        names = ", ".join(" ".join(path.name.split("-")[:2]) for path in wheels)
        print(f"isolet: adding {names}" if wheels else "isolet: the base has all of those", file=sys.stderr)
        written: set[str] = set()
        if wheels:
            with zipfile.ZipFile(sys.stdout.buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
                for path in wheels:
                    copy_contents(path, out, written)


if __name__ == "__main__":
    main(*sys.argv[1:])
