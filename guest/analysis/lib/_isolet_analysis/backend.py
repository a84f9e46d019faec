"""matplotlib's backend: Agg, with figures shown as a notebook shows them."""

import io
from typing import Any

from matplotlib import pyplot
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from _isolet import displays

_is_installed = False


def _show_all() -> None:
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            if len(figure.get_children()) > 1:  # an empty one has only its background
                displays.display(figure)
    finally:
        pyplot.close("all")


class FigureManager(FigureManagerBase):
    def __init__(self, canvas: Any, number: int) -> None:
        super().__init__(canvas, number)
        if _is_installed:
            displays.before_end(_show_all)

    def show(self) -> None:
        displays.display(self.canvas.figure)
        pyplot.close(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        _show_all()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


def _repr_png_(figure: Figure) -> bytes:
    try:
        figure.savefig(stream := io.BytesIO(), format="png", bbox_inches="tight")
    except (MemoryError, ValueError):  # a label far outside the figure makes that box huge
        figure.savefig(stream := io.BytesIO(), format="png")
    return stream.getvalue()


def install() -> None:
    """Called after the rehearsal, whose figures belong to no turn."""
    global _is_installed
    _is_installed = True
    Figure._repr_png_ = _repr_png_
