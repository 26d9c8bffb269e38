"""The tools in a request to OpenAI or Anthropic that the provider runs, which no gate can hold."""

from collections.abc import Iterable, Mapping
from typing import Any

#: How their types begin.
_HOSTED = ("web_", "code_", "file_search", "image_generation", "mcp")


def hosted_tools(request: Mapping[str, Any]) -> list[str]:
    """An MCP server's come with the names of those that the request lists."""
    names = ["web_search"] if isinstance(request.get("web_search_options"), Mapping) else []
    tools = request.get("tools")
    for tool in tools if isinstance(tools, list | tuple) else ():
        if isinstance(tool, dict) and str(tool.get("type")).startswith(_HOSTED):
            names += [tool.get("name") or tool["type"], *_listed(tool)]
    return names


def _listed(tool: Mapping[str, Any]) -> Iterable[str]:
    allowed = tool.get("allowed_tools") or ()
    if isinstance(allowed, Mapping):
        allowed = allowed.get("tool_names") or ()
    configs = tool.get("configs") or {}
    return [*allowed, *(name for name in configs if configs[name].get("enabled", True))]
