"""An alert, its rule's action and its place in the outbox are written in one transaction."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, exists, insert, select, update

from pilothouse.ingest import controls, relayed
from pilothouse.model.control import ControlKind, ControlMessage
from pilothouse.model.ids import new_id
from pilothouse.model.masking import Masker
from pilothouse.model.session import SessionStatus as Status
from pilothouse.model.text import counted, shorten
from pilothouse.otlp.values import label
from pilothouse.server.alerts.triggers import Occurrence
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among
from pilothouse.store.errors import Conflict
from pilothouse.store.queries.alerts import DeliveryState
from pilothouse.store.schema import (
    alert_rules,
    alerts,
    deliveries,
    destinations,
    sessions,
    tags,
    traces,
)
from pilothouse.store.writer import Write
from pilothouse.views.alerts import BY_RULE, Rule

KEEP_DAYS = 90
_MAX_DETAIL = 400
_LIVE = [status.value for status in (Status.RUNNING, Status.WAITING, Status.PAUSED, Status.STALLED)]


def has_fired(db: Connection, rule_id: str, what: Occurrence) -> bool:
    same = alerts.c.rule_id == rule_id, alerts.c.subject == _subject(what)
    return bool(db.scalar(select(exists().where(*same))))


def fire(write: Write, read: Row[Any], what: Occurrence, masker: Masker) -> None:
    """Does nothing if it has fired already, or if the rule has changed since it was `read`."""
    db = write.db
    row = db.execute(_unchanged(read)).first()
    if row is None or has_fired(db, row.id, what):
        return
    rule, key = Rule.model_validate_json(row.rule), write.new_key()
    place = _session_of(db, what)
    if place is None and (what.session or what.trace):
        return
    alert = {
        "key": key,
        "rule_id": row.id,
        "rule": rule.name,
        "kind": what.when.value,
        "subject": _subject(what),
        "session": what.session,
        "trace": what.trace,
        "title": label(what.title, _MAX_DETAIL),
        "detail": label(shorten(what.detail, _MAX_DETAIL), 2 * _MAX_DETAIL),
        "agent": rule.agent or label(next(iter(what.agents), "")),
        "outcome": "" if rule.action == "notify" else _act(write, rule, what, place, masker),
        "fired_ns": write.now_ns,
        "batch": row.batch if write.now_ns < row.batch_due_ns else _post(write, row, rule, key),
    }
    db.execute(insert(alerts), alert)
    write.set(Counter.ALERT, key)
    write.set(Counter.VERSION, write.version)


def judge(write: Write, read: Row[Any], what: Occurrence | None, masker: Masker) -> None:
    """A threshold fires as it is crossed, and again only after its figure has come back down."""
    row = write.db.execute(_unchanged(read)).first()
    if row and bool(row.breached) != bool(what):
        crossed = update(alert_rules).where(alert_rules.c.key == row.key)
        write.db.execute(crossed.values(breached=int(bool(what))))
        if what:
            fire(write, read, what, masker)


def forget_old(write: Write) -> None:
    before = write.now_ns - KEEP_DAYS * 86_400 * 10**9
    write.db.execute(delete(alerts).where(alerts.c.fired_ns < before))
    write.db.execute(delete(deliveries).where(deliveries.c.due_ns < before))


def _unchanged(rule: Row[Any]) -> Select[Any]:
    return select(alert_rules).where(
        alert_rules.c.key == rule.key, alert_rules.c.since_ns == rule.since_ns
    )


def _subject(what: Occurrence) -> str:
    return label(f"{what.when} {what.subject}")


def _session_of(db: Connection, what: Occurrence) -> str | None:
    key = select(traces.c.session).where(traces.c.key == what.trace).scalar_subquery()
    query = select(sessions.c.id).where(sessions.c.key == (what.session or key))
    return db.execute(query).scalar_one_or_none()


def _post(write: Write, row: Row[Any], rule: Rule, batch: int) -> int:
    """Start a message, due once the rule's quiet time is over. Until then, alerts join it."""
    due_ns = max(write.now_ns, row.batch_due_ns + round(rule.quiet_minutes * 60e9))
    started = update(alert_rules).where(alert_rules.c.key == row.key)
    write.db.execute(started.values(batch=batch, batch_due_ns=due_ns))
    chosen = select(destinations).where(among(destinations.c.id, rule.destinations))
    for destination in write.db.execute(chosen).all():
        to = {"batch": batch, "destination": destination.key, "name": destination.name}
        pending = {"state": DeliveryState.PENDING.value, "due_ns": due_ns, "detail": ""}
        write.db.execute(insert(deliveries), to | pending | {"id": new_id()})
    return batch


def _act(write: Write, rule: Rule, what: Occurrence, place: str | None, masker: Masker) -> str:
    """A threshold is about no one session, so it acts on all that are live and have its agent."""
    live = select(sessions.c.id).where(sessions.c.status.in_(_LIVE))
    if rule.agent:
        tagged = tags.c.session == sessions.c.key, tags.c.tag == f"agent:{rule.agent}"
        live = live.where(exists().where(*tagged))
    sent, refusals = 0, defaultdict[str, int](int)
    for session_id in [place] if place else write.db.scalars(live).all():
        message = ControlMessage(
            ControlKind(rule.action),
            note=what.title,
            run_id=what.run_id,
            author=BY_RULE + rule.name,
        )
        try:
            relayed.send(write, session_id, controls.seal(message, masker))
            sent += 1
        except Conflict as refusal:
            refusals[str(refusal)] += 1

    def whom(count: int) -> str:
        return "the session" if place else counted(count, "session")

    told = [f"Told {whom(sent)} to {rule.action}."] if sent else []
    told += [f"Could not {rule.action} {whom(n)}. {why}" for why, n in refusals.items()]
    return " ".join(told) or f"There was no live session to {rule.action}."
