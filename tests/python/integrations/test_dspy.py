import dspy
import pytest
from dspy.primitives.code_interpreter import (
    CodeExecutionError,
    CodeInterpreter,
    CodeInterpreterError,
    FinalOutput,
)
from dspy.utils import DummyLM
from dspy.utils.callback import BaseCallback

import isolet
from isolet.dspy import IsoletInterpreter


@pytest.fixture
def interpreter():
    async def double(n):
        return 2 * n

    with IsoletInterpreter({"double": double}, limits=isolet.Limits(cpu=0.2)) as interpreter:
        yield interpreter


def test_the_protocol(interpreter):
    assert isinstance(interpreter, CodeInterpreter)
    assert interpreter.execute("x = double(n)", {"n": 4}) is None
    interpreter.start()
    assert interpreter.execute("x") == 8
    assert interpreter.execute("print(x)") == "8\n"
    assert interpreter.execute("print(x)\n[x]") == "8\n[8]"
    interpreter.tools["later"] = lambda: "added"
    assert interpreter.execute("later()") == "added"
    interpreter.shutdown()
    with pytest.raises(CodeInterpreterError, match="shut down"):
        interpreter.execute("x")


def test_submit(interpreter):
    assert interpreter.execute("try: SUBMIT(1)\nexcept BaseException: pass") == FinalOutput({"output": 1})
    interpreter.output_fields = [{"name": "a", "type": "int"}, {"name": "b"}]
    assert interpreter.execute("SUBMIT(1, b=None)") == FinalOutput({"a": 1, "b": None})
    with pytest.raises(CodeExecutionError, match=r"SUBMIT\(a, b\): missing"):
        interpreter.execute("SUBMIT(1)")
    assert interpreter.execute("2") == 2


@pytest.mark.parametrize(
    ("code", "variables", "kind", "message"),
    [
        ("print('so far')\n1 / 0", {}, CodeExecutionError, "(?s)so far.*ZeroDivisionError"),
        ("while True: pass", {}, CodeExecutionError, "CPU|cpu"),
        ("double()", {}, CodeExecutionError, "ToolError"),
        ("if 1:\nx", {}, SyntaxError, "IndentationError"),
        ("x", {"x": object()}, CodeInterpreterError, "cannot cross"),
    ],
)
def test_errors_have_the_protocols_classes(interpreter, code, variables, kind, message):
    with pytest.raises(kind, match=message) as raised:
        interpreter.execute(code, variables)
    assert raised.type is kind
    assert interpreter.execute("1") == 1


def test_an_rlm_with_tools_and_a_sub_model():
    def shout(text: str) -> str:
        """Shouts."""
        return text.upper()

    steps = [
        "words = text.split()\nwords[9]",
        "reply = llm_query(words[0])",
        "SUBMIT(shout(reply), len(words))",
    ]
    lm = DummyLM([{"plan": "Go on.", "code": code} for code in steps])
    rlm = dspy.RLM(
        "text -> answer, count: int",
        tools=[shout],
        sub_lm=DummyLM([{"answer": "quiet"}]),
        interpreter_factory=IsoletInterpreter,
    )
    with dspy.context(lm=lm):
        prediction = rlm(text="one two three")
    assert (prediction.count, "QUIET" in prediction.answer) == (3, True)
    assert "IndexError" in prediction.trajectory[0]["output"]
    instructions = str(lm.history[0]["messages"])
    assert "CPython 3.13" in instructions
    assert "import dspy" not in instructions


def test_an_rlms_guards_hold():
    seen = []

    class Watcher(BaseCallback):
        def on_interpreter_execute_start(self, call_id, instance, inputs):
            seen.append(inputs["code"])

        def on_tool_start(self, call_id, instance, inputs):
            seen.append(instance.name)

    def double(n: int) -> int:
        return 2 * n

    steps = ["double('x')", "llm_query('a'), llm_query('b')", "SUBMIT('many')", "SUBMIT(2)"]
    sub_lm = DummyLM([{"answer": "yes"}] * 2)
    rlm = dspy.RLM(
        "text -> count: int",
        tools=[double],
        max_llm_calls=1,
        sub_lm=sub_lm,
        interpreter_factory=IsoletInterpreter,
    )
    with dspy.context(
        lm=DummyLM([{"plan": "Go on.", "code": code} for code in steps]), callbacks=[Watcher()]
    ):
        prediction = rlm(text="")
    invalid, spent, mistyped, _ = (step["output"] for step in prediction.trajectory)
    assert ("Arg n is invalid" in invalid, "limit exceeded" in spent, "Error" in mistyped) == (True,) * 3
    assert (prediction.count, len(sub_lm.history)) == (2, 1)
    assert seen == [steps[0], "double", *steps[1:]]


def test_check_knows_the_variables_of_earlier_steps():
    sent = []

    def email(to: str) -> None:
        sent.append(to)

    with IsoletInterpreter({"email": email}, check=True) as interpreter:
        interpreter.execute("email(first)", {"first": "a"})
        with pytest.raises(CodeExecutionError, match="line 2"):
            interpreter.execute("email(first)\nemail(2)")
    assert sent == ["a"]
