"""Groups of events, by the names of their payloads."""

#: Each has the `trace_id` of the spans that follow.
RUN_BEGINS = frozenset({"run_started", "run_resumed"})
RUN_ENDS = frozenset({"run_completed", "run_aborted"})
