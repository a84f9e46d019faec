import PIL.Image
import pytest
from smolagents import ActionStep, ChatMessage, CodeAgent, FinalAnswerTool, LogLevel, MessageRole, Model, tool

import isolet
from isolet.smolagents import IsoletExecutor


class Script(Model):
    def __init__(self, steps):
        super().__init__()
        self.steps = iter(steps)

    def generate(self, messages, **options):
        return ChatMessage(MessageRole.ASSISTANT, f"<code>\n{next(self.steps)}\n</code>")


def agent_for(*steps, tools=(), limits=None, **options):
    executor = IsoletExecutor(limits=limits)
    return CodeAgent(list(tools), Script(steps), executor=executor, verbosity_level=LogLevel.OFF, **options)


def steps_of(agent):
    return [step for step in agent.memory.steps if isinstance(step, ActionStep)]


@tool
def draw(width: int, height: int = 1) -> PIL.Image.Image:
    """Draws.

    Args:
        width: In pixels.
        height: In pixels.
    """
    return PIL.Image.new("L", (width, height))


def test_state_lasts_between_steps_and_runs_until_cleanup():
    agent = agent_for(
        "import sys\nx = n + 1\nx",
        "final_answer((x, sys.platform))",
        "final_answer(x)",
        "final_answer('x' in globals())",
    )
    with agent:
        assert agent.run("task", additional_args={"n": 41}) == (42, "wasi")
        assert steps_of(agent)[0].action_output == 42
        assert agent.run("again") == 42
    assert agent.run("once more") is False


def test_printed_text_survives_an_error_and_a_limit():
    steps = (
        "x = 1\nprint('one')\n1 / 0",
        "x = 2\nprint('two')\nwhile True: pass",
        "(",
        "10 ** 5000",
        "final_answer(x)",
    )
    agent = agent_for(*steps, limits=isolet.Limits(cpu=0.2))
    assert agent.run("task") == 1
    raised, endless, unparsed, huge, _ = steps_of(agent)
    assert (raised.observations, endless.observations) == ("Execution logs:\none\n", "Execution logs:\ntwo\n")
    assert "ZeroDivisionError" in str(raised.error)
    assert "back as they were" in str(endless.error)
    assert ("SyntaxError" in str(unparsed.error), unparsed.observations) == (True, None)
    assert "cannot be shown" in huge.observations


@pytest.mark.parametrize("caught", ["Exception", "BaseException"])
def test_final_answer_ends_the_run_under_except(caught):
    agent = agent_for(
        f"print('before')\ntry:\n    final_answer(answer=7)\nexcept {caught}:\n    print('caught')"
    )
    assert agent.run("task") == 7
    assert steps_of(agent)[0].observations.startswith("Execution logs:\nbefore\nLast output")


def test_a_custom_final_answer_may_refuse_and_may_return_any_object():
    class Checked(FinalAnswerTool):
        def forward(self, answer):
            return range(answer).__iter__()

    agent = agent_for("final_answer('two')", "final_answer(2)", tools=[Checked()])
    assert list(agent.run("task")) == [0, 1]
    assert "ToolError" in str(steps_of(agent)[0].error)


def test_images_pass_between_tools_by_label():
    agent = agent_for(
        "import inspect\nimage = draw(3)\nstr(inspect.signature(draw))",
        "final_answer([image, given])",
        tools=[draw],
    )
    given = PIL.Image.new("L", (5, 5))
    drawn, same = agent.run("task", additional_args={"given": given})
    assert (drawn.size, same is given) == ((3, 1), True)
    assert steps_of(agent)[0].action_output.startswith("(width: int, height: int =")


def test_managed_agents():
    helper = agent_for("final_answer(n * 2)", name="helper", description="Doubles.")
    manager = agent_for(
        "helper('x', max_steps=1000)",
        "final_answer(helper(task='Double n', additional_args={'n': 21}))",
        managed_agents=[helper],
    )
    assert manager.run("task").endswith("42")
    assert "max_steps" in str(steps_of(manager)[0].error)


def test_a_variable_that_cannot_cross_is_named():
    with pytest.raises(TypeError, match="socket"):
        agent_for().run("task", additional_args={"socket": object()})
