"""A tool that acts: it adds a line to outbox.jsonl, beside tools.json. Printing nothing answers None."""

import json
import sys


def notify(text: str) -> None:
    with open("outbox.jsonl", "a") as outbox:
        print(json.dumps(text), file=outbox)


call = json.load(sys.stdin)
notify(*call["args"], **call["kwargs"])
