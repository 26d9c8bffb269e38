"""The user's own hooks and `can_use_tool` can rewrite a call, and the gate must see the result.

The new call meets the rules again, so a person may be asked twice.
"""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from claude_agent_sdk import (
    CanUseTool,
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from pilothouse.adapters.claude.file_hooks import REWRITING
from pilothouse.adapters.claude.follower import Fields, Follower, denial
from pilothouse.adapters.claude.options import Hook, with_hooks_wrapped
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected


def with_rewrites_gated(options: ClaudeAgentOptions, follower: Follower) -> ClaudeAgentOptions:
    options = with_hooks_wrapped(options, REWRITING, partial(_gated, follower))
    ask = options.can_use_tool
    return replace(options, can_use_tool=ask and _permission(ask, follower))


def _permission(ask: CanUseTool, follower: Follower) -> CanUseTool:
    async def can_use_tool(name: str, input: Fields, context: ToolPermissionContext) -> Any:
        seen = deepcopy(input)  # it may change them in place
        answer = await ask(name, input, context)
        if not isinstance(answer, PermissionResultAllow):
            return answer
        wanted = input if answer.updated_input is None else answer.updated_input
        try:
            allowed = await follower.rewritten(name, context.tool_use_id, seen, wanted)
        except ToolRejected as error:
            return PermissionResultDeny(message=refusal(error))
        return replace(answer, updated_input=allowed)

    return can_use_tool


def _gated(follower: Follower, theirs: Hook, matcher: HookMatcher) -> Hook:
    async def hook(fields: Fields, use_id: str | None, context: object) -> Fields:
        seen = deepcopy(fields)
        before = fields["hook_event_name"] == "PreToolUse"
        try:
            output = await theirs(fields, use_id, context)
        except TimeoutError:
            if not before or matcher.on_failure == "continue":
                raise
            return _output(seen, denial("A hook of this tool timed out."))
        said = output.get("hookSpecificOutput") or {}
        decision = said if before else said.get("decision") or {}
        wanted = decision.get("updatedInput")
        if wanted is None or decision.get("permissionDecision") == "deny":
            return output
        try:
            if before:  # ours runs beside it, and may not have had its answer yet
                await follower.admitted(seen)
            name, input = seen["tool_name"], seen["tool_input"]
            allowed = await follower.rewritten(name, seen.get("tool_use_id"), input, wanted)
        except ToolRejected as error:
            refused = {"decision": {"behavior": "deny", "message": refusal(error)}}
            return _output(seen, denial(refusal(error)) if before else refused)
        decision = decision | {"updatedInput": allowed}
        return output | _output(seen, decision if before else said | {"decision": decision})

    return hook


def _output(fields: Fields, specific: Fields) -> Fields:
    return {"hookSpecificOutput": {"hookEventName": fields["hook_event_name"], **specific}}
