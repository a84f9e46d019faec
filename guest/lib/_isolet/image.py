"""Makes the image: loads and adapts the library, and rehearses common work so that its code is specialised."""

import _isolet_core as core
import atexit
import gc
import importlib
import json
import linecache
import pathlib
import re
import sys

from . import (  # noqa: F401
    bundled,
    dates,
    displays,
    environment,
    errors,
    first_release,
    hashing,
    locales,
    loop,
    network,
    ordering,
    posix,
    refusals,
    rehearsal,
    scout,
    source,
    stdin,
    system,
    testing,
    threads,
    tools,
    turn,
    zones,
)

# A module costs a run nothing until it is used: the image's pages are shared.
_PRELOADED = """
    abc argparse array ast asyncio base64 binascii bisect bz2 calendar cmath codecs collections collections.abc
    concurrent.futures concurrent.futures.thread configparser contextlib copy csv dataclasses datetime decimal difflib
    email.message email.utils enum fnmatch fractions functools glob graphlib gzip hashlib heapq hmac html html.parser
    inspect io ipaddress itertools json logging lzma math mimetypes numbers operator os os.path pathlib pickle platform
    pprint queue random re secrets shlex shutil sqlite3 statistics string struct tarfile tempfile textwrap threading
    time timeit tomllib traceback types typing unicodedata unittest urllib.parse uuid warnings weakref
    xml.etree.ElementTree zipfile zlib zoneinfo _strptime
    email.mime.multipart email.mime.text email.parser email.policy unittest.mock xml.dom.minidom
    encodings.ascii encodings.cp437 encodings.cp1252 encodings.latin_1 encodings.utf_8_sig encodings.utf_16
    encodings.unicode_escape
"""
_ROUNDS = 20
SETUPS = "/usr/local/lib/isolet"

_pristine = {**core.namespace, "inputs": {}}


def prepare() -> list[bytes]:
    """Returns the requests to rehearse."""
    sys.modules.update({name: importlib.import_module(name) for name in _PRELOADED.split()})
    # The packages that the last one imports must find the library adapted.
    parts = (
        displays,
        errors,
        hashing,
        locales,
        loop,
        network,
        ordering,
        posix,
        source,
        system,
        testing,
        threads,
    )
    for part in (*parts, tools, zones, refusals, bundled):
        part.install()
    header = json.dumps({"message": 1 << 20, "tools": [["lookup", 0, "", ""], ["fetch", 1, "", ""]]})
    return [f'{header}\0{{"n":3}}\0{program}\0'.encode() for program in rehearsal.PROGRAMS] * _ROUNDS


def check(reply: bytes) -> None:
    status, _ = json.loads(reply)
    if status and status["message"] != "rehearsed":
        raise RuntimeError(f"a rehearsal failed:\n{status['traceback']}")


def _set_up() -> None:
    """Runs the scripts that `isolet image` added, the base's first. Their globals stay."""
    for script in sorted(pathlib.Path(SETUPS).glob("*.py")):
        exec(compile(script.read_bytes(), script, "exec"), core.namespace)


def finish() -> None:
    """Removes every trace of the rehearsal that a program could see, and runs any set-up."""
    tools.forget()
    core.namespace.clear()
    core.namespace.update(_pristine)
    sys.argv[:] = [_pristine["__file__"]]
    re.purge()
    sys.modules["urllib.parse"].clear_cache()
    _set_up()
    sys.path.insert(0, "/workspace")
    loop.reset()
    linecache.clearcache()
    atexit._clear()
    gc.collect()
