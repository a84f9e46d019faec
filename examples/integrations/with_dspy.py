"""A DSPy RLM whose code runs in Isolet. A script stands in for the model."""

import dspy
from dspy.utils import DummyLM

from isolet.dspy import IsoletInterpreter

steps = ["prices = [float(line.split()[1]) for line in menu.splitlines()]", "SUBMIT(total=sum(prices))"]
model = DummyLM([{"plan": "Go on.", "code": code} for code in steps])

rlm = dspy.RLM("menu -> total: float", interpreter_factory=IsoletInterpreter)
with dspy.context(lm=model):
    print(rlm(menu="tea 3.5\ncake 4").total)
