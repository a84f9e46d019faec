"""Runs the test suites of an image's packages inside it, and checks the outcome against known-IMAGE.txt."""

import argparse
import collections
import concurrent.futures
import fnmatch
import functools
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import isolet

from ..suite import Outcomes, known

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
RESULTS = ROOT / "build/conformance/packages"
LIMITS = isolet.Limits(cpu=300, wall=1800, memory=2 << 30, files=1 << 30, calls=1 << 20)
FILES_IN_A_RUN = 12


@dataclass(frozen=True)
class Plan:
    recipe: str  # leaves the tests
    suites: list[str]
    enough: float


PLANS = {
    "science": Plan(
        "science-site",
        [f"numpy/{name}/tests" for name in ("_core", "linalg", "fft", "random")]
        + [f"pandas/tests/{name}" for name in "frame series groupby reshape io/parser io/json".split()],
        0.98,
    ),
    "analysis": Plan(
        "analysis-tests",
        [f"scipy/{name}" for name in "stats optimize linalg integrate interpolate signal sparse".split()]
        + [f"scipy/{name}" for name in "spatial special ndimage cluster fft io".split()]
        + ["sklearn", "statsmodels", "matplotlib", "Tests"],  # the last is Pillow's
        0.97,
    ),
}
# Over a tenth of its tests map a file. It is run for its traps and its unexpected failures.
WITHOUT_A_SHARE = "scipy/io"


def output(*command):
    return Path(subprocess.check_output(command, cwd=ROOT, text=True).strip())


def make_image(name, tests):
    """That image, with the tests and pytest among its packages."""
    (tools,) = output("deps/venv", "science-conformance").glob("lib/*/site-packages")
    packages = "/usr/local/lib/python3.13/site-packages"
    layers = [tests, packages, tools, packages, HERE / "setup", "/usr/local/lib/isolet"]
    output(f"cmake/make-{name}-image", "build/lib/isolet/isolet-mkimage", RESULTS / name, *layers)
    return str(RESULTS / name / "default.image")


@functools.cache
def known_failures():
    return [entry for name in PLANS for entry in known(HERE / f"known-{name}.txt", "fails")]


def cause(test):
    return next((why for pattern, why in known_failures() if fnmatch.fnmatchcase(test, pattern)), None)


def unexpected(outcomes):
    return [test for test, (outcome, _) in outcomes.items() if outcome == "failed" and not cause(test)]


def run_files(engine, paths, sample) -> Outcomes:
    """One run; or, after a test that ends its run, another for the tests that are left."""
    outcomes, running = {}, [None]

    def begin(test):
        running[0] = test

    def end(test, outcome, detail):
        if outcomes.get(test, ("",))[0] != "failed":
            outcomes[test] = outcome, detail

    while left := [path for path in paths if path not in outcomes]:
        running[0] = None
        inputs = {"paths": left, "finished": list(outcomes), "sample": sample}
        before = len(outcomes)
        result = engine.run(
            (HERE / "inside.py").read_text(), inputs=inputs, tools=[begin, end], limits=LIMITS
        )
        if result.ok:
            break
        if not running[0] or result.error.kind == "exception":
            sys.exit(
                f"pytest failed on {left}:\n{result.stdout[-3000:]}{result.stderr[-3000:]}{result.error}"
            )
        others_used_its_time = result.error.kind in ("cpu", "wall") and len(outcomes) != before
        if not others_used_its_time:
            outcomes[running[0]] = "failed", str(result.error)
    return outcomes


def saved(path, sample):
    return RESULTS / f"{path.replace('/', '.')}{'' if sample == 1 else f'.{sample}'}.json"


def load(path, sample) -> Outcomes:
    return json.loads(saved(path, sample).read_text())


def tally(outcomes):
    counts = collections.Counter(outcome for outcome, _ in outcomes.values())
    applied = counts["passed"] + counts["failed"]
    share = counts["passed"] / applied if applied else 0
    return share, ", ".join(f"{counts[name]:,} {name}" for name in ("passed", "failed", "skipped"))


def run_batch(engine, sample, paths):
    start = time.monotonic()
    outcomes = run_files(engine, paths, sample)
    for path in paths:
        own = {test: each for test, each in outcomes.items() if test.split("::")[0] == path}
        saved(path, sample).write_text(json.dumps(own))
    print(f"{paths[0]} and on: {tally(outcomes)[1]} in {time.monotonic() - start:.0f} s", flush=True)


def run_suite(engine, paths, sample):
    batches = [paths[first : first + FILES_IN_A_RUN] for first in range(0, len(paths), FILES_IN_A_RUN)]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(functools.partial(run_batch, engine, sample), batches))


def check(suite, paths, sample, enough):
    """Prints the suite's outcome, and returns whether it is good enough."""
    outcomes = {test: each for path in paths for test, each in load(path, sample).items()}
    share, counts = tally(outcomes)
    print(f"{suite}: {counts}; {share:.2%} of those that apply")
    causes = collections.Counter(
        cause(test) for test, (outcome, _) in outcomes.items() if outcome == "failed"
    )
    for why, count in causes.most_common():
        print(f"    {count}: {why or 'UNEXPECTED'}")
    for test in unexpected(outcomes):
        print(f"{test} failed: {outcomes[test][1]}")
    return (share >= enough or suite == WITHOUT_A_SHARE) and None not in causes


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.conformance.packages", description=__doc__)
    parser.add_argument("image", choices=PLANS)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as numpy/fft; by default, all")
    parser.add_argument("--resume", action="store_true", help="keep results that have nothing unexpected")
    parser.add_argument(
        "--sample", type=int, default=1, metavar="N", help="only one test in N, always the same"
    )
    options = parser.parse_intermixed_args()
    plan = PLANS[options.image]
    tests = output("deps/get", plan.recipe) / "tests"
    verdicts = []
    with isolet.Engine(image=make_image(options.image, tests)) as engine:
        for suite in plan.suites:
            paths = sorted(str(path.relative_to(tests)) for path in (tests / suite).rglob("test_*.py"))
            paths = [path for path in paths if path.startswith(tuple(options.prefixes))]
            kept = [path for path in paths if options.resume and saved(path, options.sample).exists()]
            kept = [path for path in kept if not unexpected(load(path, options.sample))]
            run_suite(engine, [path for path in paths if path not in kept], options.sample)
            if paths or not any(options.prefixes):
                verdicts.append(check(suite, paths, options.sample, plan.enough))
    return not all(verdicts) if verdicts else "no file of tests starts with any of those prefixes"


sys.exit(main())
