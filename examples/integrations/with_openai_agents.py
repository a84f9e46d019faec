"""An agent of the OpenAI Agents SDK with a Python tool. A script stands in for the model."""

from agents import Agent, Runner, ToolCallOutputItem, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from isolet.openai_agents import python_tool


def price(item: str) -> float:
    return {"tea": 3.5, "cake": 4.0}[item]


set_tracing_disabled(True)
call = function_call("run_python", {"code": "price('tea') + price('cake')"}, call_id="1")
model = ScriptedModel([[call], [assistant_message("Done.")]])
agent = Agent("cashier", model=model, tools=[python_tool([price])])
items = Runner.run_sync(agent, "What do tea and cake cost?").new_items
print(*(item.output for item in items if isinstance(item, ToolCallOutputItem)))
