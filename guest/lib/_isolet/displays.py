"""Results as a notebook gives them: `display`, and the text of a value."""

import _isolet_core as core
import base64
import builtins
import contextlib
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
}
_BINARY = {"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}
_RICH = (*_METHODS.values(), "_repr_mimebundle_", "to_plotly_json")
_RICH_BYTES = 8 << 20
_NOTEBOOK_COLUMNS = 20
_BRIEF_ITEMS = 5_000

_before_end: dict[Callable[[], object], None] = {}


# ---- Text ----


def text(value: object) -> str:
    """pandas takes us for a terminal, and would leave out the columns that are past its width."""
    with contextlib.ExitStack() as options:
        if (pandas := sys.modules.get("pandas")) and pandas.get_option("display.max_columns") == 0:
            options.enter_context(pandas.option_context("display.max_columns", _NOTEBOOK_COLUMNS))
        return _valid(core.bounded_repr(value))


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def is_brief(value: object) -> bool:
    """Whether it holds no frame and few items. Turning a large frame into plain data would take seconds."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    waiting, room = [value], _BRIEF_ITEMS
    while waiting and room >= 0:
        item = waiting.pop()
        if pandas and isinstance(item, (pandas.DataFrame, pandas.Series)):
            return False
        if (numpy and isinstance(item, numpy.ndarray)) or (pandas and isinstance(item, pandas.Index)):
            room -= item.size
        elif hasattr(type(item), "__dataclass_fields__"):
            waiting.append(getattr(item, "__dict__", None))
        elif isinstance(item, (dict, list, tuple, set, frozenset)) and (room := room - len(item)) >= 0:
            waiting.extend(item.values() if isinstance(item, dict) else item)
    return room >= 0


# ---- Bundles ----


def _ask(value: object, method: str, **options: None) -> Any:
    """What the method gives, without any metadata. The class is asked, since some objects claim every attribute."""
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        data = getattr(value, method)(**options)
    except Exception as error:  # its other forms are still worth showing
        if not isinstance(error, NotImplementedError):
            print(f"display: {type(value).__name__}.{method} raised {error!r}", file=sys.stderr)
        return None
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data


def _bundle(value: Any) -> dict[str, Any]:
    if hasattr(type(value), "to_plotly_json") and hasattr(type(value), "to_html"):
        return {
            "text/plain": "<Plotly figure>",
            "text/html": value.to_html(include_plotlyjs="cdn", full_html=False),
            "application/vnd.plotly.v1+json": json.loads(value.to_json()),
        }
    bundle = dict(_ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    if "text/plain" not in bundle:
        bundle = {"text/plain": text(value), **bundle}
    for kind, method in _METHODS.items():
        if kind not in bundle:
            bundle[kind] = _ask(value, method)
    return bundle


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _content(kind: str, data: Any) -> Any:
    """In the one form that the host takes for its kind."""
    if kind.endswith("json"):
        return json.loads(data if isinstance(data, str) else json.dumps(data, default=_plain))
    if kind in _BINARY:
        return (
            base64.b64decode("".join(data.split()), validate=True)
            if isinstance(data, str)
            else bytes(memoryview(data))
        )
    if isinstance(data, str):
        return _valid(data)
    return bytes(memoryview(data)).decode()


def publish(bundle: Mapping[str, Any]) -> None:
    core.show([{kind: _content(kind, data) for kind, data in bundle.items() if data is not None}])


def display(*objects: Any, raw: bool = False, **_options: object) -> None:
    """Shows each object to the user as a notebook would: as text, and as HTML or an image if it has such a form."""
    for value in () if core.is_scout() else objects:
        if raw:
            publish(value)
        elif hasattr(type(value), "_ipython_display_") and not hasattr(type(value), "_repr_mimebundle_"):
            value._ipython_display_()
        else:
            publish(_bundle(value))


def display_if_rich(value: object) -> bool:
    """Displays a value that has more forms than its text. A form that is wrong or too large does not count."""
    if core.is_scout() or not any(hasattr(type(value), method) for method in _RICH):
        return False
    try:
        bundle = {kind: _content(kind, data) for kind, data in _bundle(value).items() if data is not None}
    except (TypeError, ValueError):
        return False
    size = sum(len(data) for data in bundle.values() if isinstance(data, (str, bytes)))
    if is_rich := len(bundle) > 1 and size <= _RICH_BYTES:
        core.show([bundle])
    return is_rich


# ---- The end of a turn ----


def before_end(function: Callable[[], object]) -> None:
    """Has `function` called once, when this turn's program has ended."""
    core.close_later()
    _before_end[function] = None


def end_turn() -> None:
    try:
        for function in list(_before_end):
            function()
    finally:
        _before_end.clear()


def install() -> None:
    vars(builtins)["display"] = display
