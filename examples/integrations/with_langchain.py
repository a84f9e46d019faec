"""A LangChain agent with a Python tool. A script stands in for the model."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from isolet.langchain import python_tool


class Script(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> "Script":
        return self


def price(item: str) -> float:
    return {"tea": 3.5, "cake": 4.0}[item]


call = {"name": "run_python", "args": {"code": "price('tea') + price('cake')"}, "id": "1"}
model = Script(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
agent = create_agent(model, tools=[python_tool([price])])
print(
    agent.invoke({"messages": [{"role": "user", "content": "What do tea and cake cost?"}]})["messages"][
        -2
    ].content
)
