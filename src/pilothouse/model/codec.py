"""Goals and plans to and from the messages that events carry."""

from collections.abc import Iterable, Mapping

from pilothouse.model.plan import Goal, Plan, Task, TaskEdge
from pilothouse.model.text import clean
from pilothouse.model.v1 import events_pb2 as pb


def map_from_message[V](fields: Mapping[str, V]) -> dict[str, V]:
    """Most are empty, and `dict` is slow to find that out."""
    return {key: fields[key] for key in fields} if fields else {}


def write_goals(goals: Iterable[Goal], derived: pb.GoalDerived) -> None:
    derived.SetInParent()
    for goal in goals:
        message = derived.goals.add()
        message.id, message.summary = goal.id, clean(goal.summary)
        message.has_predicate = goal.success_predicate is not None
        if goal.metadata:
            message.metadata.update(goal.metadata)


def goal_from_message(goal: pb.Goal) -> Goal:
    return Goal(goal.id, goal.summary, metadata=map_from_message(goal.metadata))


def write_plan(plan: Plan, message: pb.Plan) -> None:
    """A task's status is left out: it follows from later events."""
    message.id, message.summary, message.implicit = plan.id, clean(plan.summary), plan.implicit
    message.goal_ids.extend(plan.goal_ids)
    for task in plan.tasks:
        message.tasks.add(
            id=task.id,
            title=clean(task.title),
            description=clean(task.description),
            assignee_agent_id=task.assignee_agent_id,
            priority=task.priority,
            timeout=task.timeout,
            retries=task.retries,
            approval=task.approval,
        )
    for before, after in plan.edges:
        message.edges.add(from_task_id=before, to_task_id=after)


def plan_from_message(plan: pb.Plan) -> Plan:
    tasks = [
        Task(
            task.id,
            task.title,
            task.description,
            task.assignee_agent_id,
            priority=task.priority,
            timeout=task.timeout if task.HasField("timeout") else None,
            retries=task.retries if task.HasField("retries") else None,
            approval=task.approval,
        )
        for task in plan.tasks
    ]
    return Plan(
        id=plan.id,
        goal_ids=list(plan.goal_ids),
        tasks=tasks,
        edges=[TaskEdge(edge.from_task_id, edge.to_task_id) for edge in plan.edges],
        summary=plan.summary,
        implicit=plan.implicit,
    )
