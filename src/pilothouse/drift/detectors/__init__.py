"""The detectors that come with Pilothouse."""

from pilothouse.drift.detectors import calls, handoffs, progress, replies

#: Of two that see one situation at the same step, the earlier reports it.
DEFAULT_DETECTORS = (
    calls.failing_loop,
    calls.tool_loop,
    calls.unknown_tool,
    calls.malformed_call,
    calls.tool_cycle,
    calls.near_loop,
    handoffs.handoff_loop,
    handoffs.handoff_chain,
    replies.degenerate_text,
    replies.truncated_reply,
    replies.unsupported_success,
    replies.repeated_text,
    progress.no_progress,
    calls.error_streak,
    replies.refusal,
    replies.context_pressure,
    progress.runaway_spend,
)
