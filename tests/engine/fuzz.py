"""Runs random modules on the patched Wasmtime and on the stock one, and reports where they differ.

A seed chooses a module, its arguments, and which configuration runs it. The two must agree on every result and
trap, and after every call on the memories, globals, tables, calls to the host and checks of the epoch.
"""

import argparse
import collections
import contextlib
import itertools
import re
import sys
import time

from engine.engines import CONFIGURATIONS, PATCHED, ROOT, STOCK, Engine, inputs

# The patches change the sizes of frames and of the heap, so the two may run out of either at different points.
EXHAUSTED = re.compile("call stack exhausted|out of memory")


def transcript(engine, module, seed):
    """What happened, step by step."""
    try:
        engine.ask("store")
        steps = [engine.load(0, module)]
        if steps[-1] == "ok":
            steps.append(engine.ask("instantiate", 0, 0))
        if steps[-1] == "ok":
            steps += engine.ask("exercise", 0, seed).split("; ")[1:]
    except ChildProcessError as error:
        return [f"crashed: {error}"]
    return steps


def compare(patched, stock, counts):
    """The first difference, or None. A module that the engines crash on or do not compile counts as one."""
    if patched[0] != "ok" or stock[0] != "ok":
        return f"patched: {patched[0]}\nstock:   {stock[0]}"
    counts["not instantiated"] += len(stock) == 2
    for step, (ours, theirs) in enumerate(itertools.zip_longest(patched, stock, fillvalue="nothing")):
        if EXHAUSTED.search(ours) or EXHAUSTED.search(theirs):
            counts["cut short"] += 1
            break
        if ours != theirs:
            return f"step {step}\npatched: {ours}\nstock:   {theirs}"
        if step > 1 and not ours.startswith("state"):
            counts[
                "returns" if ours.startswith("ok") else "traps" if "wasm" in ours.lower() else "not called"
            ] += 1
    return None


def differences(pairs, seeds, counts):
    """Yields the seed, the module and a description of each. `pairs` make the two engines of a configuration."""
    with contextlib.ExitStack() as stack:
        generator = stack.enter_context(inputs())
        running = {}
        for seed in seeds:
            name = list(pairs)[seed % len(pairs)]
            if name not in running:
                running[name] = [stack.enter_context(engine) for engine in pairs[name]()]
            module = bytes.fromhex(generator.ask("smith", seed, running[name][0].configuration.features))
            if not module:
                continue
            counts[name] += 1
            if difference := compare(*(transcript(engine, module, seed) for engine in running[name]), counts):
                for engine in running.pop(name):
                    engine.__exit__()
                yield seed, module, f"seed {seed}, {name}: {difference}"


def pair_of(configuration):
    return lambda: (Engine(PATCHED, configuration), Engine(STOCK, configuration))


PAIRS = {name: pair_of(configuration) for name, configuration in CONFIGURATIONS.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, help="0 runs one seed")
    parser.add_argument("seed", type=int, nargs="?", default=time.time_ns() // 1000, help="the first")
    options = parser.parse_args()
    end = time.monotonic() + options.seconds
    seeds = itertools.takewhile(
        lambda seed: seed == options.seed or time.monotonic() < end, itertools.count(options.seed)
    )
    print(f"from seed {options.seed}", flush=True)
    counts = collections.Counter(differences=0)
    for seed, module, description in differences(PAIRS, seeds, counts):
        counts["differences"] += 1
        (ROOT / f"build/engine/{seed}.wasm").write_bytes(module)
        print(f"{description}\nThe module is build/engine/{seed}.wasm\n", flush=True)
    print("\n".join(f"{count:12,} {what}" for what, count in sorted(counts.items())))
    return counts["differences"] > 0


if __name__ == "__main__":
    sys.exit(main())
