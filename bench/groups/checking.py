"""Checking a program against its tools' types."""

import dataclasses
import enum
from collections.abc import Iterator
from typing import Any

import isolet

from ..rows import AtMost, Row
from ..timing import time_each, unique

PROGRAM = """
totals = {}
for order in tool_3("open")["items"]:
    totals[order["status"]] = totals.get(order["status"], 0) + order["total"]
for status, total in sorted(totals.items()):
    tool_39(status, limit=round(total))
"""


class Status(enum.Enum):
    OPEN = "open"
    LOST = "lost"


def typed_tool(number: int) -> isolet.Tool:
    """Each has two classes of its own."""
    order = dataclasses.make_dataclass(f"Order{number}", [("id", int), ("status", Status), ("total", float)])
    page = dataclasses.make_dataclass(f"Page{number}", [("items", list[order]), ("cursor", str | None)])  # type: ignore[valid-type]

    def tool(status: Status, limit: int = 10) -> Any:
        return page([order(1, Status.OPEN, 2.5)], None)

    tool.__annotations__["return"] = page
    return isolet.Tool(tool, name=f"tool_{number}")


def checked(source: str, is_right: bool) -> Iterator[float]:
    tools = [typed_tool(number) for number in range(40)]
    while True:
        yield time_each(lambda: isolet.run(unique(source), tools=tools, check=True).ok, is_right)


ROWS = [
    Row("A checked run with 40 tools", {"Isolet": lambda: checked(PROGRAM, True)}, AtMost(0.1)),
    Row("The same, refused", {"Isolet": lambda: checked(PROGRAM + "tool_7(5)", False)}, AtMost(0.1)),
]
