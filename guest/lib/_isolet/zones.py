"""`time.tzset`, and the zone that TZ names, read as glibc reads it. guest/zones.c looks times up in it."""

import _isolet_core as core
import os
import re
import struct
import time
from zoneinfo import _common

_FOLDER = b"/usr/share/zoneinfo"
_PERIOD, _CHANGE = struct.Struct("<qii31sx"), struct.Struct("<4i")  # as in zones.c
_ALWAYS, _NEVER = -(2**63), 2**63 - 1
_HOUR, _DAY = 3600, 86400
_YEAR = 365 * _DAY + 6 * _HOUR
_ANY_WEEKDAY = -1
_NO_CHANGE = _CHANGE.pack(0, 1, _ANY_WEEKDAY, 0)
_US_CHANGES = ",M3.2.0,M11.1.0"

_NAME = r"([A-Za-z]{3,}|<[A-Za-z0-9+-]{3,}>)"
_CLOCK = r"([+-]?\d{1,4}(?::\d{1,4}){0,2})"
# Each of the two names and offsets is looked for only if all before it were found.
_POSIX = re.compile(rf"(?:{_NAME}(?:{_CLOCK}(?:{_NAME}{_CLOCK}?)?)?)?(.*)", re.ASCII | re.DOTALL)
_DATE = re.compile(rf"(?:M(1[0-2]|0?[1-9])\.([1-5])\.([0-6])|(J?)(\d{{1,3}}))(?:/{_CLOCK})?", re.ASCII)


def _seconds(clock: str, most_hours: int) -> int:
    parts = zip(clock.lstrip("+-").split(":"), (most_hours, 59, 59), (_HOUR, 60, 1), strict=False)
    seconds = sum(min(int(part), most) * unit for part, most, unit in parts)
    return -seconds if clock.startswith("-") else seconds


def _change(text: str) -> bytes:
    """Packs a date of the form Mmonth.week.weekday, Jday or day, with its time."""
    date = _DATE.fullmatch(text)
    if not date:
        return _NO_CHANGE
    month, week, weekday, skips_leap_day, day, clock = date.groups()
    seconds = _seconds(clock or "2", 9999)
    if week == "5":  # the last: within the seven days before the next month
        return _CHANGE.pack(int(month), -6, int(weekday), seconds)
    if week:
        return _CHANGE.pack(int(month) - 1, 7 * int(week) - 6, int(weekday), seconds)
    if skips_leap_day and int(day) > 59:
        return _CHANGE.pack(2, int(day) - 59, _ANY_WEEKDAY, seconds)
    return _CHANGE.pack(0, int(day) + (not skips_leap_day), _ANY_WEEKDAY, seconds)


def _yearly(text: str, start: int) -> bytes:
    """Packs a zone in POSIX's form. Text that has no such form is UTC, named by the letters that it starts with."""
    name, clock, dst_name, dst_clock, rest = next(_POSIX.finditer(text)).groups("")
    offset = -_seconds(clock or "0", 24)
    dst_offset = -_seconds(dst_clock, 24) if dst_clock else offset + _HOUR if dst_name else 0
    first, _, second = (_US_CHANGES if rest in ("", ",") else rest).removeprefix(",").partition(",")
    has_dst = bool(dst_name or (clock and rest))
    return (
        _change(first)
        + _change(second)
        + _PERIOD.pack(start, offset, False, name.strip("<>").encode())
        + _PERIOD.pack(start, dst_offset, has_dst, dst_name.strip("<>").encode())
    )


def _from_file(path: bytes) -> bytes:
    with open(path, "rb") as file:
        indexes, starts, offsets, are_dst, names, later = _common.load_data(file)
    earliest = are_dst.index(0) if 0 in are_dst else 0
    history = (
        _PERIOD.pack(start, offsets[index], bool(are_dst[index]), names[index].encode())
        for start, index in zip((_ALWAYS, *starts), (earliest, *indexes), strict=True)
    )
    return _yearly((later or b"").decode(), starts[-1] if starts and later else _NEVER) + b"".join(history)


def read(setting: bytes) -> bytes:
    """Packs the zone for a value of TZ."""
    name = setting.removeprefix(b":") or b"UTC"
    try:
        return _from_file(os.path.join(_FOLDER, name))
    except (OSError, ValueError, struct.error):
        return _yearly(os.fsdecode(name), _ALWAYS)


def names() -> tuple[int, int, tuple[str, str]]:
    """The seconds west of UTC of this year's standard time and DST, and their names."""
    new_year = int(time.time()) // _YEAR * _YEAR
    standard, dst = time.localtime(new_year), time.localtime(new_year + _YEAR // 2)
    if standard.tm_gmtoff > dst.tm_gmtoff:  # the southern hemisphere
        standard, dst = dst, standard
    return -standard.tm_gmtoff, -dst.tm_gmtoff, (standard.tm_zone[:9], dst.tm_zone[:9])


def tzset() -> None:
    """Make the local time that of the environment variable TZ."""
    core.follow_zone()
    timezone, altzone, tzname = names()
    vars(time).update(timezone=timezone, altzone=altzone, daylight=int(timezone != altzone), tzname=tzname)


def install() -> None:
    tzset.__module__ = "time"
    vars(time)["tzset"] = tzset
