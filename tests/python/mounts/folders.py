"""Folders on the host, as dicts."""

import os


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    """The text of each regular file. It follows no link."""
    paths = (folder / top / name for top, _, names in os.walk(folder) for name in names)
    return {
        str(path.relative_to(folder)): path.read_text()
        for path in paths
        if path.is_file() and not path.is_symlink()
    }
