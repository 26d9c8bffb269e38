"""Google's Agent Development Kit: any tree of agents, a workflow, an `App` or a `Runner`."""

from pilothouse.model.errors import MissingExtra

try:
    from pilothouse.adapters.adk.adapter import ADKAdapter, adapt
    from pilothouse.adapters.adk.plugin import TelemetryPlugin, install
    from pilothouse.adapters.adk.wrapped import WrappedAgent
except ModuleNotFoundError as error:
    raise MissingExtra("Google ADK", "adk") from error

__all__ = ["ADKAdapter", "TelemetryPlugin", "WrappedAgent", "adapt", "install"]
