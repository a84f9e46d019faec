"""The host's side of an agent: it gives a model's program a file and two tools, and reads what comes back."""

import sys
from pathlib import Path

import isolet

HERE = Path(__file__).parent
RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "JPY": 0.0067}


def exchange_rate(currency: str) -> float:
    """Dollars for one unit of the currency."""
    return RATES[currency]


def notify(text: str) -> None:
    """Tells the user something."""
    print(f"[notification] {text}")


def main() -> None:
    tools = [isolet.Tool(exchange_rate, early=True), isolet.Tool(notify)]
    print(f"The model is shown these tools:\n\n{isolet.stubs(tools)}")

    print("Its program, report.py, runs in a fresh isolate:\n")
    result = isolet.run(
        (HERE / "report.py").read_bytes(),
        files={"orders.csv": (HERE / "orders.csv").read_bytes()},
        tools=tools,
        limits=isolet.Limits(cpu=1),
        on_output=lambda stream, text: print(text, end=""),
    )
    if result.error:
        sys.exit(str(result.error))

    stats = result.stats
    print(f"\nvalue  {result.value}")
    for path, content in result.files.items():
        print(f"file   {path}, {len(content)} bytes")
    print(f"run    {stats.calls} tool calls, {stats.wall * 1000:.1f} ms, restore mode {stats.restore}")


if __name__ == "__main__":
    main()
