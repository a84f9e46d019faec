"""The environment variables that the host gives to a turn."""

import contextlib
import locale
import os
import tempfile

from . import zones

# What the host last gave for each name. A session repeats its own with every turn, which must not undo the
# program's changes.
_given: dict[str, str] = {}


def apply(entries: list[str]) -> None:
    variables = dict(entry.partition("=")[::2] for entry in entries)
    changed = {name: value for name, value in variables.items() if _given.get(name) != value}
    os.environ.update(changed)
    _given.update(changed)
    # A process would have read these as it started, or on first use.
    if "TZ" in changed:
        zones.tzset()
    if changed.keys() & {"TMPDIR", "TEMP", "TMP"}:
        tempfile.tempdir = None
    if changed.keys() & {"LC_ALL", "LC_CTYPE", "LANG"}:
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_CTYPE, "")
