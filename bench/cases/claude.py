"""The Claude Agent SDK. Its model can't be in this process, so it is the loopback mock."""

import atexit
import itertools
import tempfile
from contextlib import ExitStack

from claude_agent_sdk import ClaudeSDKClient

from pilothouse.testing import ToolUse
from tests.conformance.harnesses.claude import options_for, served
from tests.support.mock_model import MockModel


async def look_up(text):
    """Give one entry."""
    return f"Entry {text}."


def build(rounds):
    resources = ExitStack()
    atexit.register(resources.close)
    model = resources.enter_context(MockModel())
    folder = resources.enter_context(tempfile.TemporaryDirectory())
    numbers = itertools.count()

    def reply(asked):
        use = ToolUse("mcp__app__look_up", {"text": str(next(numbers))})
        return use if len(asked.results) < rounds else "Done."

    model.fallback = reply
    options = options_for(model.url, folder, system_prompt="Work.", mcp_servers=served(look_up))

    async def bare():
        async with ClaudeSDKClient(options) as client:
            await client.query("go")
            async for _ in client.receive_response():
                pass

    return bare, options, {}
