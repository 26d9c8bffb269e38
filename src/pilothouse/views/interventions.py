"""Each steer, pause, approval, finding, revision and note once, joined by the id of its cause."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field

from pilothouse.model.control import ApprovalKind, ControlKind, ControlState, Decision
from pilothouse.model.drift import Level, Severity
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.views.alerts import BY_RULE
from pilothouse.views.controls import ControlView
from pilothouse.views.findings import FindingView, finding_views
from pilothouse.views.notes import NoteView
from pilothouse.views.plans import change_summary, revision_id
from pilothouse.views.shape import Shape

_CONTROLS: dict[str, str] = {
    ControlKind.STEER: "Steer",
    ControlKind.PAUSE: "Pause",
    ControlKind.RESUME: "Resume",
    ControlKind.CANCEL: "Cancel",
    ControlKind.REWIND_TO: "Rewind",
}
#: What each level does, and what it would have done in a dry run.
_RESPONSES: dict[str, tuple[str, str]] = {
    Level.ABSORB: ("The planner was asked to revise the plan", "asked for a new plan"),
    Level.NUDGE: ("A nudge was queued for the next model call", "nudged the agent"),
    Level.CANCEL_REINVOKE: ("The agent was stopped, to start again", "restarted the agent"),
    Level.PAUSE_ESCALATE: ("It was escalated to a person", "paused for a person"),
    Level.TERMINATE: ("The run was told to stop", "stopped the run"),
}
_DECISIONS: dict[str, str] = {
    Decision.EXPIRED: "Nobody answered in time, which means no",
    Decision.UNAVAILABLE: "There was nobody to ask, which means no",
    Decision.WITHDRAWN: "Withdrawn before anyone answered",
}
_FROM_FINDING = {"kind", "severity", "detail", "agent", "task_id", "count", "span_ids"}


class Effect(Shape):
    """Something that followed from an intervention."""

    time_ms: float
    text: str
    span_id: str = ""
    task_id: str = ""


class Intervention(Shape):
    #: The id of its control, finding, request or note, if it is one of those.
    id: str
    time_ms: float
    #: An approval is a rule's until a person answers it.
    source: Literal["user", "drift", "rule"]
    #: A control's kind, a finding's kind, or approval, revision, recovery or note.
    kind: str
    title: str
    #: The note, the reason or the evidence.
    detail: str = ""
    severity: str = Severity.INFO
    #: A control's state, a request's (pending, or its decision), or a finding's (open, cleared,
    #: dismissed). Empty where there is none.
    state: str = ""
    #: The earlier intervention that led to this one.
    cause_id: str = ""
    run_id: str = ""
    author: str = ""
    agent: str = ""
    task_id: str = ""
    span_ids: list[str] = Field(default_factory=list)
    #: How often a finding's condition was seen.
    count: int = 1
    finding_id: str = ""
    dismissed: bool = False
    #: A request's arguments as they were asked, and the fields that the approver changed.
    arguments_json: str = ""
    edits_json: str = ""
    revision_index: int | None = None
    effects: list[Effect] = Field(default_factory=list)


def interventions(
    events: Sequence[pb.Event], controls: Iterable[ControlView] = (), notes: Iterable[NoteView] = ()
) -> list[Intervention]:
    """Oldest first. Give the events run by run, each in sequence."""
    story = _Story(finding_views(events))
    for event in events:
        story.read(event)
    for control in controls:
        story.add_control(control)
    for note in notes:
        story.add_note(note)
    return sorted(story.items.values(), key=lambda item: item.time_ms)


class _Story:
    """Has a method for each payload that it tells of, named after it."""

    def __init__(self, findings: Iterable[FindingView]) -> None:
        self.items: dict[str, Intervention] = {}
        self._findings = {finding.id: finding for finding in findings}
        #: The request that each answering control belongs to.
        self._answers: dict[str, str] = {}
        #: By run: what it has asked, what holds it, and what is stopping it.
        self._requests: dict[str, list[Intervention]] = {}
        self._pauses: dict[str, Intervention] = {}
        self._stops: dict[str, Intervention] = {}

    def read(self, event: pb.Event) -> None:
        kind = event.WhichOneof("payload")
        if kind and (method := getattr(self, f"_{kind}", None)):
            method(getattr(event, kind), event)

    def add_control(self, control: ControlView) -> None:
        """A control that never reached a run has no event, and still belongs to the story."""
        if control.kind not in _CONTROLS:
            return
        item = self.items.get(control.id) or Intervention(
            id=control.id,
            time_ms=control.created_ms,
            source=_source(control.author),
            kind=control.kind,
            title=_CONTROLS[control.kind],
            detail=control.note,
            author=control.author,
            agent=control.agent,
            task_id=control.task_id,
        )
        self.items[item.id], item.state = item, control.state
        if control.detail and control.state in (ControlState.FAILED, ControlState.EXPIRED):
            item.effects.append(Effect(time_ms=control.updated_ms, text=control.detail))

    def add_note(self, note: NoteView) -> None:
        """A note that was sent as a steer has the steer's id, and is told as that."""
        item = self.items.get(note.id) or Intervention(
            id=note.id,
            time_ms=float(note.target_id) if note.target == "moment" else note.created_ms,
            source="user",
            kind="note",
            title="Note",
            detail=note.text,
            author=note.author,
        )
        self.items[item.id] = item
        if note.target == "span":
            item.span_ids = [note.target_id]
        elif note.target == "task":
            item.task_id = note.target_id

    def _add(self, event: pb.Event, id: str, **fields: Any) -> Intervention:
        """A control that went to several runs is one intervention."""
        if id not in self.items:
            time_ms, cause = event.time_unix_nano / 1e6, self._cause(event)
            fields.setdefault("cause_id", cause.id if cause else "")
            self.items[id] = Intervention(id=id, time_ms=time_ms, run_id=event.run_id, **fields)
        return self.items[id]

    def _act(self, event: pb.Event, kind: ControlKind, author: str, **fields: Any) -> Intervention:
        """What a person's control did, or what the runtime did by itself."""
        cause = self._cause(event)
        fields |= {"kind": kind, "title": _CONTROLS[kind], "author": author}
        if event.cause_id and (cause is None or cause.kind == kind):
            return self._add(event, event.cause_id, source=_source(author), **fields)
        source = _source(author) if author else "rule"
        return self._add(event, f"{event.run_id}:{event.sequence}", source=source, **fields)

    def _cause(self, event: pb.Event) -> Intervention | None:
        return self.items.get(self._answers.get(event.cause_id, event.cause_id))

    def _drift_detected(self, drift: pb.DriftDetected, event: pb.Event) -> None:
        now = self._findings[drift.id]
        dismissed = now.dismissed_by is not None
        state = "cleared" if now.cleared_ms else "open" if now.stands else ""
        item = self._add(
            event,
            drift.id,
            source="drift",
            title=now.kind.replace("_", " ").capitalize(),
            state="dismissed" if dismissed else state,
            finding_id=drift.id,
            dismissed=dismissed,
            **now.model_dump(include=_FROM_FINDING),
        )
        if drift.cleared:
            _follow(item, event, "It cleared")
        elif response := _RESPONSES.get(drift.level):
            done, would = response
            _follow(
                item, event, f"Observing only: it would have {would}" if drift.dry_run else done
            )

    def _finding_dismissed(self, dismissed: pb.FindingDismissed, event: pb.Event) -> None:
        if item := self.items.get(dismissed.id):
            self._answers[event.cause_id or dismissed.id] = item.id
            text = f"Dismissed{_by(dismissed.author)} as a false alarm"
            if all(effect.text != text for effect in item.effects):
                _follow(item, event, text)

    def _steer_received(self, steer: pb.SteerReceived, event: pb.Event) -> None:
        self._act(event, ControlKind.STEER, steer.author, detail=steer.note, agent=steer.agent)

    def _guidance_read(self, read: pb.GuidanceRead, event: pb.Event) -> None:
        text = f"Read by {read.agent or 'the model'}"
        _follow(self._cause(event), event, text, span_id=read.span_id)

    def _task_requeued(self, moved: pb.TaskMoved, event: pb.Event) -> None:
        text = f"Task {moved.task_id} was interrupted, to start again"
        _follow(self._cause(event), event, text, task_id=moved.task_id)

    def _run_paused(self, paused: pb.RunPaused, event: pb.Event) -> None:
        item = self._act(event, ControlKind.PAUSE, paused.author, detail=paused.reason)
        self._pauses[event.run_id] = item

    def _run_unpaused(self, unpaused: pb.RunUnpaused, event: pb.Event) -> None:
        pause, cause = self._pauses.pop(event.run_id, None), self._cause(event)
        if cause and cause.kind != ControlKind.RESUME:
            _follow(cause, event, "The paused run went on")
        else:
            cause_id = pause.id if pause else ""
            self._act(event, ControlKind.RESUME, unpaused.author, cause_id=cause_id)

    def _run_cancelling(self, stop: pb.RunCancelling, event: pb.Event) -> None:
        item = self._act(event, ControlKind.CANCEL, stop.author, detail=stop.reason)
        self._stops[event.run_id] = item

    def _run_aborted(self, _: pb.RunAborted, event: pb.Event) -> None:
        _follow(self._stops.get(event.run_id), event, "The run stopped")
        self._void_requests(event)

    def _run_completed(self, _: pb.RunCompleted, event: pb.Event) -> None:
        self._void_requests(event)

    def _run_resumed(self, _: pb.RunResumed, event: pb.Event) -> None:
        self._void_requests(event)
        id, detail = f"{event.run_id}:{event.sequence}", "The run went on from its journal."
        self._add(event, id, source="rule", kind="recovery", title="Recovery", detail=detail)

    def _tasks_rewound(self, rewound: pb.TasksRewound, event: pb.Event) -> None:
        first = "".join(rewound.task_ids[:1])
        item = self._act(event, ControlKind.REWIND_TO, rewound.author, task_id=first)
        others = len(rewound.task_ids) - 1
        also = f", with {others:,} that depend{'s' * (others == 1)} on it" if others > 0 else ""
        _follow(item, event, f"Task {first} was reopened{also}", task_id=first)

    def _plan_revised(self, revised: pb.PlanRevised, event: pb.Event) -> None:
        summary = change_summary(revised)
        self._add(
            event,
            revision_id(event.run_id, revised.revision_index),
            source="rule",
            kind="revision",
            title=f"Plan revision {revised.revision_index}",
            detail=summary if self._cause(event) else f"{revised.reason} {summary}".strip(),
            revision_index=revised.revision_index,
        )

    def _approval_requested(self, asked: pb.ApprovalRequested, event: pb.Event) -> None:
        titles: dict[str, str] = {
            ApprovalKind.TOOL: f"Approval of {asked.tool}",
            ApprovalKind.TASK: f"Approval of task {asked.task_id}",
            ApprovalKind.BUDGET: "Request for more budget",
        }
        self._add(
            event,
            asked.id,
            source="rule",
            kind="approval",
            title=titles.get(asked.kind, "Question"),
            detail=asked.prompt,
            state="pending",
            agent=asked.agent,
            task_id=asked.task_id,
            span_ids=[asked.span_id] if asked.span_id else [],
            arguments_json=asked.arguments,
        )
        self._requests.setdefault(event.run_id, []).append(self.items[asked.id])

    def _approval_resolved(self, answer: pb.ApprovalResolved, event: pb.Event) -> None:
        if not (item := self.items.get(answer.id)):
            return
        item.state, item.edits_json = answer.decision, answer.arguments
        if not (text := _DECISIONS.get(answer.decision)):
            item.source, item.author = "user", answer.author
            verb = "Answered" if answer.answer else answer.decision.capitalize()
            text = verb + _by(answer.author) + (", with edits" if answer.arguments else "")
            text += f": {said}" if (said := answer.answer or answer.note) else ""
        if event.cause_id:
            self._answers[event.cause_id] = item.id
        _follow(item, event, text)

    def _budget_raised(self, raised: pb.BudgetRaised, event: pb.Event) -> None:
        limits = (f"{name} {limit:,.10g}" for name, limit in sorted(raised.budget.items()))
        _follow(self._cause(event), event, f"The budget is now {', '.join(limits)}")

    def _void_requests(self, event: pb.Event) -> None:
        for item in self._requests.pop(event.run_id, ()):
            if item.state == "pending":
                item.state = Decision.WITHDRAWN
                _follow(item, event, _DECISIONS[Decision.WITHDRAWN])


def _follow(item: Intervention | None, event: pb.Event, text: str, **about: str) -> None:
    """A response that is only repeated is told once."""
    if item is not None:
        effect, last = Effect(time_ms=event.time_unix_nano / 1e6, text=text, **about), item.effects
        if not last or (last[-1].text, last[-1].span_id) != (text, effect.span_id):
            item.effects.append(effect)


def _source(author: str) -> Literal["user", "rule"]:
    return "rule" if author.startswith(BY_RULE) else "user"


def _by(author: str) -> str:
    return f" by {author}" if author else ""
