"""Runs a data set of programs on a Ray cluster that is already up."""

import ray

import isolet.ray

ray.init(address="auto")
programs = [{"source": "sum(range(n))", "inputs": {"n": n}} for n in range(1000)]
results = isolet.ray.map(programs, limits=isolet.Limits(cpu=1), progress=True)
print(results[-1].value)
