"""The directives of GNU's `strftime` that the guest's libc lacks."""

import re
import time

_DIRECTIVE = re.compile(r"%(?P<flags>[-_0^#]*)(?P<width>\d{0,3})[EO]?(?P<letter>.?)", re.DOTALL)
_KNOWN = frozenset("aAbBcCdDeFgGhHIjmMnprRsStTuUVwWxXyYzZ%")
_BLANK_PADDED = {"k": "H", "l": "I"}


def strftime(layout: str, when: time.struct_time | None = None) -> str:
    moment = time.localtime() if when is None else when

    def expand(directive: re.Match[str]) -> str:
        flags, width, letter = directive.groups()
        if letter == "P":
            text = time.strftime("%p", moment).lower()
        elif letter in _BLANK_PADDED:
            text = time.strftime(f"%{_BLANK_PADDED[letter]}", moment)
        elif letter in _KNOWN:
            text = time.strftime(f"%{letter}", moment)
        else:
            return directive[0]
        if "^" in flags or "#" in flags:
            text = text.lower() if "#" in flags and letter in "pZ" else text.upper()
        if not text.strip().isdigit():
            return text.rjust(int(width or 0))
        padding = flags.strip("^#")[-1:] or ("_" if letter in "ekl" else "0")
        size = 0 if padding == "-" else max(len(text), int(width or 0))
        return str(int(text)).rjust(size, "0" if padding == "0" else " ")

    return _DIRECTIVE.sub(expand, layout)
