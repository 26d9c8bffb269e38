"""The Claude Agent SDK: a client factory, a client, or its options."""

from pilothouse.model.errors import MissingExtra

try:
    from pilothouse.adapters.claude.adapter import ClaudeAgentSDKAdapter, adapt
except ModuleNotFoundError as error:
    raise MissingExtra("The Claude Agent SDK", "claude") from error

__all__ = ["ClaudeAgentSDKAdapter", "adapt"]
