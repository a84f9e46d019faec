"""A smolagents CodeAgent whose code runs in Isolet. A script stands in for the model."""

from typing import Any

from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, tool

from isolet.smolagents import IsoletExecutor


class Script(Model):
    steps = iter(["total = price('tea') + price('cake')", "final_answer(total)"])

    def generate(self, *args: Any, **kwargs: Any) -> ChatMessage:
        return ChatMessage(MessageRole.ASSISTANT, f"<code>{next(self.steps)}</code>")


@tool
def price(item: str) -> float:
    """Gives an item's price.

    Args:
        item: Its name.
    """
    return {"tea": 3.5, "cake": 4.0}[item]


model = Script()
agent = CodeAgent(tools=[price], model=model, executor=IsoletExecutor())
agent.logger.level = LogLevel.OFF
print(agent.run("What do tea and cake cost?"))
