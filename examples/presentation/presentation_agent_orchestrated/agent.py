"""Orchestrated: the same team against a plan, which the console shows as the agents work it."""

from itertools import pairwise

from google.adk.apps import App
from presentation_agent.model import ScriptedLlm, chosen_model
from presentation_agent.team import build_team

import pilothouse
from pilothouse import ClientConfig, Plan, StaticPlanner, Task, TaskEdge
from pilothouse.adapters.adk import WrappedAgent


def build_runner(mock: bool = False, **options) -> WrappedAgent:
    """With `mock`, the model is the script, at full speed. `options` are those of `wrap`."""
    model = ScriptedLlm() if mock else chosen_model()
    if isinstance(model, ScriptedLlm):  # a real model makes its own plan
        options.setdefault("planner", StaticPlanner(_fixed_plan()))
    return pilothouse.wrap(build_team(model), **options)


def _fixed_plan() -> Plan:
    tasks = [
        Task("research", "Gather notes", assignee_agent_id="researcher"),
        Task("build", "Write the slides", assignee_agent_id="web_developer"),
        Task("review", "Review the deck", assignee_agent_id="reviewer"),
        Task("mend", "Mend what the review found", assignee_agent_id="debugger"),
    ]
    edges = [TaskEdge(before.id, after.id) for before, after in pairwise(tasks)]
    return Plan(tasks=tasks, edges=edges, summary="Research, write, review and mend a deck")


app = App(
    name="presentation_agent_orchestrated",
    root_agent=pilothouse.observe(build_runner(), config=ClientConfig.from_environ()),
)
