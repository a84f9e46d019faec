"""A coding agent's loop: test a project, edit it, test again, and only then change the folder on disk.

The three turns stand for what a model would write.
"""

import pathlib
import tempfile

import isolet

PROJECT = {
    "prices.py": "def total(prices, discount):\n    return sum(prices) * discount\n",
    "test_prices.py": "from prices import total\n\ndef test_discount():\n    assert total([30, 70], 0.25) == 75\n",
}
TEST = "import pytest\nint(pytest.main(['-q', '--tb=line', '-p', 'no:cacheprovider']))"
EDIT = """
import pathlib
path = pathlib.Path("prices.py")
path.write_text(path.read_text().replace("* discount", "* (1 - discount)"))
"""


def repair(folder: pathlib.Path) -> None:
    with isolet.Session(mounts={".": isolet.Mount(folder)}) as session:
        print(session.run(TEST).stdout)
        print("edited", *session.run(EDIT).files, "in memory")
        tested = session.run(TEST)
        print(tested.stdout)
        if tested.value == 0:
            session.apply()


with tempfile.TemporaryDirectory() as name:
    for file, text in PROJECT.items():
        pathlib.Path(name, file).write_text(text)
    repair(pathlib.Path(name))
    print("on disk:", pathlib.Path(name, "prices.py").read_text())
