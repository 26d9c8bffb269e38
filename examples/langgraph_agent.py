"""A LangGraph agent whose refunds wait for a person. It needs no key: its model is scripted.

Start `pilothouse serve`, run this, and answer the request in the console.
"""

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

import pilothouse


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def refund(order: str, dollars: int) -> str:
    """Pay a customer back."""
    return f"Refunded ${dollars} on order {order}."


asks = AIMessage(
    "", tool_calls=[{"name": "refund", "args": {"order": "A7", "dollars": 40}, "id": "1"}]
)
model = Scripted(messages=iter([asks, "I have dealt with your request."]))
graph = create_agent(model, [refund], name="support", checkpointer=InMemorySaver())

graph = pilothouse.wrap(graph, approve="refund")  # it is called below just as it would have been
pilothouse.observe(graph, config=pilothouse.ClientConfig.from_environ())

config = {"configurable": {"thread_id": "order-A7"}}
for state in graph.stream({"messages": "Order A7 came broken."}, config, stream_mode="values"):
    print(state["messages"][-1].text or "(asks for a refund)")
