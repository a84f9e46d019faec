"""Finds tools by the words of their names and descriptions."""

from __future__ import annotations

import collections
import math
import re

from ._tools import Tool

_NAME_WEIGHT = 3


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}


class Index:
    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._weights: dict[str, dict[int, int]] = collections.defaultdict(dict)
        for number, tool in enumerate(tools):
            for text, weight in (f"{tool.description} {tool.signature}", 1), (tool.name, _NAME_WEIGHT):
                for word in _words(text):
                    self._weights[word][number] = weight

    def search(self, query: str, limit: int) -> list[Tool]:
        """The best matches first. A rare word counts for more, and a whole name for most."""
        scores: dict[int, float] = collections.defaultdict(float)
        for word in sorted(_words(query) & self._weights.keys()):
            rarity = math.log(1 + len(self._tools) / len(self._weights[word]))
            for number, weight in self._weights[word].items():
                scores[number] += weight * rarity
        named = set(re.findall(r"\w+", query))
        best = sorted(
            scores, key=lambda number: (self._tools[number].name not in named, -scores[number], number)
        )
        return [self._tools[number] for number in best[:limit]]
