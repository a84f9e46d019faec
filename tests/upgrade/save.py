"""Usage: python -m upgrade.save NAME IMAGE FILE

Run by the release's own Python. Saves each case under IMAGE, which the cases know as NAME, and then goes
on with the original to see what it holds. Pickles both to FILE.
"""

import pickle
import sys
from pathlib import Path

import isolet

from .corpus import CASES, make_tools, observe_run, observe_session, pending_of


def check_ending(result, turn):
    ending = result.error and (result.error.type if result.error.kind == "exception" else result.error.kind)
    assert ending == turn.ends, (turn.source, result.error)


def save(engine, case):
    """The bytes, the pending calls, and what going on shows and calls."""
    calls, pending = [], []
    tools = make_tools(calls)
    if case.single:
        [turn] = case.turns
        result = engine.run(turn.source, tools=tools, **turn.options)
        data, pending = result.dump(), pending_of(result)
        calls.clear()
        return data, pending, observe_run(engine, data, pending, tools), calls
    with engine.session(tools=tools) as session:
        for turn in case.turns:
            result = session.run(turn.source, **turn.options)
            check_ending(result, turn)
            pending = pending_of(result)
        data = session.dump(portable=case.portable)
        calls.clear()
        return data, pending, observe_session(session, case, pending), calls


def main(image_name, image, file):
    with isolet.Engine(image=image) as engine:
        saved = {name: save(engine, case) for name, case in CASES.items() if case.runs_under(image_name)}
        Path(file).write_bytes(pickle.dumps((engine.info.image_id, saved)))


if __name__ == "__main__":
    main(*sys.argv[1:])
