"""The host's side of a chat that analyses uploaded files. It needs `make analysis`.

Usage: chat.py FOLDER

The turns are the cells of turns.py. Before the last, the session is saved, and another process goes on with it.
The chart, the report and the saved session are left in FOLDER.
"""

import subprocess
import sys
from pathlib import Path

import isolet

HERE = Path(__file__).parent
*FIRST_TURNS, LAST_TURN = (HERE / "turns.py").read_text().split("# %% ")[1:]


def take_turn(session: isolet.Session, cell: str, folder: Path) -> None:
    question, source = cell.split("\n", 1)
    result = session.run(source, returns="text")
    if result.error:
        sys.exit(str(result.error))
    print(f"> {question}\n{result.stdout}{result.value or ''}\n", flush=True)
    for bundle in result.displays:
        (folder / "chart.png").write_bytes(bundle["image/png"])


def begin(engine: isolet.Engine, folder: Path) -> None:
    uploads = engine.run((HERE / "uploads.py").read_text()).files
    with engine.session() as session:
        session.run("", files=uploads)
        for cell in FIRST_TURNS:
            take_turn(session, cell, folder)
        (folder / "report.xlsx").write_bytes(session.read("report.xlsx"))
        (folder / "chat.session").write_bytes(session.dump())


def go_on(engine: isolet.Engine, folder: Path) -> None:
    with engine.load_session((folder / "chat.session").read_bytes()) as session:
        take_turn(session, LAST_TURN, folder)


def main(folder: str, step: str = "begin") -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with isolet.Engine(image="analysis") as engine:
        (begin if step == "begin" else go_on)(engine, Path(folder))
    if step == "begin":
        subprocess.run([sys.executable, __file__, folder, "go-on"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
