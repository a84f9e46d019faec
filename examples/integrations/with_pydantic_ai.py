"""A Pydantic AI agent that calls its tools from one program. A script stands in for the model."""

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from isolet.pydantic_ai import IsoletCapability


def script(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(str(last.content))])
    return ModelResponse([ToolCallPart("run_code", {"code": "price('tea') + price('cake')"})])


def price(item: str) -> float:
    return {"tea": 3.5, "cake": 4.0}[item]


model = FunctionModel(script)
agent = Agent(model, tools=[price], capabilities=[IsoletCapability()])
print(agent.run_sync("What do tea and cake cost?").output)
