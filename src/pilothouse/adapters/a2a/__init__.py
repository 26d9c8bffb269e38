"""A remote A2A agent as an assignee. `wrap("http://…")` uses it."""

from pilothouse.adapters.a2a.adapter import RemoteAgent
from pilothouse.model.a2a import A2AError

__all__ = ["A2AError", "RemoteAgent"]
