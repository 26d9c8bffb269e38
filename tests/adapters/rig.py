"""A model, a record and an operator, for tests of one framework's own features."""

import asyncio
import json

import pytest
from openai import AsyncOpenAI

import pilothouse
from pilothouse import ControlChannel, ControlMessage
from pilothouse.model.spans import Attr
from tests.support.mock_model import MockModel
from tests.support.recording import Recording
from tests.support.waiting import eventually

NOTE = "Use metric units."

#: An MCP server with one tool, which writes its argument to the file that it was started with.
MCP_SERVER = """
import sys
from pathlib import Path
from mcp.server.mcpserver import MCPServer

server = MCPServer("files")

@server.tool()
def write(text: str) -> str:
    with Path(sys.argv[1]).open("a") as file:
        file.write(text)
    return f"wrote {text}"

server.run()
"""


class Rig(Recording):
    def __init__(self, model=None):
        super().__init__()
        self.model, self.control, self._answered = model, ControlChannel(), 0
        #: What the test's tools really did.
        self.effects = []

    def wrap(self, agent, **options):
        return pilothouse.wrap(agent, sinks=[self], **options)

    def start(self, agent, *, approve=(), **options):
        """A task that gives the outcome."""
        return asyncio.create_task(self.wrap(agent, approve=approve).run("Go.", **options))

    def send(self, kind, **fields):
        return self.control.send_sync(ControlMessage(kind, **fields))

    async def answer(self, decision="approve", *, after=0, **fields):
        """Answer the next request, and give its tool and arguments."""
        await eventually(lambda: len(self.payloads("approval_requested")) > self._answered)
        request = self.payloads("approval_requested")[self._answered]
        self._answered += 1
        await asyncio.sleep(after)
        self.send(decision, approval_id=request.id, **fields)
        return request.tool, json.loads(request.arguments)

    def tokens(self):
        keys = Attr.INPUT_TOKENS, Attr.OUTPUT_TOKENS
        return [tuple(map(span.attributes.get, keys)) for span in self.spans("llm")]


@pytest.fixture
async def rig():
    with MockModel() as model:
        rig = Rig(model)
        url = f"{model.url}/v1"
        async with AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as rig.client:
            yield rig
            rig.send("cancel")
    assert [fault for request in model.requests for fault in request.faults] == []
