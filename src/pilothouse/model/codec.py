"""Goals and plans to and from the messages that events carry."""

from collections.abc import Mapping

from pilothouse.model.plan import Goal, Plan, Task, TaskEdge
from pilothouse.model.text import clean
from pilothouse.model.v1 import events_pb2 as pb


def map_from_message[V](fields: Mapping[str, V]) -> dict[str, V]:
    """Most are empty, and `dict` is slow to find that out."""
    return {key: fields[key] for key in fields} if fields else {}


def goal_to_message(goal: Goal) -> pb.Goal:
    return pb.Goal(
        id=goal.id,
        summary=clean(goal.summary),
        metadata=goal.metadata or None,
        has_predicate=goal.success_predicate is not None,
    )


def goal_from_message(goal: pb.Goal) -> Goal:
    return Goal(goal.id, goal.summary, metadata=map_from_message(goal.metadata))


def plan_to_message(plan: Plan) -> pb.Plan:
    """A task's status is left out: it follows from later events."""
    message = pb.Plan(
        id=plan.id, goal_ids=plan.goal_ids, summary=clean(plan.summary), implicit=plan.implicit
    )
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
    return message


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
