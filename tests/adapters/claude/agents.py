"""Subagents for the scripted model to play."""

from claude_agent_sdk import AgentDefinition

from pilothouse.testing import ToolUse
from tests.support.mock_model import instructions


def delegate(to):
    return ToolUse("Agent", {"subagent_type": to, "description": "Help", "prompt": "Help."})


def subagents(*names, **fields):
    return {name: AgentDefinition("Helps.", instructions(name), **fields) for name in names}
