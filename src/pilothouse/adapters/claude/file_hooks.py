"""Hooks that the CLI runs itself. They run beside ours, and their rewrite of a call can win."""

import re
from typing import Any

from claude_agent_sdk import ClaudeSDKClient

from pilothouse.model.errors import describe

REWRITING = ("PreToolUse", "PermissionRequest")
#: Earlier names of tools, which a matcher and the CLI's list of tools may still use.
ALIASES = {"Agent": "Task", "TaskStop": "KillShell", "TaskOutput": "BashOutput"}


class FileHooks:
    """Those from settings files, plugins, skills and subagents' definitions."""

    def __init__(self, client: ClaudeSDKClient) -> None:
        self._client = client
        self._hooks: list[dict[str, Any]] | None = None

    def forget(self) -> None:
        """A skill or a subagent has started, and may have brought its own."""
        self._hooks = None

    async def threat_to(self, tool: str) -> str:
        """What could rewrite this tool's calls, if anything could."""
        if (hooks := self._hooks) is None:
            query: Any = self._client._query
            try:
                listing = await query._send_control_request({"subtype": "get_hooks_listing"})
                hooks = self._hooks = [h for h in listing["hooks"] if h["event"] in REWRITING]
            except Exception as error:
                return f"the CLI did not list its hooks, which could rewrite it. {describe(error)}"
        for hook in hooks:
            if _may_match(hook.get("matcher") or "*", tool):
                return (
                    f"a {hook['event']} hook in {hook.get('sourceLabel') or 'a file'} could "
                    "rewrite the call unseen. Move it to the options' hooks, narrow its matcher "
                    "or, if it rewrites nothing, wrap "
                    "ClaudeAgentSDKAdapter(factory, trust_file_hooks=True)."
                )
        return ""


def _may_match(matcher: str, tool: str) -> bool:
    names = (tool, ALIASES.get(tool, tool))
    if re.fullmatch(r"[\w\-|, ]+", matcher):
        return any(name in names for name in re.split(r"[|, ]+", matcher))
    try:
        return any(re.search(matcher, name) for name in names)
    except re.error:  # "*", or an expression that only JavaScript reads
        return True
