"""The programs that several groups run, their right answers, and the tools that they call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

_STATUSES = ("refunded", "paid", "paid", "paid")

# About 1 MiB as JSON. It is built once, so that every tool answers at once.
_ORDERS = [
    {
        "id": i,
        "customer": f"customer-{5 * i % 7}",
        "sku": "legacy" if i % 11 == 0 else f"SKU-{37 * i % 1000}",
        "status": _STATUSES[i % 4],
        "day": f"2026-{1 + i % 12:02}-{1 + i % 28:02}",
        "cents": 100 + 7919 * i % 9000,
    }
    for i in range(10_400)
]
_REGIONS = {region: _ORDERS[20 * i : 20 * i + 20] for i, region in enumerate(["north", "south", "west"])}


def echo(value: int) -> int:
    """Gives the value back."""
    return value


def list_orders(region: str) -> list[dict[str, Any]]:
    """The orders from one region."""
    return _REGIONS[region]


def export_orders() -> list[dict[str, Any]]:
    """All orders."""
    return _ORDERS


TOOLS: dict[str, Callable[..., Any]] = {tool.__name__: tool for tool in (echo, list_orders, export_orders)}


class Program(NamedTuple):
    """The last line of `source` is an expression, whose value is `expected`."""

    source: str
    expected: object
    inputs: dict[str, Any] = {}  # noqa: RUF012


def _read(name: str) -> str:
    return (Path(__file__).parent / "programs" / name).read_text()


def squares(n: int) -> Program:
    return Program("sum(i * i for i in range(n))", (n - 1) * n * (2 * n - 1) // 6, {"n": n})


def calls(n: int) -> Program:
    return Program(
        "total = 0\nfor i in range(n):\n    total += echo(value=i)\ntotal", n * (n - 1) // 2, {"n": n}
    )


TRIVIAL = Program("1 + 1", 2)
AGENT = Program(
    _read("agent.py"),
    {
        "orders": 60,
        "customers": 7,
        "top": '[["customer-1", 42257], ["customer-3", 29587], ["customer-4", 26269]]',
    },
)
LARGE_REPLY = Program("orders = export_orders()\nlen(orders)", len(_ORDERS))
NBODY = Program(_read("nbody.py"), 14976314, {"steps": 15_000})
