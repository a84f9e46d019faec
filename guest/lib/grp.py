"""The sandbox's one group."""

from typing import NamedTuple


class struct_group(NamedTuple):
    gr_name: str
    gr_passwd: str
    gr_gid: int
    gr_mem: list[str]


def getgrall() -> list[struct_group]:
    return [struct_group("root", "x", 0, [])]


def getgrgid(id: int) -> struct_group:
    if id != 0:
        raise KeyError(f"getgrgid(): gid not found: {id}")
    return getgrall()[0]


def getgrnam(name: str) -> struct_group:
    if name != "root":
        raise KeyError(f"getgrnam(): name not found: {name!r}")
    return getgrall()[0]
