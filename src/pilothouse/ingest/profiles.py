"""Learning an agent's profile from its stored sessions, and choosing the profile for a trace."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import Connection, delete, exists, select

from pilothouse.drift import Profile, Step, calibrate
from pilothouse.drift.calibration import runs_needed
from pilothouse.ingest.upkeep import steps
from pilothouse.model.session import SessionStatus
from pilothouse.model.text import counted, suggestion
from pilothouse.store.dialect import upsert
from pilothouse.store.errors import Conflict, NotFound
from pilothouse.store.schema import marks, profiles, sessions, tags, traces
from pilothouse.store.state import Tally
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: It learns from the latest so many good runs.
MAX_RUNS = 1000

_SAVE = upsert(profiles, update=["profile"])


def profile_for(known: Mapping[str, Profile], tally: Tally) -> Profile | None:
    """That of the trace's first agent to have one. Before its agents are known, it has none."""
    named = known.keys() & tally.lanes.keys()
    return known[min(named, key=lambda agent: (tally.lanes[agent][0], agent))] if named else None


def learn(store: Store, agent: str, false_alarm_rate: float, *, marked_only: bool) -> Profile:
    """A run is a finished trace in which the agent worked. It blocks, and stores nothing.

    A run is good if its session is marked so or, unless `marked_only`, if it has no mark and
    neither it nor its session failed.
    """
    profile = calibrate(
        ((run, True) for run in _good_runs(store, agent, marked_only)), false_alarm_rate
    )
    if profile.bound is None:
        which = "in sessions marked good" if marked_only else "completed, or marked good"
        raise Conflict(
            f"{agent!r} has {counted(profile.good_runs, 'good run')} ({which}). A false-alarm "
            f"rate of {100 * false_alarm_rate:g}% takes at least {runs_needed(false_alarm_rate)}."
        )
    return profile


def save(write: Write, agent: str, profile: Profile) -> None:
    _SAVE.run_many(write.db, [(agent, profile.to_json())])


def forget(write: Write, agent: str) -> None:
    if not write.db.execute(delete(profiles).where(profiles.c.agent == agent)).rowcount:
        raise NotFound(f"There is no profile for {agent!r}.")


def _good_runs(store: Store, agent: str, marked_only: bool) -> Iterator[Iterator[Step]]:
    with store.snapshot() as db:
        keys = _good_traces(db, agent, marked_only)
    for key in keys:
        # One short read for each, so that a long calibration holds no deleted data on disk.
        with store.snapshot() as db:
            if rows := steps.ended(db, key, store.writer.records):
                yield steps.steps(db, key, rows)


def _good_traces(db: Connection, agent: str, marked_only: bool) -> list[int]:
    worked = tags.c.tag == f"agent:{agent}"
    if not db.scalar(select(exists().where(worked))):
        names = select(tags.c.tag).where(tags.c.tag.startswith("agent:")).distinct().limit(1000)
        hint = suggestion(agent, (tag.removeprefix("agent:") for tag in db.scalars(names)))
        raise NotFound(f"No stored session has an agent named {agent!r}.{hint}")
    joined = traces.join(sessions, sessions.c.key == traces.c.session).outerjoin(
        marks, marks.c.session == sessions.c.key
    )
    query = select(traces.c.key, traces.c.tally, sessions.c.status, marks.c.mark)
    query = query.select_from(joined).where(
        sessions.c.key.in_(select(tags.c.session).where(worked))
    )
    with db.execute(query.order_by(traces.c.key.desc())) as rows:
        return list(
            islice((row.key for row in rows if _is_good(row, agent, marked_only)), MAX_RUNS)
        )


def _is_good(row: Any, agent: str, marked_only: bool) -> bool:
    tally = Tally.load(row.tally)
    if agent not in tally.lanes or tally.status == SessionStatus.RUNNING:
        return False
    if row.mark or marked_only:
        return bool(row.mark == "good")
    return bool(tally.status == row.status == SessionStatus.COMPLETED)
