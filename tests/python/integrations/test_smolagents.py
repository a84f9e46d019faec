import json
import subprocess
import sys

import PIL.Image
import pytest
from smolagents import ActionStep, ChatMessage, CodeAgent, FinalAnswerTool, LogLevel, MessageRole, Model, tool
from smolagents.models import MODEL_REGISTRY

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
    assert steps_of(agent)[0].action_output.startswith("(width: int, height: int | None =")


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


def test_the_agents_final_answer_checks():
    def is_even(answer, memory, agent):
        return answer % 2 == 0

    assert agent_for("final_answer(1)", "final_answer(2)", final_answer_checks=[is_even]).run("task") == 2


@pytest.fixture
def loadable(monkeypatch):
    """A loaded agent has a model that asks where it runs."""
    monkeypatch.setitem(MODEL_REGISTRY, "Script", Script)
    monkeypatch.setattr(Script, "from_dict", lambda data: Script(["import sys\nfinal_answer(sys.platform)"]))


def through_dict(agent, folder):
    return CodeAgent.from_dict(json.loads(json.dumps(agent.to_dict())))


def through_folder(agent, folder):
    agent.save(folder)
    return CodeAgent.from_folder(folder)


@pytest.mark.parametrize("reload", [through_dict, through_folder])
def test_a_saved_agent_comes_back_in_the_sandbox(loadable, reload, tmp_path):
    loaded = reload(agent_for(limits=isolet.Limits(cpu=0.2, output=10)), tmp_path)
    assert loaded.run("task") == "wasi"
    assert "past the limit" in loaded.python_executor("print('x' * 99)").logs


@pytest.mark.parametrize("reload", [through_dict, through_folder])
def test_a_saved_helper_keeps_its_sandbox_under_a_manager_that_has_none(loadable, reload, tmp_path):
    helper = agent_for(name="helper", description="Helps.", limits=isolet.Limits(output=10))
    loaded = reload(CodeAgent([], Script([]), managed_agents=[helper]), tmp_path)
    assert not isinstance(loaded.python_executor, IsoletExecutor)
    assert loaded.managed_agents["helper"].run("task") == "wasi"
    assert "past the limit" in loaded.managed_agents["helper"].python_executor("print('x' * 99)").logs


@pytest.mark.parametrize("reload", [through_dict, through_folder])
def test_a_local_executors_keywords_do_not_reach_a_sandbox(loadable, reload, tmp_path):
    helper = agent_for(name="helper", description="Helps.", limits=isolet.Limits(output=10))
    manager = CodeAgent([], Script([]), managed_agents=[helper], executor_kwargs={"timeout_seconds": 5})
    loaded = reload(manager, tmp_path)
    assert loaded.python_executor.timeout_seconds == 5
    assert "past the limit" in loaded.managed_agents["helper"].python_executor("print('x' * 99)").logs


def test_only_a_sandboxed_agent_is_saved_as_one():
    assert CodeAgent([], Script([])).to_dict()["executor_type"] == "local"
    assert agent_for().to_dict()["executor_type"] == "isolet"


def test_without_the_adapter_a_saved_agent_does_not_load():
    load = """
import json, sys, smolagents
smolagents.models.MODEL_REGISTRY["Script"] = smolagents.Model
smolagents.CodeAgent.from_dict(json.load(sys.stdin))
"""
    saved = json.dumps(agent_for().to_dict())
    loading = subprocess.run([sys.executable, "-c", load], input=saved, capture_output=True, text=True)
    assert "Unsupported executor type: isolet" in loading.stderr


def test_check_stops_a_step_before_it_starts():
    model = Script(["x = 1\ndraw(depth=2)", "final_answer('x' in dir())"])
    agent = CodeAgent([draw], model, executor=IsoletExecutor(check=True), verbosity_level=LogLevel.OFF)
    assert agent.run("task") is False
    assert "line 2" in str(steps_of(agent)[0].error)
