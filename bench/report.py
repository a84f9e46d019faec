"""Results as lines for the terminal, and as the tables and the chart of docs/performance.md."""

import html
import math
import os
import platform
import re
from pathlib import Path
from typing import TypeAlias

from . import groups
from .rows import Figures, Row, show

Results: TypeAlias = list[tuple[Row, dict[str, float]]]

DOCS = Path(__file__).parents[1] / "docs"
CHARTED = "fresh"
COLOURS = ("#0b6e4f", "#e0a030", "#5b8fd0", "#a070b8", "#909090")


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    kernel = platform.release().split("-")[0]
    cores = len(os.sched_getaffinity(0))
    hardware = f"{model[0]}, {cores} cores, load average {os.getloadavg()[0]:.1f}"
    return f"{hardware}; Linux {kernel}; Python {platform.python_version()} as the host."


def verdict(row: Row, figures: Figures) -> str:
    if row.target is None:
        return ""
    try:
        outcome = "met" if row.target.is_met(figures) else "**missed**"
    except KeyError:
        outcome = "not measured"
    return f"{row.target.describe(row.unit)}: {outcome}"


def line(row: Row, figures: Figures) -> str:
    cells = ", ".join(f"{column} {show(figure, row.unit)}" for column, figure in figures.items())
    return f"  {row.title}\n      {cells}   {verdict(row, figures)}".rstrip()


def table(results: Results) -> str:
    columns = list(dict.fromkeys(column for _, figures in results for column in figures))
    lines = [["", *columns, "Target"], ["---", *["--:"] * len(columns), "---"]]
    for row, figures in results:
        cells = [show(figures[column], row.unit) if column in figures else "" for column in columns]
        lines.append([row.title, *cells, verdict(row, figures)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart(results: Results) -> str:
    """Bars of time, on a logarithmic scale from a microsecond."""
    columns = list(dict.fromkeys(column for _, figures in results for column in figures))
    shapes, y = [], 16
    for row, figures in results:
        y += 24
        shapes.append(
            f'<text x="10" y="{y}" font-weight="bold">{html.escape(row.title.replace("`", ""))}</text>'
        )
        for column, seconds in figures.items():
            y += 15
            width = round(max(2, 80 * math.log10(seconds * 1e6)))
            colour = COLOURS[columns.index(column) % len(COLOURS)]
            shapes += [
                f'<text x="134" y="{y}" text-anchor="end">{html.escape(column)}</text>',
                f'<rect x="140" y="{y - 10}" width="{width}" height="12" fill="{colour}"/>',
                f'<text x="{146 + width}" y="{y}">{show(seconds, "seconds")}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {y + 14}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="10" y="18">Time on a logarithmic scale; shorter is better</text>',
            *shapes,
            "</svg>\n",
        ]
    )


def write(group: str, results: Results) -> None:
    """Replaces the text between the group's markers. A group that has none is added at the end."""
    page = DOCS / "performance.md"
    text = page.read_text()
    opening, closing = f"<!-- {group} -->", f"<!-- /{group} -->"
    if opening not in text:
        text += f"\n## {groups.title(group)}\n\n{opening}{closing}\n"
    before, after = text[: text.index(opening)], text[text.index(closing) :]
    page.write_text(f"{before}{opening}\n\n{table(results)}\n\n{machine()}\n\n{after}")
    if group == CHARTED:
        (DOCS / "performance.svg").write_text(chart(results))
