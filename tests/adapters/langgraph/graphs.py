"""Small real graphs, on a chat model that is a function of its messages."""

import itertools
import json
from collections.abc import Callable

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import Field

from tests.adapters.rig import Rig
from tests.support.waiting import eventually

USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
_ids = itertools.count()


class Model(BaseChatModel):
    answer: Callable
    requests: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _reply(self, messages):
        self.requests.append(messages)
        reply = self.answer(messages)
        return AIMessage(reply) if isinstance(reply, str) else reply

    def _generate(self, messages, *arguments, **options):
        reply = self._reply(messages).model_copy(update={"usage_metadata": USAGE})
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, *arguments, **options):
        reply = self._reply(messages)
        for word in reply.text.split():
            yield ChatGenerationChunk(message=AIMessageChunk(word + " "))
        uses = [
            {"name": use["name"], "args": json.dumps(use["args"]), "id": use["id"], "index": index}
            for index, use in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk("", tool_call_chunks=uses, usage_metadata=USAGE)
        yield ChatGenerationChunk(message=last)


def scripted(*replies):
    script = iter(replies)
    return Model(answer=lambda messages: next(script))


def use(name, *each_arguments):
    uses = [{"name": name, "args": args, "id": f"call_{next(_ids)}"} for args in each_arguments]
    return AIMessage("", tool_calls=uses)


def act_then_report(messages):
    """Calls `act` with the user's words, and then repeats its result."""
    last = messages[-1]
    return last.text if isinstance(last, ToolMessage) else use("act", {"text": last.text})


def act_tool(during=lambda text: None):
    @tool
    def act(text: str) -> str:
        """Do one thing."""
        during(text)
        return f"did {text}"

    return act


def acting_agent(during=lambda text: None, **options):
    options = {"checkpointer": InMemorySaver(), "name": "doer"} | options
    return create_agent(Model(answer=act_then_report), [act_tool(during)], **options)


def thread(name="t1"):
    return {"configurable": {"thread_id": name}}


def texts(messages):
    return [message.text for message in messages]


class Deck(Rig):
    async def requests(self, count=1):
        await eventually(lambda: len(self.payloads("approval_requested")) >= count)
        return self.payloads("approval_requested")

    def lanes(self, kind="agent"):
        return [span.agent for span in self.spans(kind)]
