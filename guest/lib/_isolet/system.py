"""What everyday code expects of its machine, and WASI lacks."""

import csv
import errno
import functools
import gettext
import importlib.machinery
import ipaddress
import locale
import os
import select
import socket
import sys
import tarfile
import time
from typing import Any

from . import replace

# Linux has these too. No call of the sandbox fails with one, so any numbers that WASI leaves free will do.
_ERRORS = """
    EADV EBADE EBADFD EBADR EBADRQC EBADSLT EBFONT ECHRNG ECOMM EDOTDOT EHOSTDOWN EISNAM EKEYEXPIRED EKEYREJECTED
    EKEYREVOKED EL2HLT EL2NSYNC EL3HLT EL3RST ELIBACC ELIBBAD ELIBEXEC ELIBMAX ELIBSCN ELNRNG EMEDIUMTYPE ENAVAIL
    ENOANO ENOCSI ENODATA ENOKEY ENOMEDIUM ENONET ENOPKG ENOSR ENOSTR ENOTBLK ENOTNAM ENOTUNIQ EPFNOSUPPORT EREMCHG
    EREMOTE EREMOTEIO ERESTART ERFKILL ESOCKTNOSUPPORT ESRMNT ESTRPIPE ETIME ETOOMANYREFS EUCLEAN EUNATCH EUSERS
    EXFULL
"""


class _LiveFinder(importlib.machinery.FileFinder):
    """Lists its folder afresh each time: the clock is too coarse to show that a module has just been written."""

    def find_spec(self, fullname: str, target: Any = None) -> Any:
        self.invalidate_caches()
        return super().find_spec(fullname, target)


def _live_finder(path: str) -> _LiveFinder:
    if path.startswith(sys.prefix + "/") or not os.path.isdir(path):
        raise ImportError("not a folder that can change", path=path)
    machinery = importlib.machinery
    return _LiveFinder(
        path,
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _inet_pton(family: int, text: str, /, *, _original: Any = socket.inet_pton) -> Any:
    if family != socket.AF_INET6:
        return _original(family, text)
    try:
        return ipaddress.IPv6Address(text.replace("%", "/")).packed  # it would take a zone
    except ValueError:
        raise OSError("illegal IP address string passed to inet_pton") from None


def _inet_ntop(family: int, packed: bytes, /, *, _original: Any = socket.inet_ntop) -> Any:
    return (
        str(ipaddress.IPv6Address(bytes(packed))) if family == socket.AF_INET6 else _original(family, packed)
    )


def _field_size_limit(*args: Any, _original: Any = csv.field_size_limit, **kwargs: Any) -> Any:
    """Programs give it `sys.maxsize`, which may be the wide one."""
    return _original(*(min(each, sys.maxsize) if isinstance(each, int) else each for each in args), **kwargs)


def install() -> None:
    replace(csv, "field_size_limit", _field_size_limit)
    sys.path_hooks.insert(-1, _live_finder)
    errors = dict(enumerate(_ERRORS.split(), 200))
    vars(errno)["errorcode"].update(errors)
    vars(errno).update({name: number for number, name in errors.items()}, EDEADLOCK=errno.EDEADLK)
    vars(socket).update(
        gethostname=lambda: "localhost", inet_ntoa=functools.partial(_inet_ntop, socket.AF_INET)
    )
    replace(socket, "inet_pton", _inet_pton)
    replace(socket, "inet_ntop", _inet_ntop)
    vars(select)["PIPE_BUF"] = 4096
    vars(time).update(thread_time=time.process_time, thread_time_ns=time.process_time_ns)
    vars(time).update(
        CLOCK_BOOTTIME=time.CLOCK_MONOTONIC,
        CLOCK_MONOTONIC_RAW=time.CLOCK_MONOTONIC,
        CLOCK_TAI=time.CLOCK_REALTIME,
    )
    for name in ("gettext", "dgettext", "textdomain", "bindtextdomain"):
        setattr(locale, name, getattr(gettext, name))
    vars(tarfile).update(pwd=None, grp=None)  # so that an archive names no owner
