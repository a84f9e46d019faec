"""A program that was written against a release keeps working."""

from pathlib import Path

from integrations.surface import facts


def test_all_that_was_released_is_still_there():
    """A line may join surface.txt, but never leave it."""
    now = set(facts())
    released = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert [line for line in released if line not in now] == []
