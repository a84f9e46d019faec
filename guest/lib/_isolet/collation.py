"""Alphabetical order for Latin letters, as glibc has it in each of the locales that the guest knows.

Texts are compared by their letters, then by accents, then by case, and only then by punctuation.
"""

import functools
import locale
import string
import unicodedata

_PUNCTUATION = "\t\n\v\f\r !\"#%&'()*+,-./:;<=>?@[\\]^_`{|}~\xa0¡¦§¨©«¬®¯°±´¶·¸»¿×÷‐‑‒–—―‘’‚‛“”„‟†‡•…\u202f"
_LETTERS = "¤¢$£¥€" + string.digits + string.ascii_lowercase
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
_STROKED = {"ø": "o\u0338", "ł": "l\u0335"}
_LIGATURES = {"ß": "ss", "æ": "ae", "œ": "oe"}
_FIRST = ord("A")  # of the weights, which lie above the mark between two levels


def _weights(*ranks: int) -> str:
    return "".join(chr(_FIRST + rank) for rank in ranks)


@functools.cache
def _levels(character: str) -> tuple[str, str, str, str]:
    if character in _PUNCTUATION:
        return "", "", "", _weights(_PUNCTUATION.index(character))
    small = character.lower()
    case = 2 * (small != character)
    last = _weights(len(_PUNCTUATION))
    if small in _LIGATURES and character != "ẞ":
        letters = _weights(*map(_LETTERS.index, _LIGATURES[small]))
        return letters, _weights(0, len(_ACCENTS) + 1, 0), _weights(case + 1, 1, case + 1), last
    letter, *accents = list(_STROKED.get(small) or unicodedata.normalize("NFD", small))
    if letter not in _LETTERS or len(accents) > 1 or not set(accents) <= set(_ACCENTS):
        raise locale.Error(
            f"this sandbox's locales order only Latin letters and punctuation, not {character!r}"
        )
    ranks = [_ACCENTS.index(accent) + 1 for accent in accents]
    return _weights(_LETTERS.index(letter)), _weights(0, *ranks), _weights(case, *[0] * len(ranks)), last


def key(text: str) -> str:
    levels = zip(*map(_levels, text), strict=True)
    return "\1".join(map("".join, levels))
