"""The narrow row of a span: all that timelines and totals need, and none of its content."""

from dataclasses import dataclass

from pilothouse.model.spans import SpanKind, SpanStatus


@dataclass(slots=True)
class SpanRow:
    """What one span says of itself, then what `Trace` works out from its neighbours.

    Text is short and holds no NUL. Numbers fit a signed 64-bit column.
    """

    trace_id: bytes
    span_id: bytes
    #: Empty for a root. Once through `Trace`, parents form no cycle.
    parent_id: bytes
    start_ns: int
    #: 0 while it runs, else at least `start_ns`.
    end_ns: int
    own_status: SpanStatus
    #: The session that it names, if any. The trace's may differ.
    session: str

    #: A tool call's is the tool's name.
    name: str
    own_kind: SpanKind
    own_agent: str
    service: str
    #: The agent that does the work beneath this span, where that is not its own.
    delegate: str = ""
    handoff_to: str = ""
    model: str = ""
    provider: str = ""
    run_id: str = ""
    task_id: str = ""
    benchmark_id: str = ""
    #: FAILS_PARENT, CONSTRUCTS, REMOTE, FACETED and ENTRY.
    flags: int = 0
    #: What its framework calls an agent. It is kept with the lane, and not in the stored row.
    agent_kind: str = ""

    #: Includes those read from and written to the cache.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    #: None where the price or the usage is unknown.
    cost_usd: float | None = None

    # Set by `Trace`.
    #: Its lane: its own agent, else its nearest ancestor's, else its service.
    agent: str = ""
    #: A model span that only wraps another is `other`.
    kind: SpanKind = SpanKind.OTHER
    status: SpanStatus = SpanStatus.OK
    #: Whether its tokens and cost count toward totals, rather than repeat other spans'.
    counted: bool = False

    #: The number of its record, once it is being stored.
    record: int = 0


#: Its failure is its parent's too.
FAILS_PARENT = 1
#: It only builds an agent.
CONSTRUCTS = 2
#: It calls another process, whose own spans may never come.
REMOTE = 4
#: It has one of the attributes in `dialects.FACETS`.
FACETED = 8
#: Its parent is in another process, whose spans may never come.
ENTRY = 16
