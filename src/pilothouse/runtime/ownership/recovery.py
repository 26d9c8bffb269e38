"""Brings a run back from its journal.

Spent budget and unread steers carry over, and open requests are asked afresh. A task that was
reported complete, but whose agent had not returned, has only its summary.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import takewhile

from pilothouse.model.errors import JournalError, UsageError
from pilothouse.model.plan import Goal
from pilothouse.model.reducer import replay
from pilothouse.model.session import Session, Turn
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.conversations import MAX_TURNS
from pilothouse.runtime.protocols import GoalDeriver
from pilothouse.sinks.base import EventSink, SpanSink
from pilothouse.sinks.journal import Journal


def take_over(journal: Journal, run_id: str | None, claims: ExitStack) -> list[Event]:
    """Lock a run, by default the journal's last, and give its events."""
    runs = journal.runs()
    if not runs or (run_id and run_id not in runs):
        raise JournalError(f"The journal {journal.path} holds no run {run_id or 'to resume'}.")
    run_id = run_id or runs[-1]
    _claim(journal, run_id, claims)
    events = journal.read(run_id)
    for expected, event in enumerate(events):
        if event.sequence != expected:
            raise JournalError(
                f"The journal {journal.path} is damaged: run {run_id} has event {event.sequence} "
                f"where {expected} should be."
            )
    return events


def earlier_turns(journal: Journal, session: Session) -> list[Turn]:
    """The words of the session's finished runs before this one. A journal holds no transcripts."""
    before = [*takewhile(session.run_id.__ne__, journal.runs(session.id))][-MAX_TURNS:]
    earlier = (replay(journal.read(run_id)) for run_id in before)
    return [Turn(run.input, run.output, not run.stop_cause) for run in earlier if run.finished]


def catch_up(sink: EventSink, events: Sequence[Event], claims: ExitStack) -> None:
    """Give another journal, or the console, what the crash may have kept from it."""
    if isinstance(sink, Journal):
        _claim(sink, events[0].run_id, claims)
        held = len(sink.read(events[0].run_id))
        if held > len(events):
            raise JournalError(f"The journal {sink.path} is further along. Resume from that one.")
        events = events[held:]
    if isinstance(sink, Journal | SpanSink):
        for event in events:
            sink.write(event)


async def restore_predicates(
    session: Session, events: Sequence[Event], source: Sequence[Goal] | GoalDeriver
) -> None:
    needed = {
        goal.id for event in events for goal in event.goal_derived.goals if goal.has_predicate
    }
    if not needed:
        return
    goals = source if isinstance(source, Sequence) else await source.derive(session)
    predicates = {goal.id: goal.success_predicate for goal in goals}
    for goal in session.goals:
        goal.success_predicate = predicates.get(goal.id)
        if goal.id in needed and goal.success_predicate is None:
            raise UsageError(
                f"Goal {goal.id!r} has a success predicate, which a journal can't hold. "
                "Give it again: resume(path, goals=[...])."
            )


def _claim(journal: Journal, run_id: str, claims: ExitStack) -> None:
    journal.claim(run_id)
    claims.callback(journal.release, run_id)
