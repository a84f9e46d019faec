"""The locales that a program may choose, with glibc's values. libc would accept any name, and format as C does."""

import _isolet_core as core
import _locale
import locale
import os
import re
from typing import Any, NamedTuple

from . import collation, replace

_CATEGORIES = {getattr(locale, name): name for name in vars(_locale) if name.startswith("LC_")}
del _CATEGORIES[locale.LC_ALL]
plain_setlocale = _locale.setlocale
_SPELLING = re.compile(r"(\w+)(?:\.(?i:utf-?8))?")


class _Locale(NamedTuple):
    """What differs from C."""

    conventions: dict[str, Any]  # of `localeconv`
    items: dict[int, str]  # of `nl_langinfo`


def _numbers(point: str, separator: str, grouping: list[int], code: str, symbol: str) -> dict[str, Any]:
    leads = int(symbol != "€")
    numeric = {"decimal_point": point, "thousands_sep": separator, "grouping": grouping}
    return {
        **numeric,
        **{f"mon_{key}": value for key, value in numeric.items()},
        "int_curr_symbol": f"{code} ",
        "currency_symbol": symbol,
        "negative_sign": "-",
        **dict.fromkeys(("int_frac_digits", "frac_digits"), 2),
        **dict.fromkeys(("p_sign_posn", "n_sign_posn"), 1),
        **dict.fromkeys(("p_cs_precedes", "n_cs_precedes"), leads),
        **dict.fromkeys(("p_sep_by_space", "n_sep_by_space"), 1 - leads),
    }


def _define(conventions: dict[str, Any], **texts: str) -> _Locale:
    """A name that ends in 1 is given the words for all of its series."""
    items = {
        locale.RADIXCHAR: conventions["decimal_point"],
        locale.THOUSEP: conventions["thousands_sep"],
        locale.CRNCYSTR: "+-"[conventions["p_cs_precedes"]] + conventions["currency_symbol"],
        locale.NOEXPR: "^[-0nN]",
    }
    for name, text in texts.items():
        items.update(enumerate(text.split() if name.endswith("_1") else [text], getattr(locale, name)))
    return _Locale(conventions, items)


_LOCALES = {
    "C": _Locale({}, {locale.CRNCYSTR: "-"}),
    "en_US": _define(
        _numbers(".", ",", [3, 3, 0], "USD", "$"),
        D_T_FMT="%a %d %b %Y %r %Z",
        D_FMT="%m/%d/%Y",
        T_FMT="%r",
        YESEXPR="^[+1yY]",
    ),
    "en_GB": _define(
        _numbers(".", ",", [3, 3, 0], "GBP", "£"),
        D_T_FMT="%a %d %b %Y %T %Z",
        D_FMT="%d/%m/%y",
        T_FMT="%T",
        T_FMT_AMPM="%l:%M:%S %P %Z",
        AM_STR="am",
        PM_STR="pm",
        YESEXPR="^[+1yY]",
    ),
    "de_DE": _define(
        _numbers(",", ".", [3, 3, 0], "EUR", "€"),
        D_T_FMT="%a %d %b %Y %T %Z",
        D_FMT="%d.%m.%Y",
        T_FMT="%T",
        T_FMT_AMPM="",
        AM_STR="",
        PM_STR="",
        YESEXPR="^[+1jJyY]",
        DAY_1="Sonntag Montag Dienstag Mittwoch Donnerstag Freitag Samstag",
        ABDAY_1="So Mo Di Mi Do Fr Sa",
        MON_1="Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        ABMON_1="Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez",
    ),
    "fr_FR": _define(
        _numbers(",", "\N{NARROW NO-BREAK SPACE}", [3, 0], "EUR", "€"),
        D_T_FMT="%a %d %b %Y %T",
        D_FMT="%d/%m/%Y",
        T_FMT="%T",
        T_FMT_AMPM="",
        AM_STR="",
        PM_STR="",
        YESEXPR="^[+1oOyY]",
        DAY_1="dimanche lundi mardi mercredi jeudi vendredi samedi",
        ABDAY_1="dim. lun. mar. mer. jeu. ven. sam.",
        MON_1="janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        ABMON_1="janv. févr. mars avril mai juin juil. août sept. oct. nov. déc.",
    ),
}

# The name that each category was given, in the order of libc's text for a mixed setting.
_chosen = dict.fromkeys(sorted(_CATEGORIES), "C")


def _current(category: int) -> _Locale:
    return _LOCALES[_chosen[category].partition(".")[0]]


def _resolve(category: int, name: str) -> str:
    """The name that a locale goes by once it is set."""
    if not name:
        settings = map(os.environ.get, ("LC_ALL", _CATEGORIES[category], "LANG"))
        name = next(filter(None, settings), "C.UTF-8" if category == locale.LC_CTYPE else "C")
    if name in ("C", "POSIX"):
        return "C"
    spelling = _SPELLING.fullmatch(name)
    if not spelling or spelling[1] not in _LOCALES:
        known = ", ".join(f"{each}.UTF-8" for each in _LOCALES)
        raise locale.Error(f"unsupported locale setting {name!r}: this sandbox has only C, POSIX, {known}")
    return name if "." in name else f"{name}.UTF-8"


def _setlocale(category: int, name: str | None = None, /) -> str:
    plain_setlocale(category)  # checks it
    categories = list(_chosen) if category == locale.LC_ALL else [category]
    if name is not None:
        if not isinstance(name, str):
            raise TypeError(f"setlocale() argument 2 must be str or None, not {type(name).__name__}")
        names = name.split(";") if name.count(";") == len(categories) - 1 else [name] * len(categories)
        _chosen.update(dict(zip(categories, map(_resolve, categories, names), strict=True)))
        for each in categories:
            # libc takes any name that it does not know, such as C.utf8, to differ from C in its encoding alone.
            plain_setlocale(each, _chosen[each])
        numbers = _localeconv()
        core.set_separators(
            numbers["decimal_point"], numbers["thousands_sep"], bytes(numbers["grouping"][:-1])
        )
    names = [_chosen[each] for each in categories]
    return ";".join(names) if len(set(names)) > 1 else names[0]


def _localeconv(*, _plain: Any = _locale.localeconv()) -> dict[str, Any]:  # noqa: B008
    conventions = {}
    for key, plain in _plain.items():
        is_numeric = key in ("decimal_point", "thousands_sep", "grouping")
        value = _current(locale.LC_NUMERIC if is_numeric else locale.LC_MONETARY).conventions.get(key, plain)
        conventions[key] = value.copy() if isinstance(value, list) else value
    return conventions


def _nl_langinfo(key: int, /, *, _original: Any = _locale.nl_langinfo) -> str:
    plain: str = _original(key)
    category = key >> 16  # as libc numbers its items
    return _current(category).items.get(key, plain)


def _is_alphabetical() -> bool:
    return _current(locale.LC_COLLATE) is not _LOCALES["C"]


def _strxfrm(string: str, /, *, _original: Any = _locale.strxfrm) -> str:
    plain: str = _original(string)
    return collation.key(string) if _is_alphabetical() else plain


def _strcoll(os1: str, os2: str, /, *, _original: Any = _locale.strcoll) -> int:
    plain: int = _original(os1, os2)
    return _original(collation.key(os1), collation.key(os2)) if _is_alphabetical() else plain


def install() -> None:
    for function in (_setlocale, _localeconv, _nl_langinfo, _strxfrm, _strcoll):
        replace(_locale, function.__name__[1:], function)
    vars(locale).update(
        _setlocale=_setlocale,
        _localeconv=_localeconv,
        nl_langinfo=_nl_langinfo,
        strxfrm=_strxfrm,
        strcoll=_strcoll,
    )
