"""What GNU's `strftime` does and the guest's libc does not: more directives, a locale's words and the local zone."""

import _isolet_core as core
import locale
import re
import time

from . import zones

_DIRECTIVE = re.compile(r"%(?P<flags>[-_0^#]*)(?P<width>\d{0,3})[EO]?(?P<letter>.?)", re.DOTALL)
_PLAIN = frozenset("CdDeFgGHIjmMnRStTuUVwWyYz%")
_BLANK_PADDED = {"k": "H", "l": "I"}
_LAYOUTS = {"c": locale.D_T_FMT, "x": locale.D_FMT, "X": locale.T_FMT, "r": locale.T_FMT_AMPM}
_DAYS = {"a": locale.ABDAY_1, "A": locale.DAY_1}
_MONTHS = {"b": locale.ABMON_1, "h": locale.ABMON_1, "B": locale.MON_1}


def _zone_name(moment: time.struct_time) -> str:
    name: str | None = getattr(moment, "tm_zone", None)
    if name or moment[8] < 0:
        return name or ""
    core.follow_zone()
    return zones.names()[2][moment[8] > 0]


def _text(letter: str, moment: time.struct_time) -> str | None:
    """What a directive without flags stands for, if it is one."""
    if letter in _PLAIN or letter in _BLANK_PADDED:
        return core.plain_strftime(f"%{_BLANK_PADDED.get(letter, letter)}", moment)
    if letter in _LAYOUTS:
        return strftime(locale.nl_langinfo(_LAYOUTS[letter]) or "%I:%M:%S %p", moment)
    if letter in _DAYS:
        return locale.nl_langinfo(_DAYS[letter] + (moment[6] + 1) % 7)
    if letter in _MONTHS:
        return locale.nl_langinfo(_MONTHS[letter] + max(moment[1], 1) - 1)
    if letter in ("p", "P"):
        text = locale.nl_langinfo(locale.PM_STR if moment[3] >= 12 else locale.AM_STR)
        return text.lower() if letter == "P" else text
    if letter == "s":
        return str(int(time.mktime(moment)))
    return _zone_name(moment) if letter == "Z" else None


def strftime(layout: str, when: time.struct_time | None = None) -> str:
    moment = time.localtime() if when is None else when
    core.plain_strftime("", moment)  # checks it

    def expand(directive: re.Match[str]) -> str:
        flags, width, letter = directive.groups()
        text = _text(letter, moment)
        if text is None:
            return directive[0]
        if ("^" in flags or "#" in flags) and letter != "P":
            text = text.lower() if "#" in flags and letter in "pZ" else text.upper()
        if not text.strip().isdigit():
            return text.rjust(int(width or 0))
        padding = flags.strip("^#")[-1:] or ("_" if letter in "ekl" else "0")
        size = 0 if padding == "-" else max(len(text), int(width or 0))
        return str(int(text)).rjust(size, "0" if padding == "0" else " ")

    return _DIRECTIVE.sub(expand, layout)
