"""One call from a sender to a peer, and its spans.

An `a2a.relay.forward` in the sender's lane holds an `a2a.task` or `a2a.task.cancel` in the
target's. A refusal is one `a2a.relay.reject`. A read leaves spans only if it fails or shows a new
state.
"""

import re
import time
from collections.abc import Mapping

from pilothouse.model.a2a import (
    ASKING_STATES,
    FAILED_STATES,
    FAILURE_CLASS,
    FINAL_STATES,
    FORWARD_SPAN,
    REJECT_SPAN,
    A2AError,
    Failure,
    Progress,
    Verb,
    text_of,
)
from pilothouse.model.ids import new_span_id, new_trace_id
from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.text import shorten
from pilothouse.relay.calls import Call
from pilothouse.relay.peers import Peer
from pilothouse.relay.tasks import RemoteTask

#: Characters that a span keeps of a message, and of its answer.
MAX_TEXT = 1_000_000
#: All of a sender's headers that a peer sees.
_PASSED = ("accept", "a2a-version", "a2a-extensions", "x-a2a-extensions", "tracestate", "baggage")
_TRACEPARENT = re.compile(r"(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-(\w\w)")
_NAMES: dict[Verb | None, str] = {
    Verb.CANCEL: "a2a.task.cancel",
    Verb.GET: "a2a.task.get",
    Verb.LIST: "a2a.task.list",
    Verb.SUBSCRIBE: "a2a.task.subscribe",
    Verb.CARD: "a2a.card",
}


class Exchange:
    def __init__(
        self, sender: Peer, target_id: str, call: Call, headers: Mapping[str, str]
    ) -> None:
        self.sender, self.target_id, self.call = sender, target_id, call
        self.target: Peer | None = None
        #: The task that it is about, once that is known.
        self.task: RemoteTask | None = None
        self.progress = Progress(MAX_TEXT)
        self.error: A2AError | None = None
        #: Why it was cut short, if it was.
        self.stopped = ""
        #: Its sender has hung up.
        self.unheard = False
        #: Whether it is worth recording. A read is not, unless it fails or shows a new state.
        self.notable = False
        self.start_ns, self.sent_ns, self.end_ns = time.time_ns(), 0, 0
        self.input = ""

        parent = _TRACEPARENT.match(headers.get("traceparent", ""))
        self.trace_id = bytes.fromhex(parent[1]) if parent else new_trace_id()
        self._parent_id = bytes.fromhex(parent[2]) if parent else b""
        self._forward_id, self._task_id = new_span_id(), new_span_id()
        flags = parent[3] if parent else "01"
        #: For the peer.
        self.headers = {name: headers[name] for name in _PASSED if name in headers} | {
            "traceparent": f"00-{self.trace_id.hex()}-{self._task_id.hex()}-{flags}",
            "pilothouse-sender": sender.id,
        }

    @property
    def size(self) -> int:
        """Roughly the characters that it holds on to."""
        return 2000 + self.call.size + self.progress.size

    def sending(self) -> None:
        self.sent_ns = time.time_ns()
        self.input = shorten(text_of(self.call.message), MAX_TEXT)

    def task_in(self, progress: Progress) -> RemoteTask:
        sender, call = self.sender, self.call
        return RemoteTask(
            self.target_id, progress.task_id, sender.id, sender.digest, call.context_id,
            progress.state, int(call.legacy),
        )  # fmt: skip

    def spans(self, lane_kind: str = "") -> list[SpanRecord]:
        """As it stands: one in the sender's lane and, once it is sent, one in the target's."""
        sender, target, error = self.sender, self.target, self.error
        status, why = self._outcome()
        common: dict[str, AttributeValue] = {"user.id": sender.id, "rpc.method": self.call.method}
        outer = common | _identity(sender) | {"o2r.peer.target": self.target_id}
        # Only the innermost span has the class, so that each failure is counted once.
        failed = {FAILURE_CLASS: error.failure.value} if error and error.failure else {}
        forward = SpanRecord(
            self.trace_id, self._forward_id, self._parent_id, self.call.context_id, FORWARD_SPAN,
            SpanKind.OTHER, sender.id, outer, self.start_ns, self.end_ns, status, why,
        )  # fmt: skip
        if error and error.failure in (Failure.TOPOLOGY, Failure.NOT_OWNER):
            outer |= {Attr.HANDOFF_TO: self.target_id, "o2r.relay.reject_reason": why, **failed}
            if self.call.message:
                outer[Attr.INPUT] = shorten(text_of(self.call.message), MAX_TEXT)
            return [forward._replace(name=REJECT_SPAN, kind=SpanKind.HANDOFF)]
        if not (target and self.sent_ns):
            outer |= failed
            return [forward]
        progress = self.progress
        known: dict[str, AttributeValue] = {
            "graph.node.parent_id": sender.id,
            "o2r.peer.sender_role": sender.role,
            "o2r.task.id": progress.task_id or self.call.task_id,
            "o2r.task.state": progress.state,
            "a2a.stream.events": progress.updates if progress.updates > 1 else 0,
            Attr.AGENT_KIND: lane_kind,
            Attr.INPUT: self.input,
            Attr.OUTPUT: shorten(progress.output, MAX_TEXT),
        }
        inner = common | _identity(target) | {k: v for k, v in known.items() if v} | failed
        task = SpanRecord(
            self.trace_id, self._task_id, self._forward_id, self.call.context_id,
            _NAMES.get(self.call.verb, "a2a.task"), SpanKind.AGENT, target.id, inner,
            self.sent_ns, self.end_ns, status, why,
        )  # fmt: skip
        return [forward, task]

    def _outcome(self) -> tuple[SpanStatus, str]:
        state = self.progress.state
        if not self.end_ns:
            return SpanStatus.RUNNING, ""
        if self.stopped and state not in (*FINAL_STATES, *ASKING_STATES):
            return SpanStatus.CANCELLED, ""
        if state == "canceled" and self.call.verb is not Verb.CANCEL:
            return SpanStatus.CANCELLED, ""
        if self.error and not self.stopped:
            return SpanStatus.ERROR, shorten(str(self.error), 2000)
        if state in FAILED_STATES:
            return SpanStatus.ERROR, shorten(self.progress.said or f"The task was {state}.", 2000)
        return SpanStatus.OK, ""


def _identity(peer: Peer) -> dict[str, AttributeValue]:
    known = {"agent.id": peer.id, "graph.node.id": peer.id, "agent.role": peer.role}
    known["agent.specialization"] = peer.specialization
    return {name: value for name, value in known.items() if value}
