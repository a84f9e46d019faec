"""What a host can grant besides tools: its folders, and URLs."""

import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, TypeAlias

from . import _native
from ._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Mount:
    """A folder of the host, which the program reads as it needs it. Its writes stay in memory until `apply`."""

    path: Path
    read_only: bool = False

    def __post_init__(self) -> None:
        if not os.fspath(self.path):
            raise ArgumentError("the path of a mount is empty")
        vars(self)["path"] = os.path.realpath(self.path)


Mounts: TypeAlias = Mapping[Any, Mount | Path]
Rows: TypeAlias = tuple[tuple[Any, Path, bool], ...]


def mount_rows(mounts: Mounts) -> Rows:
    """Mounts as the native module takes them."""
    if not isinstance(mounts, Mapping):
        raise TypeError(f"mounts must map names to isolet.Mount objects, not be a {type(mounts)}")
    granted = {name: each if isinstance(each, Mount) else Mount(each) for name, each in mounts.items()}
    return _unmoved(tuple((name, each.path, each.read_only) for name, each in granted.items()))


def _unmoved(rows: Rows) -> Rows:
    for _, path, _ in rows:
        if os.path.realpath(path) != path:
            raise ArgumentError(f"cannot use the mount {path!r}: a link has taken the place of its folder")
    return rows


def refuse_rebinding(session: _native.Session, rows: Rows, mounts: Any) -> None:
    before = {name: path for name, path, _ in rows}
    for name, path, _ in mount_rows(mounts):
        if before.get(name, path) != path and session.changes():
            raise ArgumentError(
                f"the mount {name!r} cannot change its folder while changes wait to be applied"
            )


def apply(changes: bytes, rows: Rows, origin: "tuple[weakref.ref[Any], int] | None", force: bool) -> None:
    """What a session's later turns have applied is a conflict for an earlier one, so that goes without it."""
    owner, number = (origin[0](), origin[1]) if origin else (None, 0)
    is_in_order = owner is not None and number >= owner._applied
    _native.apply_changes(changes, _unmoved(rows), owner._handle if owner and is_in_order else None, force)
    if owner and is_in_order:
        owner._applied = number


@dataclass(frozen=True)
class Network:
    """The URLs that a program may ask for, with `urllib.request`, `requests` or `httpx`.

    allow    prefixes, such as "https://api.example.com/v1/"
    methods  those that it may use
    headers  {prefix: {name: value}}, which the host adds to requests and the program never sees
    early    GET and HEAD only read, so they may start before the program reaches them
    timeout  seconds for one request
    ca_file  the certificates to trust, in place of the system's
    """

    allow: Sequence[str]
    _: KW_ONLY
    methods: Sequence[str] = ("GET", "HEAD")
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    early: bool = False
    timeout: float = 30
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        headers = self.headers or {}
        if not isinstance(headers, Mapping) or not all(
            isinstance(each, Mapping) for each in headers.values()
        ):
            raise TypeError("headers must be {prefix: {name: value}}")
        if not self.methods:
            raise ArgumentError("methods must name at least one method")
        rows = [part for prefix, each in headers.items() for item in each.items() for part in (prefix, *item)]
        if not all(isinstance(part, str) for part in rows):
            raise TypeError("the prefixes, names and values in headers must be str")
        vars(self)["_policy"] = _native.new_network(
            self.allow, self.methods, rows, self.early, self.timeout, self.ca_file
        )

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
