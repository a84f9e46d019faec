"""Scores candidate solutions against test cases, on every core."""

import isolet

candidates = ["def double(x): return x + x", "def double(x): return x * x", "def double(x): return 2 / 0"]
cases = [(1, 2), (2, 4), (3, 6)]

programs = [f"{code}\nsum(double(x) == y for x, y in cases)" for code in candidates]
for result in isolet.map(programs, inputs={"cases": cases}, limits=isolet.Limits(cpu=1)):
    print(result.error.type if result.error else f"{result.value} of {len(cases)}")
