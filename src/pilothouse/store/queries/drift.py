"""What the server knows of drift: its own findings, people's judgements, and agents' profiles."""

from typing import Any

from sqlalchemy import Connection, Row, Select, or_, select

from pilothouse.drift import Profile
from pilothouse.model.v1.events_pb2 import DriftDetected, Event, FindingDismissed
from pilothouse.store.schema import dismissals, findings, marks, profiles, traces
from pilothouse.store.state import SessionState


def findings_of(db: Connection, session: Row[Any]) -> list[Row[Any]]:
    """The server's own. From the session's first run on, drift is the runtime's to report."""
    query = select(findings).where(findings.c.trace.in_(_traces_of(session)))
    if first_run_ns := SessionState.load(session.state).first_run_ns:
        query = query.where(findings.c.raised_ns < first_run_ns)
    return list(db.execute(query.order_by(findings.c.raised_ns, findings.c.id)))


def dismissals_of(db: Connection, session: Row[Any]) -> list[Row[Any]]:
    ours = or_(dismissals.c.session == session.key, dismissals.c.trace.in_(_traces_of(session)))
    return list(db.execute(select(dismissals).where(ours)))


def events_of(db: Connection, session: Row[Any]) -> list[Event]:
    """The server's findings and the dismissals that it holds, as events of no run, in order."""
    found = []
    for row in findings_of(db, session):
        drift = DriftDetected.FromString(row.finding)
        found.append(Event(time_unix_nano=row.raised_ns, drift_detected=drift))
        if row.cleared_ns:
            drift.cleared = True
            found.append(Event(time_unix_nano=row.cleared_ns, drift_detected=drift))
    for row in dismissals_of(db, session):
        dismissed = FindingDismissed(id=row.finding, author=row.author)
        found.append(Event(time_unix_nano=row.dismissed_ns, finding_dismissed=dismissed))
    for event in found:
        event.session_id = session.id
    return sorted(found, key=lambda event: event.time_unix_nano)


def mark_of(db: Connection, session: int) -> Row[Any] | None:
    return db.execute(select(marks).where(marks.c.session == session)).first()


def all_profiles(db: Connection) -> dict[str, Profile]:
    rows = db.execute(select(profiles).order_by(profiles.c.agent))
    return {row.agent: Profile.from_json(row.profile) for row in rows}


def _traces_of(session: Row[Any]) -> Select[Any]:
    return select(traces.c.key).where(traces.c.session == session.key)
