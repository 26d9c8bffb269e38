"""What a span's place in its trace says about it, whatever order the spans arrive in.

Agents and sessions pass down the tree; model calls, usage and some failures pass up. Each
passes only as far as it changes something, so the work follows what arrived.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from operator import attrgetter

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp.rows import CONSTRUCTS, ENTRY, FAILS_PARENT, REMOTE, SpanRow

_LLM, _TOOL, _OTHER = SpanKind.LLM, SpanKind.TOOL, SpanKind.OTHER
_OK, _ERROR = SpanStatus.OK, SpanStatus.ERROR
_ENDING = attrgetter("end_ns", "span_id")

# What a span tells its parent. A tool or an agent stops the first two, since a model call made
# beneath one is a new call, not a second record of the one above.
_CALL, _CALL_USAGE, _USAGE, _FAILED = 1, 2, 4, 8
_BITS = [[bit for bit in range(4) if signals >> bit & 1] for signals in range(16)]


@dataclass(slots=True)
class Totals:
    span_count: int = 0
    running: int = 0
    errors: int = 0
    llm_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    #: Of the priced calls, in billionths of a dollar, so that sums are the same in any order.
    cost_nano_usd: int = 0
    priced_calls: int = 0
    #: Calls that used tokens at an unknown price, and model calls that ended well with no usage.
    unknown_prices: int = 0
    unknown_usages: int = 0
    #: Spans whose usage counts although they are no model calls. It may be those calls'.
    summaries: int = 0
    #: Spans by agent. A service is here only if it did an agent's work without naming one.
    agents: dict[str, int] = field(default_factory=dict)

    @property
    def unpriced_calls(self) -> int:
        return self.unknown_prices + (0 if self.summaries else self.unknown_usages)


class _Node:
    """A span, or the place of one that has been named as a parent but has not come."""

    __slots__ = (
        "below",
        "children",
        "counts",
        "covered",
        "inherited",
        "parent",
        "row",
        "told",
        "top",
    )

    def __init__(self) -> None:
        self.row: SpanRow | None = None
        #: By id, so that nodes form no reference cycles and a dropped trace is freed at once.
        self.parent = b""
        #: An ancestor's id: a short cut toward the top of its tree.
        self.top = b""
        self.children: list[_Node] | None = None
        #: The agent that its ancestors give it, and whether one of them names a session.
        self.inherited = ""
        self.covered = False
        #: The signals that it has given its parent, and those that its children have given it.
        self.told = 0
        self.below = 0
        self.counts: list[int] | None = None


class Trace:
    """One trace's rows, kept resolved. To take up a stored trace, add its rows to a new one."""

    def __init__(self, trace_id: bytes) -> None:
        self.id = trace_id
        self.totals = Totals()
        self.start_ns = 0
        #: The latest start or end.
        self.last_ns = 0
        #: Its earliest span without a parent.
        self.root: SpanRow | None = None
        #: Of the spans that another process called, the one that ended last.
        self._last_entry: SpanRow | None = None
        #: Parents that will come, since they are in the process of a child that has.
        self._awaited: set[bytes] = set()
        self._nodes: dict[bytes, _Node] = {}
        #: Spans that name a session are ranked only once they disagree. Until then, this is it.
        self._agreed = ""
        self._namers: list[tuple[bool, int, bytes]] | None = None
        self._constructs = 0
        #: Spans that sum up usage without being model calls, while no model call has any.
        self._summaries: list[_Node] | None = []
        self._changed: dict[bytes, SpanRow] = {}

    def __len__(self) -> int:
        return self.totals.span_count

    def __iter__(self) -> Iterator[SpanRow]:
        return (node.row for node in self._nodes.values() if node.row)

    def get(self, span_id: bytes) -> SpanRow | None:
        node = self._nodes.get(span_id)
        return node.row if node else None

    @property
    def session(self) -> str:
        """Named by the outermost span that names one, else the trace id as hex."""
        namers = self._namers
        while namers:
            node = self._nodes[namers[0][2]]
            if node.row and node.row.session and not node.covered:
                return node.row.session
            heappop(namers)
        return self._agreed or self.id.hex()

    @property
    def outermost(self) -> SpanRow | None:
        """The span that says how it ended: its root or, if that is traced elsewhere, a stand-in."""
        return self.root or (None if self._awaited or self.totals.running else self._last_entry)

    @property
    def constructs_only(self) -> bool:
        """Such a trace makes no session."""
        return self._constructs == self.totals.span_count

    def add(self, rows: Iterable[SpanRow]) -> list[SpanRow]:
        """Take in rows, and return each row that is new or now resolves differently, once.

        A finished record replaces a running one. Any other repeat is ignored.
        """
        # Spans are sent as they end, so going backwards mostly meets parents first.
        for row in reversed(list(rows)):
            self._add(row)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _add(self, row: SpanRow) -> None:
        nodes = self._nodes
        node = nodes.get(row.span_id)
        if node is None:
            node = nodes[row.span_id] = _Node()
        if old := node.row:
            if old.end_ns or not row.end_ns:
                return
            row.parent_id = old.parent_id
            self._count(node, old, -1)
            self._constructs -= bool(old.flags & CONSTRUCTS)
        elif node.children and self._top_of(row.parent_id) == row.span_id:
            row.parent_id = b""  # It would close a cycle, so it becomes a root.
        elif row.parent_id:
            node.parent = node.top = row.parent_id
            parent = nodes.get(row.parent_id)
            if parent is None:
                parent = nodes[row.parent_id] = _Node()
            if parent.children is None:
                parent.children = []
            parent.children.append(node)
            if above := parent.row:
                node.inherited = above.delegate or above.own_agent or parent.inherited
                node.covered = parent.covered or bool(above.session)
            elif not row.flags & ENTRY:
                self._awaited.add(row.parent_id)
        node.row = row

        if row.start_ns < self.start_ns or not self.start_ns:
            self.start_ns = row.start_ns
        if (last := row.end_ns or row.start_ns) > self.last_ns:
            self.last_ns = last
        if not row.parent_id and (
            not (root := self.root)
            or root is old
            or (row.start_ns, row.span_id) < (root.start_ns, root.span_id)
        ):
            self.root = row
        if row.flags & CONSTRUCTS:
            self._constructs += 1
        if row.flags & ENTRY:
            self._last_entry = max(row, self._last_entry or row, key=_ENDING)
        if row.session != self._agreed and (row.session or (old and old.session)):
            self._note_name(row)

        self._resolve(node, row)
        if self._summaries is not None and (row.input_tokens or row.output_tokens):
            self._note_usage(node, row, self._summaries)
        if node.children:
            self._awaited.discard(row.span_id)
            self._pass_down(node)
        self._pass_up(node, row)

    def _note_name(self, row: SpanRow) -> None:
        if self._namers is None and not self._agreed:
            self._agreed = row.session
            return
        ranked: Iterable[SpanRow] = [row]
        if self._namers is None:
            self._agreed, self._namers, ranked = "", [], self
        for each in ranked:
            if each.session:
                heappush(self._namers, (bool(each.parent_id), each.start_ns, each.span_id))

    def _top_of(self, span_id: bytes) -> bytes:
        path = []
        while (node := self._nodes.get(span_id)) and node.top:
            path.append(node)
            span_id = node.top
        for node in path:
            node.top = span_id
        return span_id

    def _note_usage(self, node: _Node, row: SpanRow, summaries: list[_Node]) -> None:
        if row.own_kind is not _LLM:
            summaries.append(node)
            return
        self._summaries = None
        for summary in summaries:
            self._revise(summary)

    def _pass_down(self, top: _Node) -> None:
        stack = [top]
        while stack:
            node = stack.pop()
            if not (node.children and (row := node.row)):
                continue
            agent = row.delegate or row.own_agent or node.inherited
            covered = node.covered or bool(row.session)
            for child in node.children:
                if child.inherited == agent and child.covered == covered:
                    continue
                child.covered = covered
                if child.row and not child.row.own_agent and child.inherited != agent:
                    self._count(child, child.row, -1)
                    child.inherited = agent
                    self._resolve(child, child.row)
                child.inherited = agent
                stack.append(child)

    def _pass_up(self, node: _Node, row: SpanRow) -> None:
        while node.parent:
            kind = row.own_kind
            signals = node.below & (_CALL | _CALL_USAGE | _USAGE)
            used = row.input_tokens or row.output_tokens or row.cost_usd
            if kind is _LLM:
                signals |= _CALL | _CALL_USAGE | _USAGE if used else _CALL
            else:
                if kind is not _OTHER:
                    signals &= _USAGE
                if used:
                    signals |= _USAGE
            if row.flags & FAILS_PARENT and row.own_status is _ERROR:
                signals |= _FAILED
            if signals == node.told:
                return
            parent = self._nodes[node.parent]
            counts = parent.counts = parent.counts or [0, 0, 0, 0]
            below = parent.below | signals
            for bit in _BITS[signals]:
                counts[bit] += 1
            for bit in _BITS[node.told]:
                counts[bit] -= 1
                if not counts[bit]:
                    below &= ~(1 << bit)
            node.told = signals
            if below == parent.below:
                return
            parent.below = below
            if not parent.row:
                return
            self._revise(parent)
            node, row = parent, parent.row

    def _revise(self, node: _Node) -> None:
        if row := node.row:
            before = (row.kind, row.status, row.counted, row.span_id in self._changed)
            self._count(node, row, -1)
            self._resolve(node, row)
            if before == (row.kind, row.status, row.counted, False):
                del self._changed[row.span_id]

    def _resolve(self, node: _Node, row: SpanRow) -> None:
        below, kind = node.below, row.own_kind
        row.agent = row.own_agent or node.inherited or row.service
        row.kind = _OTHER if kind is _LLM and below & _CALL else kind
        row.status = _ERROR if below & _FAILED and row.own_status is _OK else row.own_status
        if not (row.input_tokens or row.output_tokens or row.cost_usd):
            row.counted = False
        elif kind is _LLM:
            row.counted = not below & _CALL_USAGE
        else:
            # A missing span may hide the model calls that this one sums up. So it counts only
            # in a trace without any, or when its calls were made in another process.
            alone = self._summaries is not None or bool(row.flags & REMOTE)
            row.counted = alone and not below & _USAGE
        self._count(node, row, 1)
        self._changed[row.span_id] = row

    def _count(self, node: _Node, row: SpanRow, sign: int) -> None:
        totals, kind = self.totals, row.kind
        totals.span_count += sign
        if not row.end_ns:
            totals.running += sign
        elif row.status is _ERROR and not row.flags & FAILS_PARENT:
            totals.errors += sign
        if kind is _LLM:
            totals.llm_calls += sign
            if row.cost_usd is None and row.status is _OK and not row.counted:
                totals.unknown_usages += sign
        elif kind is _TOOL:
            totals.tool_calls += sign
        if kind is not _OTHER or row.own_agent or node.inherited:
            if spans := totals.agents.get(row.agent, 0) + sign:
                totals.agents[row.agent] = spans
            else:
                del totals.agents[row.agent]
        if row.counted:
            if kind is not _LLM:
                totals.summaries += sign
            totals.input_tokens += sign * row.input_tokens
            totals.output_tokens += sign * row.output_tokens
            totals.cache_read_tokens += sign * row.cache_read_tokens
            totals.cache_write_tokens += sign * row.cache_write_tokens
            if row.cost_usd is None:
                totals.unknown_prices += sign
            else:
                totals.priced_calls += sign
                totals.cost_nano_usd += sign * round(row.cost_usd * 1e9)
