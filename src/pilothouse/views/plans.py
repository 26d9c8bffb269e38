"""A run's plan through its revisions, and how what happened departs from what was planned."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pilothouse.model.plan import TaskStatus
from pilothouse.model.text import shorten
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.store.errors import NotFound
from pilothouse.views.runs import TaskView
from pilothouse.views.shape import Shape

_FIELDS = {
    "title": "title",
    "description": "description",
    "assignee_agent_id": "agent",
    "priority": "priority",
    "timeout": "timeout",
    "retries": "retries",
    "approval": "approval",
}


class Revision(Shape):
    #: 0 is the first plan.
    index: int
    time_ms: float
    reason: str
    #: Its id among the session's interventions. Empty for the first plan.
    intervention_id: str
    added: int
    removed: int
    changed: int


class FieldChange(Shape):
    """For dependencies, only those that went and those that came."""

    name: str
    before: str
    after: str


class PlannedTask(Shape):
    id: str
    title: str
    assignee: str
    depends_on: list[str]
    #: Against the revision before.
    change: Literal["added", "removed", "changed"] | None
    changed_fields: list[FieldChange]
    #: Those of `depends_on` that the revision before did not have.
    new_dependencies: list[str]


class TaskRecord(Shape):
    """A task that any revision has had."""

    id: str
    title: str
    #: The agent that it was first planned for.
    assignee: str
    #: Each way in which its course departed from the first plan.
    departures: list[str]


class PlanHistory(Shape):
    revisions: list[Revision]
    #: The revision that `tasks` shows, with those that it removed.
    index: int
    tasks: list[PlannedTask]
    records: list[TaskRecord]


def revision_id(run_id: str, index: int) -> str:
    return f"{run_id}:revision-{index}"


def change_summary(revised: pb.PlanRevised) -> str:
    """One sentence, which names a few of the tasks."""
    named = {*revised.added[:3], *revised.changed[:3]}
    titles = {task.id: task.title for task in revised.plan.tasks if task.id in named}
    parts = []
    for verb in ("added", "removed", "changed"):
        if ids := getattr(revised, verb):
            names = ", ".join(
                f"“{shorten(titles.get(id) or id, 60).rstrip('.')}”" for id in ids[:3]
            )
            more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
            parts.append(f"{verb.capitalize()} {names}{more}.")
    return " ".join(parts)


def plan_history(
    events: Iterable[pb.Event], now: Sequence[TaskView], index: int | None = None
) -> PlanHistory:
    """`now` is the run's tasks as they stand. With no `index`, it shows the latest revision."""
    revisions, versions = [], []
    for event in events:
        if event.HasField("plan_submitted"):
            versions.append(pb.PlanRevised(plan=event.plan_submitted.plan))
        elif event.HasField("plan_revised"):
            versions.append(event.plan_revised)
        else:
            continue
        revisions.append(_revision(versions[-1], event))
    places = {revision.index: at for at, revision in enumerate(revisions)}
    if (at := places.get(max(places, default=0) if index is None else index)) is None:
        raise NotFound(f"This run's plan has no revision {index}." if places else "It has no plan.")
    return PlanHistory(
        revisions=revisions,
        index=revisions[at].index,
        tasks=list(_diff(versions[max(0, at - 1)].plan, versions[at].plan)),
        records=_records(versions, now),
    )


def _revision(version: pb.PlanRevised, event: pb.Event) -> Revision:
    index = version.revision_index
    return Revision(
        index=index,
        time_ms=event.time_unix_nano / 1e6,
        reason=version.reason if index else version.plan.summary,
        intervention_id=revision_id(event.run_id, index) if index else "",
        added=len(version.added),
        removed=len(version.removed),
        changed=len(version.changed),
    )


def _needs(plan: pb.Plan) -> dict[str, list[str]]:
    needs: dict[str, dict[str, None]] = {task.id: {} for task in plan.tasks}
    for edge in plan.edges:
        if edge.to_task_id in needs and edge.from_task_id in needs:
            needs[edge.to_task_id][edge.from_task_id] = None
    return {task_id: list(parents) for task_id, parents in needs.items()}


def _diff(before: pb.Plan, after: pb.Plan) -> Iterator[PlannedTask]:
    old, new = ({task.id: task for task in plan.tasks} for plan in (before, after))
    needed, needs = _needs(before), _needs(after)
    tasks = new | {task_id: task for task_id, task in old.items() if task_id not in new}

    def titles(ids: list[str], but: list[str]) -> str:
        left_out = set(but)
        return ", ".join(tasks[id].title or id for id in ids if id not in left_out)

    for task_id, task in tasks.items():
        was, parents = old.get(task_id, task), needs.get(task_id, needed.get(task_id, []))
        parents_before = needed.get(task_id, parents)
        fields = [
            FieldChange(name=name, before=str(getattr(was, key)), after=str(getattr(task, key)))
            for key, name in (_FIELDS.items() if was != task else ())
            if getattr(was, key) != getattr(task, key)
        ]
        if set(parents) != set(parents_before):
            gone, come = titles(parents_before, parents), titles(parents, parents_before)
            name = "depends on" if gone else "also depends on"
            fields.append(FieldChange(name=name, before=gone, after=come))
        known = set(needed.get(task_id, ()))
        yield PlannedTask(
            id=task_id,
            title=task.title or task_id,
            assignee=task.assignee_agent_id,
            depends_on=parents,
            change=_change(task_id in old, task_id in new, bool(fields)),
            changed_fields=fields,
            new_dependencies=[parent for parent in parents if parent not in known],
        )


def _change(was: bool, is_: bool, differs: bool) -> Literal["added", "removed", "changed"] | None:
    if was != is_:
        return "added" if is_ else "removed"
    return "changed" if differs else None


def _records(versions: Sequence[pb.PlanRevised], now: Sequence[TaskView]) -> list[TaskRecord]:
    records: dict[str, TaskRecord] = {}
    for at, version in enumerate(versions):
        added = set(version.added)
        for task in version.plan.tasks if added or not at else ():
            if task.id not in records:
                records[task.id] = TaskRecord(
                    id=task.id,
                    title=task.title or task.id,
                    assignee=task.assignee_agent_id,
                    departures=[],
                )
        for verb in ("added", "removed", "changed", "replaced"):
            for task_id in records.keys() & getattr(version, verb):
                said = f"{verb.capitalize()} in revision {version.revision_index}"
                records[task_id].departures.append(said)
    tasks = {task.id: task for task in now}
    for task_id in records.keys() & tasks.keys():
        record = records[task_id]
        record.departures += _departures(tasks[task_id], record.assignee, tasks)
    return list(records.values())


def _departures(task: TaskView, assignee: str, tasks: dict[str, TaskView]) -> Iterator[str]:
    if not task.attempts:
        if task.status in (TaskStatus.CANCELLED, TaskStatus.NOT_NEEDED):
            yield "Never ran"
        return
    last = task.attempts[-1]
    if assignee and last.agent and last.agent != assignee:
        yield f"Run by {last.agent}"
    if len(task.attempts) > 1:
        yield f"{len(task.attempts):,} attempts"
    for parent in (tasks[task_id] for task_id in task.depends_on):
        ended = parent.attempts[0].ended_ms if parent.attempts else None
        skipped = parent.status is TaskStatus.NOT_NEEDED
        if not skipped and (ended is None or ended > last.started_ms):
            yield f"Started before “{parent.title or parent.id}” ended"
            break
