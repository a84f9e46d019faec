"""Only `IPython.display`, which programs import by habit. There is no shell."""

from . import display

__all__ = ["display", "get_ipython", "version_info"]

version_info = (9, 0, 0, "")
__version__ = "9.0.0"


def get_ipython() -> None:
    """What libraries ask, to learn whether they run in a notebook's kernel."""
