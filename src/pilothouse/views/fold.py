"""A run's events folded by the shared reducer, and the history that its state leaves out."""

import logging
from dataclasses import dataclass

from pilothouse.model import reducer
from pilothouse.model.drift import Severity
from pilothouse.model.plan import ACTIVE
from pilothouse.model.session import Session
from pilothouse.model.v1.events_pb2 import ApprovalRequested, ApprovalResolved, Event
from pilothouse.otlp.values import label

log = logging.getLogger(__name__)

_MOVES_MANY = ("run_resumed", "run_completed", "run_aborted", "tasks_rewound")
_STORY = ("run_", "plan_", "drift_", "approval_")


@dataclass(slots=True)
class Stretch:
    agent: str
    start_ns: int
    end_ns: int = 0


@dataclass(slots=True)
class Request:
    asked: ApprovalRequested
    asked_ns: int
    resolution: ApprovalResolved | None = None


class RunFold:
    """Give it events in sequence. It passes over gaps, since a client may have dropped some."""

    def __init__(self) -> None:
        self.session = Session()
        self.count = 0
        self.last_sequence = -1
        self.started_ns = 0
        self.ended_ns = 0
        #: As hex. It has a new one each time that it is resumed.
        self.trace_ids: list[str] = []
        #: By task id: when it ran, and its latest progress report.
        self.stretches: dict[str, list[Stretch]] = {}
        self.details: dict[str, str] = {}
        self.requests: dict[str, Request] = {}
        self.open_drift: set[str] = set()
        #: The few events from which interventions and the plan's history are told.
        self.story: list[Event] = []
        self._running: set[str] = set()

    @property
    def title(self) -> str:
        goals = self.session.goals
        return goals[0].summary if goals else self.session.input

    @property
    def labels(self) -> dict[str, str]:
        return {label(name): label(value) for name, value in self.session.labels.items()}

    def apply(self, event: Event) -> None:
        self.count += 1
        self.last_sequence = event.sequence
        if self.session.finished:
            return
        before_ns, now = self.session.updated_ns, event.time_unix_nano or 1
        plan = self.session.plan
        try:
            reducer.apply(self.session, event)
        except KeyError as error:
            self.session.plan = plan  # The one that its graph was built from.
            log.warning("Run %s has a plan that names an unknown task, %s.", event.run_id, error)
        self.started_ns = self.started_ns or now
        self.ended_ns = now if self.session.finished else 0
        if kind := event.WhichOneof("payload"):
            self._note(kind, event, now)
            if event.cause_id or kind.startswith(_STORY):
                self.story.append(event)
            if kind in _MOVES_MANY:
                # A resumed run's tasks stopped when its process did, not when the next began.
                self._close(set(self._running), before_ns if kind == "run_resumed" else now)
            elif kind.startswith("task_"):
                self._close(self._running & {getattr(event, kind).task_id}, now)

    def _note(self, kind: str, event: Event, now: int) -> None:
        match kind:
            case "run_started" | "run_resumed" if trace_id := getattr(event, kind).trace_id:
                self.trace_ids.append(trace_id[:16].hex())
            case "task_started" if (task_id := event.task_started.task_id) not in self._running:
                self._running.add(task_id)
                stretch = Stretch(event.task_started.agent, now)
                self.stretches.setdefault(task_id, []).append(stretch)
            case "task_progress":
                self.details[event.task_progress.task_id] = event.task_progress.detail
            case "approval_requested":
                asked = event.approval_requested
                self.requests[asked.id] = Request(asked, now)
            case "approval_resolved" if request := self.requests.get(event.approval_resolved.id):
                request.resolution = request.resolution or event.approval_resolved
            case "finding_dismissed":
                self.open_drift.discard(event.finding_dismissed.id)
            case "drift_detected":
                drift = event.drift_detected
                if drift.cleared or drift.severity == Severity.INFO:
                    self.open_drift.discard(drift.id)
                elif drift.id not in self.session.dismissed:
                    self.open_drift.add(drift.id)

    def _close(self, task_ids: set[str], now: int) -> None:
        for task_id in task_ids:
            task = self.session.graph.tasks.get(task_id)
            if self.ended_ns or (task and task.status not in ACTIVE):
                self._running.remove(task_id)
                self.stretches[task_id][-1].end_ns = now
