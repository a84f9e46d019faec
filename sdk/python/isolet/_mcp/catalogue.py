"""How a model learns of the servers' tools: from run_python's description if they fit in it, or else by search."""

from __future__ import annotations

import math
import re
from collections import defaultdict

from .. import _prompt
from .._stubs import stubs
from .._tools import Tool

# Some clients cut a description here. They count as JavaScript does, in units of UTF-16.
_LONGEST_DESCRIPTION = 2048
_NAME_WEIGHT = 3

_STATE = (
    'Every call starts afresh unless it gives `session`: pass "new" to start a session, and then the handle '
    "that comes back, to keep variables and files between calls. Files that the program writes are offered as "
    "resources. PNG and JPEG files, and images that it displays, are shown to you."
)


def _fits(text: str) -> bool:
    return len(text.encode("utf-16-le", "replace")) <= 2 * _LONGEST_DESCRIPTION


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}


class Catalogue:
    """`about` describes the sandbox. `connecting` and `unreachable` name the servers whose tools are missing."""

    def __init__(self, tools: list[Tool], about: str, connecting: list[str], unreachable: list[str]) -> None:
        self.tools = tools
        self._weights: dict[str, dict[int, int]] = defaultdict(dict)
        for number, tool in enumerate(tools):
            for text, weight in (f"{tool.description} {tool.signature}", 1), (tool.name, _NAME_WEIGHT):
                for word in _words(text):
                    self._weights[word][number] = weight
        states = {"are still starting": connecting, "could not be reached": unreachable}
        self.missing = "".join(
            f"\n\nThese servers {state}: {', '.join(names)[:300]}."
            for state, names in states.items()
            if names
        )
        self.description = _prompt.describe(tools, about, _STATE) + self.missing
        self.needs_search = bool(connecting or (tools and not _fits(self.description)))
        if self.needs_search or not _fits(self.description):
            self.description = self._in_brief(about)

    def _in_brief(self, about: str) -> str:
        advice = self.needs_search * (
            "\n\nThe program can call functions that are already defined, and raise ToolError when they fail. "
            "Get their stubs from search_tools first."
        )
        text = _prompt.describe((), about, _STATE) + advice + self.missing
        if not _fits(text + " " * 100):
            about = f"{_prompt.SANDBOX} pkgutil.iter_modules() lists the packages that it has."
            text = _prompt.describe((), about, _STATE) + advice + self.missing
        if not self.tools:
            return text
        text += f"\n\nThere are {len(self.tools)} functions:"
        for tool in self.tools:
            if not _fits(f"{text} {tool.name}, and more."):
                return f"{text} and more."
            text += f" {tool.name},"
        return text[:-1] + "."

    def search(self, query: str, limit: int) -> str:
        """The stubs of the best matches. A rare word counts for more, and a whole name for most."""
        scores: dict[int, float] = defaultdict(float)
        for word in sorted(_words(query) & self._weights.keys()):
            rarity = math.log(1 + len(self.tools) / len(self._weights[word]))
            for number, weight in self._weights[word].items():
                scores[number] += weight * rarity
        named = set(re.findall(r"\w+", query))
        best = sorted(
            scores, key=lambda number: (self.tools[number].name not in named, -scores[number], number)
        )
        found = [self.tools[number] for number in best[:limit]]
        if not found:
            names = ", ".join(tool.name for tool in self.tools) or "none"
            return f"No function matches. These are all that there are: {names}.{self.missing}"
        shown = len(found)
        while len(text := stubs(found[:shown])) > _prompt.LONGEST_PART - 2000 and shown > 1:
            shown -= 1
        if left := ", ".join(tool.name for tool in found[shown:]):
            text += f"\n# These match too: {left}\n"
        return text
