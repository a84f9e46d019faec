"""What a row of the benchmark is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

# A generator function, which gets a process of its own. It sets up, then yields one figure for each round.
Measure: TypeAlias = Callable[[], Iterator[float]]
Unit: TypeAlias = Literal["seconds", "bytes", "times", "rate"]
Figures: TypeAlias = Mapping[str, float]


class UnavailableError(Exception):
    """This machine lacks something that a measure needs."""


def show(figure: float, unit: Unit) -> str:
    scales: dict[Unit, list[tuple[float, str]]] = {
        "seconds": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
        "bytes": [(1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")],
        "times": [(1, "×")],
        "rate": [(1, "a second")],
    }
    scale, name = next((step for step in scales[unit] if figure >= 0.9995 * step[0]), scales[unit][-1])
    number = figure / scale
    return f"{number:,.0f} {name}" if number >= 99.95 else f"{number:.3g} {name}"


@dataclass(frozen=True)
class Faster:
    """Isolet takes at most 1/`times` of what the column `than` takes."""

    times: float
    than: str = "Monty"

    def describe(self, unit: Unit) -> str:
        if self.times < 1:
            return f"at most {1 / self.times:g} × {self.than}"
        return f"{self.times:g} × faster than {self.than}" if self.times != 1 else f"as fast as {self.than}"

    def is_met(self, figures: Figures) -> bool:
        return figures["Isolet"] * self.times <= figures[self.than]


@dataclass(frozen=True)
class AtMost:
    bound: float

    def describe(self, unit: Unit) -> str:
        return f"at most {show(self.bound, unit)}"

    def is_met(self, figures: Figures) -> bool:
        return figures["Isolet"] <= self.bound


@dataclass(frozen=True)
class AtLeast:
    bound: float

    def describe(self, unit: Unit) -> str:
        return f"at least {show(self.bound, unit)}"

    def is_met(self, figures: Figures) -> bool:
        return figures["Isolet"] >= self.bound


@dataclass(frozen=True)
class Row:
    """`measures` has a measure for each column, one of which is "Isolet".

    The columns take their rounds in turn, so that noise falls on all alike, and the median round is shown.
    A `pinned` row runs on one core, with every process that it starts.
    """

    title: str
    measures: Mapping[str, Measure]
    target: Faster | AtMost | AtLeast | None = None
    unit: Unit = "seconds"
    rounds: int = 5
    pinned: bool = True
