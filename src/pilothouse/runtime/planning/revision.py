"""Turns what a planner proposes into a revision that keeps all the work that has started.

A task that stands in for one that needed approval needs it too.
"""

from collections.abc import Set
from dataclasses import replace
from typing import TYPE_CHECKING

from pilothouse.model.codec import write_plan
from pilothouse.model.drift import Finding
from pilothouse.model.errors import InvalidPlan
from pilothouse.model.plan import SATISFIED, Plan, Task, TaskEdge, TaskStatus
from pilothouse.model.session import Session
from pilothouse.model.text import clean
from pilothouse.model.v1 import events_pb2 as pb

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

_DEAD = (TaskStatus.FAILED, TaskStatus.CANCELLED)


def started(session: Session) -> set[str]:
    """The tasks that a planner who is asked now has no say over."""
    return {task.id for task in session.plan.tasks if task.status is not TaskStatus.PENDING}


def merge(session: Session, proposal: Plan, were_started: Set[str]) -> Plan:
    """The started tasks as they are, then the proposal's others. Raises `InvalidPlan`.

    One of `were_started`, when the planner was asked, may be pending again by its reply: it was
    interrupted, rewound or approved. The planner did not choose to leave it out, so it is kept.
    """
    old, fixed = session.plan, started(session) | were_started
    kept = {task.id: task for task in old.tasks if task.id in fixed}
    fresh = [
        replace(task, status=TaskStatus.PENDING) for task in proposal.tasks if task.id not in kept
    ]
    edges = [e for e in old.edges if e.to_task_id in kept and e.from_task_id in kept]
    edges += dict.fromkeys(e for e in proposal.edges if e.to_task_id not in kept)
    plan = replace(
        old,
        tasks=[*kept.values(), *fresh],
        edges=edges,
        summary=proposal.summary or old.summary,
        implicit=False,
    )
    plan.validate()
    for edge in set(edges).difference(old.edges):
        if (before := kept.get(edge.from_task_id)) and before.status in _DEAD:
            raise InvalidPlan(
                f"Task {edge.to_task_id!r} depends on {before.id!r}, which is {before.status}. "
                "Another try at it needs a new id."
            )
    return plan


def revise(run: Run, proposal: Plan, cause: Finding, were_started: Set[str] = frozenset()) -> bool:
    """Adopt a proposal, under the run's lock. False if it would change nothing."""
    session = run.session
    plan, before = merge(session, proposal, were_started), session.graph.tasks
    parents: dict[str, set[str]] = {task.id: set() for task in plan.tasks}
    for edge in plan.edges:
        parents[edge.to_task_id].add(edge.from_task_id)
    added = [task for task in plan.tasks if task.id not in before]
    removed = [task_id for task_id in before if task_id not in parents]
    failed = before.get(cause.task_id)
    replaced = [failed.id] if added and failed and failed.status is TaskStatus.FAILED else []

    # A revision can't get round an approval by dropping it, or by renaming its task.
    stands_in = any(before[task_id].approval for task_id in (*removed, *replaced))
    for task in plan.tasks:
        task.approval |= before[task.id].approval if task.id in before else stands_in
    guards = {t.id for t in (*before.values(), *added) if t.approval and t.status not in SATISFIED}
    for task in plan.tasks:
        if task.status is TaskStatus.PENDING and guards.isdisjoint(parents[task.id]):
            task.approval |= not guards.isdisjoint(session.graph.parents.get(task.id, ()))

    changed = [
        task.id
        for task in plan.tasks
        if task.id in before
        and task.status is TaskStatus.PENDING
        and (task != before[task.id] or parents[task.id] != set(session.graph.parents[task.id]))
    ]
    if not (added or removed or changed):
        return False
    revised = pb.PlanRevised(
        revision_index=session.plan.revision_index + 1,
        reason=clean(cause.detail),
        added=[task.id for task in added],
        removed=removed,
        changed=changed,
        replaced=replaced,
    )
    if run.driver:
        run.driver.approved.difference_update(changed)
    write_plan(plan, revised.plan)
    run.emit(cause.id, plan_revised=revised)
    return True


def add_task(run: Run, task: Task, after: str, cause: Finding) -> Task:
    """Append unplanned work under the first free id of the form `task.id-N`."""
    session = run.session
    number = len(session.plan.tasks) + 1
    while f"{task.id}-{number}" in session.graph.tasks:
        number += 1
    task = replace(task, id=f"{task.id}-{number}")
    edges = [*session.plan.edges, TaskEdge(after, task.id)] if after else session.plan.edges
    revise(run, Plan(tasks=[*session.plan.tasks, task], edges=edges), replace(cause, task_id=""))
    return session.graph.tasks[task.id]
