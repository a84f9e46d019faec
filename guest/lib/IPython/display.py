"""`display`, and objects that stand for content of one kind."""

import html
import os
import pathlib
from typing import Any

from _isolet.displays import display

__all__ = ["HTML", "JSON", "SVG", "Image", "Latex", "Markdown", "Math", "clear_output", "display"]

_MAGIC = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


class DisplayObject:
    kind = "text/plain"

    def __init__(
        self, data: Any = None, url: str | None = None, filename: Any = None, **_options: object
    ) -> None:
        if filename is None and isinstance(data, (str, os.PathLike)) and os.path.isfile(data):
            data, filename = None, data
        self.data = data if filename is None else pathlib.Path(filename).read_bytes()
        self.url, self.filename = url, filename

    def __repr__(self) -> str:
        """Whoever sees only text gets the content, where IPython gives the name of the class."""
        if isinstance(self.data, bytes):
            return self.data.decode(errors="replace")
        return str(self.url if self.data is None else self.data)

    def _repr_mimebundle_(self, **_choice: object) -> dict[str, Any]:
        return {self.kind: self.data}


class HTML(DisplayObject):
    kind = "text/html"


class Markdown(DisplayObject):
    kind = "text/markdown"


class Latex(DisplayObject):
    kind = "text/latex"


class Math(Latex):
    def _repr_mimebundle_(self, **_choice: object) -> dict[str, Any]:
        return {self.kind: f"$\\displaystyle {repr(self).strip('$')}$"}


class JSON(DisplayObject):
    kind = "application/json"


class SVG(DisplayObject):
    kind = "image/svg+xml"

    def __repr__(self) -> str:
        return "<SVG image>"


class Image(DisplayObject):
    def __init__(
        self, data: Any = None, url: str | None = None, filename: Any = None, **_options: object
    ) -> None:
        if isinstance(data, str) and data.startswith(("http://", "https://")):
            data, url = None, data
        elif isinstance(data, (str, os.PathLike)):
            data, filename = None, data
        super().__init__(data, url, filename)

    def __repr__(self) -> str:
        return "<Image>"

    def _repr_mimebundle_(self, **_choice: object) -> dict[str, Any]:
        if self.data is None:
            return {"text/html": f'<img src="{html.escape(self.url or "")}">'}
        for magic, kind in _MAGIC.items():
            if bytes(self.data[:4]).startswith(magic):
                return {kind: self.data}
        raise ValueError("the image is not a PNG, JPEG, GIF or WebP; for SVG, use IPython.display.SVG")


def clear_output(wait: bool = False) -> None:
    """What has been shown stays."""
