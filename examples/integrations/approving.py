"""A LangChain agent whose program waits for approval. A script stands in for the model."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from isolet.langchain import python_tool


class Script(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> "Script":
        return self


def email(text: str) -> None:
    print(text)


def refund(dollars: float) -> str:
    if not interrupt({"dollars": dollars}):
        raise PermissionError("the refund was not approved")
    return "paid"


call = {"name": "run_python", "args": {"code": "email('Sorry!')\nrefund(7.5)"}, "id": "1"}
model = Script(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
config: RunnableConfig = {"configurable": {"thread_id": "1"}}
agent = create_agent(model, tools=[python_tool([email, refund])], checkpointer=InMemorySaver())
state = agent.invoke({"messages": [{"role": "user", "content": "Refund order 7."}]}, config)
asked = state["__interrupt__"][0].value
state = agent.invoke(Command(resume=asked["dollars"] < 10), config)
print(state["messages"][-2].content)
