"""The user's own `Stop` and `SubagentStop` hooks can force a model call, which must be gated."""

from collections import Counter
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from pilothouse.adapters.claude.follower import Fields, Follower
from pilothouse.adapters.claude.options import Hook, with_hooks_wrapped


def with_stops_gated(options: ClaudeAgentOptions, follower: Follower) -> ClaudeAgentOptions:
    #: Each hook hears of each of an agent's stops. However many object to one, one call follows.
    overruled: set[tuple[str | None, int]] = set()

    def gated(theirs: Hook, matcher: HookMatcher) -> Hook:
        stops: Counter[str | None] = Counter()

        async def hook(fields: Fields, use_id: str | None, context: Any) -> Fields:
            stops[agent_id := fields.get("agent_id")] += 1
            stop, event = (agent_id, stops[agent_id]), fields["hook_event_name"]
            output = await theirs(fields, use_id, context)
            said = output.get("hookSpecificOutput") or {}
            context = [text] if (text := said.get("additionalContext")) else []
            reason = [output.get("reason") or ""] if output.get("decision") == "block" else []
            ends = output.get("continue_", output.get("continue")) is False
            if ends or not (reason or context) or stop in overruled:
                return output
            overruled.add(stop)
            if not (notes := await follower.sent_back(agent_id, "\n\n".join(reason + context))):
                return output
            # Not in the reason, which the CLI shows to the model twice.
            added = {"hookEventName": event, "additionalContext": "\n\n".join(context + notes)}
            return output | {"hookSpecificOutput": said | added}

        return hook

    return with_hooks_wrapped(options, {"Stop", "SubagentStop"}, gated)
