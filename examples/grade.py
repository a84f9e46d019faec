"""Grades solutions to "print the least of some numbers", each case in a fresh isolate."""

import isolet

CASES = [("3\n5 2 9\n", "2"), ("2\n8000000000 9000000000\n", "8000000000")]
SOLUTIONS = {
    "right": """
import sys
input()
best = sys.maxsize
for number in map(int, input().split()):
    best = min(best, number)
print(best)
""",
    "wrong": "input()\nprint(input().split()[0])",
    "slow": "while True: pass",
    "broken": "input()\nprint(int(input()))",
}


def grade(solution: str) -> str:
    for given, expected in CASES:
        result = isolet.run(
            solution, stdin=given, returns="nothing", wide_maxsize=True, limits=isolet.Limits(cpu=0.5)
        )
        if result.error:
            return result.error.type if result.error.kind == "exception" else result.error.kind
        if result.stdout.strip() != expected:
            return "wrong answer"
    return "passed"


for name, source in SOLUTIONS.items():
    print(f"{name}: {grade(source)}")
