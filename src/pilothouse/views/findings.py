"""Findings, each as it now stands, from the events that raised, repeated and cleared them."""

from collections.abc import Iterable

from pilothouse.model.drift import Severity
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.views.shape import Shape


class FindingView(Shape):
    id: str
    #: Empty if the server found it.
    run_id: str
    kind: str
    severity: str
    detail: str
    agent: str
    task_id: str
    count: int
    span_ids: list[str]
    raised_ms: float
    cleared_ms: float | None = None
    #: Who called it a false alarm, if anyone did.
    dismissed_by: str | None = None
    #: It is a warning that has neither cleared nor been dismissed.
    stands: bool


def finding_views(events: Iterable[Event]) -> list[FindingView]:
    """Oldest first."""
    first: dict[str, Event] = {}
    latest: dict[str, Event] = {}
    dismissed: dict[str, str] = {}
    for event in events:
        if event.HasField("drift_detected"):
            first.setdefault(event.drift_detected.id, event)
            latest[event.drift_detected.id] = event
        elif event.HasField("finding_dismissed"):
            dismissed.setdefault(event.finding_dismissed.id, event.finding_dismissed.author)
    views = [_view(first[name], latest[name], dismissed.get(name)) for name in first]
    return sorted(views, key=lambda view: view.raised_ms)


def _view(first: Event, latest: Event, dismissed_by: str | None) -> FindingView:
    drift = latest.drift_detected
    return FindingView(
        id=drift.id,
        run_id=first.run_id,
        kind=drift.kind,
        severity=drift.severity,
        detail=drift.detail,
        agent=drift.agent,
        task_id=drift.task_id,
        count=drift.count,
        span_ids=list(drift.span_ids),
        raised_ms=first.time_unix_nano / 1e6,
        cleared_ms=latest.time_unix_nano / 1e6 if drift.cleared else None,
        dismissed_by=dismissed_by,
        stands=drift.severity != Severity.INFO and not drift.cleared and dismissed_by is None,
    )
