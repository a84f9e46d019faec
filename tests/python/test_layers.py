"""The check of layers in `make lint` finds what it is there to find."""

import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"src/run/a.c": '#include "base/b.h"', "src/base/b.h": ""}, None),
        ({"src/base/a.c": '#include "run/b.h"', "src/run/b.h": ""}, "src/base may not use src/run"),
        ({"app/server/a.c": '#include "cli/b.h"', "app/cli/b.h": ""}, "app/server may not use app/cli"),
        ({"app/cli/a.c": '#include "run/b.h"', "src/run/b.h": ""}, "app/cli may not use src/run"),
        ({"src/new/a.c": '#include "base/b.h"', "src/base/b.h": ""}, "src/new may not use src/base"),
        (
            {
                "src/fs/a.c": '#include "b.h"',
                "src/fs/a.h": "",
                "src/fs/b.c": '#include "a.h"',
                "src/fs/b.h": "",
            },
            "in a cycle",
        ),
        (
            {
                "sdk/python/isolet/a.py": "from .b import x",
                "sdk/python/isolet/b.py": "def f():\n from . import a",
            },
            "in a cycle",
        ),
        ({"src/base/a.c": '#include "os/pages.h"', "src/os/pages.h": ""}, None),
        ({"src/base/a.c": '#include "os/os.h"', "src/os/os.h": ""}, "src/base may not use src/os"),
        ({"src/os/pages.h": '#include "base/b.h"', "src/base/b.h": ""}, "may not use src/base"),
        ({"src/memory/a.c": "madvise(0, 0, 0);"}, "only Linux has"),
        ({"src/os/a.c": "madvise(0, 0, 0);"}, None),
    ],
)
def test_a_fault_is_named(tmp_path, files, fault):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, ROOT / ".ci/layers.py", tmp_path], capture_output=True, text=True)
    assert (done.returncode, bool(done.stderr)) == (bool(fault), bool(fault))
    assert (fault or "") in done.stderr
