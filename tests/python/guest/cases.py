"""Reads cases/*.txt, where `== name` starts a program and each `-- kind` starts something that it must do."""

import re
from pathlib import Path

import pytest


def load(*names):
    """The (source, {kind: text}) of each case in these files, as pytest's parameters."""
    for name in names:
        text = (Path(__file__).parent / "cases" / f"{name}.txt").read_text()
        _, *parts = re.split(r"^== (.*)\n", text, flags=re.MULTILINE)
        for title, body in zip(parts[::2], parts[1::2], strict=True):
            source, *rest = re.split(r"^-- (\w+)[ \n]", body, flags=re.MULTILINE)
            expected = dict(zip(rest[::2], map(str.rstrip, rest[1::2]), strict=True))
            yield pytest.param(source, expected, id=f"{name}: {title}")
