"""The Claude Agent SDK. Its model can't be in this process, so it is the loopback mock."""

import itertools
import tempfile

from claude_agent_sdk import ClaudeSDKClient, HookMatcher

from pilothouse.testing import ToolUse
from tests.conformance.harnesses.claude import options_for, served
from tests.support.mock_model import MockModel

SCRATCH = tempfile.TemporaryDirectory()


async def look_up(text):
    """Give one entry."""
    return f"Entry {text}."


def with_empty_hooks(rounds):
    async def nothing(*arguments):
        return {}

    hooks = {event: [HookMatcher(hooks=[nothing])] for event in ("PreToolUse", "PostToolBatch")}
    return build(rounds, hooks=hooks, include_partial_messages=True)[0]


def build(rounds, **more):
    model = MockModel().__enter__()  # It ends with its process.
    folder = tempfile.mkdtemp(dir=SCRATCH.name)
    numbers = itertools.count()

    def reply(asked):
        use = ToolUse("mcp__app__look_up", {"text": str(next(numbers))})
        return use if len(asked.results) < rounds else "Done."

    model.fallback = reply
    options = options_for(
        model.url, folder, system_prompt="Work.", mcp_servers=served(look_up), **more
    )

    async def bare():
        async with ClaudeSDKClient(options) as client:
            await client.query("go")
            async for _ in client.receive_response():
                pass

    return bare, options, {}
