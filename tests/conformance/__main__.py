"""Runs CPython's test suite inside Isolet, a module to a run, and checks the outcome against known.txt."""

import argparse
import collections
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import isolet

from . import suite

ENOUGH = 28_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as test_json; by default, all")
    parser.add_argument("--image", help="an image's name or path")
    parser.add_argument("--jobs", type=int, default=1, help="modules to run at a time")
    parser.add_argument("--results", type=Path, default=Path("build/conformance"), help="a folder")
    parser.add_argument(
        "--resume", action="store_true", help="keep the results of modules that had no unexpected outcome"
    )
    return parser.parse_args()


def outcomes_of(module: str, engine: isolet.Engine, options: argparse.Namespace) -> suite.Outcomes:
    saved = options.results / f"{module}.json"
    if options.resume and saved.exists():
        kept: suite.Outcomes = json.loads(saved.read_text())
        if not any(suite.unexpected(kept)):
            return kept
    start = time.monotonic()
    outcomes = suite.run_module(engine, module)
    saved.write_text(json.dumps(outcomes))
    print(f"{module}: {tally(outcomes)} in {time.monotonic() - start:.1f} s", flush=True)
    return outcomes


def tally(outcomes: suite.Outcomes) -> str:
    counts = collections.Counter(outcome for outcome, _ in outcomes.values())
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common()) or "no tests"


def write_report(outcomes: suite.Outcomes, path: Path) -> None:
    with path.open("w", errors="backslashreplace") as report:
        for test, (outcome, detail) in sorted(outcomes.items()):
            if outcome != "passed":
                why = (suite.reason("fails", test) or "UNEXPECTED") if outcome == "failed" else detail
                print(outcome, test, " ".join(why.split()), sep="\t", file=report)


def main() -> int:
    options = parse_arguments()
    options.results.mkdir(parents=True, exist_ok=True)
    modules = options.modules or suite.modules()
    outcomes: suite.Outcomes = {}
    with isolet.Engine(image=options.image) as engine, ThreadPoolExecutor(options.jobs) as pool:
        for each in pool.map(lambda module: outcomes_of(module, engine, options), modules):
            outcomes.update(each)
    report = options.results / "not-passed.tsv"
    write_report(outcomes, report)
    problems = list(suite.unexpected(outcomes))
    if not options.modules and sum(outcome == "passed" for outcome, _ in outcomes.values()) < ENOUGH:
        problems.append(f"fewer than {ENOUGH:,} tests passed")
    print(*problems, f"{tally(outcomes)}; {report} has the reasons", sep="\n\n")
    return bool(problems)


sys.exit(main())
