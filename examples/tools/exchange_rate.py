"""A tool as a command: it reads one call from stdin, and prints its answer as JSON."""

import json
import sys

RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "JPY": 0.0067}


def exchange_rate(currency: str) -> float:
    if currency not in RATES:
        sys.exit(f"there is no rate for {currency!r}")  # the program gets a ToolError with this message
    return RATES[currency]


call = json.load(sys.stdin)
print(json.dumps(exchange_rate(*call["args"], **call["kwargs"])))
