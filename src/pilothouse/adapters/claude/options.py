"""The user's options for a client, with what one invocation adds to them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, SdkMcpTool, create_sdk_mcp_server

from pilothouse.adapters.claude.follower import HOOK_SECONDS, NO_HOOKS, REPORTING_SERVER, Fields
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_json
from pilothouse.runtime.reporting import ReportingTool

type Hook = Callable[[Fields, str | None, Any], Awaitable[Fields]]

#: The CLI's own limit for a hook.
_DEFAULT_SECONDS = 60


def require_hooks(options: ClaudeAgentOptions) -> None:
    """Refuse bare mode, where the CLI calls no hook."""
    if "bare" in options.extra_args:
        raise UsageError(f"{NO_HOOKS} Take 'bare' out of extra_args.")
    simple = (os.environ | options.env).get("CLAUDE_CODE_SIMPLE", "")
    if simple.strip().lower() in ("1", "true", "yes", "on"):
        raise UsageError(
            f"{NO_HOOKS} CLAUDE_CODE_SIMPLE={simple} turns them off: set it to 0 in options.env."
        )


def with_hooks_wrapped(
    options: ClaudeAgentOptions, events: Collection[str], wrap: Callable[[Hook, HookMatcher], Hook]
) -> ClaudeAgentOptions:
    """Their time limits are kept here, so that a wait for a person does not count against them."""

    def timed(theirs: Any, matcher: HookMatcher) -> Any:
        async def hook(fields: Fields, use_id: str | None, context: Any) -> Any:
            async with asyncio.timeout(matcher.timeout or _DEFAULT_SECONDS):
                return await theirs(fields, use_id, context)

        return wrap(hook, matcher)

    hooks = dict(options.hooks or {})
    for event in hooks.keys() & events:
        hooks[event] = [
            replace(matcher, hooks=[timed(h, matcher) for h in matcher.hooks], timeout=HOOK_SECONDS)
            for matcher in hooks[event]
        ]
    return replace(options, hooks=hooks)


def followed(options: ClaudeAgentOptions, hooks: Mapping[str, HookMatcher]) -> ClaudeAgentOptions:
    merged: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
    for event, matcher in hooks.items():
        merged[event] = [*merged.get(event, ()), matcher]
    return replace(
        options,
        hooks=merged,
        include_partial_messages=True,
        forward_subagent_text=True,
        wait_for_background_agents=True,
    )


def with_reporting(
    options: ClaudeAgentOptions, tools: Sequence[ReportingTool]
) -> ClaudeAgentOptions:
    """Servers that are given as a file can't be added to, so then there are no reporting tools."""
    if not isinstance(options.mcp_servers, dict):
        return options
    server = create_sdk_mcp_server(REPORTING_SERVER, tools=[_served(tool) for tool in tools])
    return replace(
        options,
        mcp_servers={**options.mcp_servers, REPORTING_SERVER: server},
        allowed_tools=[*options.allowed_tools, f"mcp__{REPORTING_SERVER}"],
    )


def _served(tool: ReportingTool) -> SdkMcpTool[Any]:
    async def handler(arguments: dict[str, Any]) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": to_json(await tool(**arguments))}]}

    return SdkMcpTool(tool.name, tool.description, dict(tool.parameters), handler)


def with_instructions(
    options: ClaudeAgentOptions, template: str, task: Task, session: Session
) -> ClaudeAgentOptions:
    """The template goes after any system prompt that the options have."""
    fields = {
        "task": task.description or task.title,
        "goals": "\n".join(f"- {goal.summary}" for goal in session.goals),
        "plan": "\n".join(f"- {step.title} ({step.status})" for step in session.plan.tasks),
    }
    text = re.sub(r"\{(task|goals|plan)\}", lambda match: fields[match[1]], template)
    given: Any = options.system_prompt
    prompt = dict(given) if isinstance(given, dict) else {"type": "custom", "prompt": given}
    if prompt["type"] == "file":
        raise UsageError("system_prompt_template can't be added to a system prompt in a file.")
    key = "append" if prompt["type"] == "preset" else "prompt"
    prompt[key] = "\n\n".join(filter(None, (prompt.get(key), text)))
    prompt["snapshot"] = False  # or a resumed conversation would keep its first task's
    return replace(options, system_prompt=prompt)  # type: ignore[arg-type]
