"""Goal derivers and planners that need no model."""

from collections.abc import Sequence
from itertools import pairwise

from pilothouse.model.drift import Finding
from pilothouse.model.plan import Goal, Plan, Task, TaskEdge
from pilothouse.model.session import Session
from pilothouse.model.text import shorten


class LiteralGoalDeriver:
    """The user's words are the one goal."""

    async def derive(self, session: Session) -> list[Goal]:
        return [Goal("g1", session.input)]


class PassthroughPlanner:
    """Gives the plan that it was given or, with none, one task for each goal. It never revises."""

    def __init__(self, plan: Plan | None = None) -> None:
        if plan:
            plan.validate()
        self.plan = plan

    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        return self.plan or task_per_goal(session.goals)

    async def refine(self, session: Session, agents: Sequence[str], cause: Finding) -> Plan | None:
        return None


class StaticPlanner(PassthroughPlanner):
    """Always gives `plan`. Raises `InvalidPlan`, naming the task, if that can't be run."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)


def task_per_goal(goals: Sequence[Goal]) -> Plan:
    """Each goal in its own words, in order."""
    tasks = [
        Task(f"t{number}", shorten(goal.summary, 200), goal.summary)
        for number, goal in enumerate(goals, start=1)
    ]
    edges = [TaskEdge(before.id, after.id) for before, after in pairwise(tasks)]
    return Plan(tasks=tasks, edges=edges, goal_ids=[goal.id for goal in goals], implicit=True)
