"""An agent that routes its own work is invoked once, so a model's forecast can't be its tasks."""

from collections.abc import Sequence

from pilothouse.model.plan import Goal, Plan
from pilothouse.model.session import Session
from pilothouse.runtime.planning.planners import PassthroughPlanner, task_per_goal
from pilothouse.runtime.protocols import AgentTraits, Planner


class _WholeRequest(PassthroughPlanner):
    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        plan = task_per_goal([Goal("", session.input)])
        plan.goal_ids = [goal.id for goal in session.goals]
        return plan


def planner_for(traits: AgentTraits, planner: Planner) -> Planner:
    forecast = traits.self_directed and getattr(planner, "forecasts", False)
    return _WholeRequest() if forecast else planner
