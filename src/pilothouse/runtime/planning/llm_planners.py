"""A goal deriver and a planner that ask a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pilothouse.model.drift import DriftKind, Finding
from pilothouse.model.errors import PlanningError
from pilothouse.model.plan import Goal, Plan, Task, TaskEdge, TaskStatus
from pilothouse.model.session import Session
from pilothouse.model.text import clean, shorten, to_json
from pilothouse.runtime.planning.asking import Asker, CallLLM
from pilothouse.runtime.planning.planners import LiteralGoalDeriver, task_per_goal
from pilothouse.runtime.planning.revision import merge, started

logger = logging.getLogger("pilothouse")

MAX_GOALS = 20
MAX_TASKS = 200

GOAL_PROMPT = """\
You turn a user's request into the goals that would satisfy it. A goal is an outcome, not a step. \
Most requests have one. Keep every requirement that the user stated, and add none.
Reply with only this JSON: {"goals": [{"summary": "..."}]}"""

_PLAN_FORMAT = """\
{"summary": "...", "tasks": [{"id": "short_id", "title": "...", "description": "...", \
"assignee": "one of the agents", "depends_on": ["ids of the tasks whose output it needs"]}]}"""

PLAN_PROMPT = f"""\
You plan work for a team of agents. Use as few tasks as the goals need. Write each description so \
that its agent can act on it alone. Tasks that don't depend on each other may run at once.
Reply with only this JSON: {_PLAN_FORMAT}"""

REFINE_PROMPT = f"""\
You revise the plan of a team of agents after something has happened. Change as little as will do. \
List every task that is still to be started, and no other: a pending task that you leave out is \
dropped. Tasks may depend on running or completed tasks, never on failed or cancelled ones. To try \
a failed task again, add a task with a new id, and make those that waited for it wait for that.
Reply with only this JSON: {_PLAN_FORMAT}"""


class LLMGoalDeriver:
    """If no reply can be used, the user's words are the goal."""

    def __init__(
        self,
        call_llm: CallLLM,
        model: str = "",
        *,
        system_prompt: str = GOAL_PROMPT,
        attempts: int = 3,
        timeout: float = 120,
    ) -> None:
        self._system_prompt = system_prompt
        self._asker = Asker(
            call_llm=call_llm, model=model, lane="planner", attempts=attempts, timeout=timeout
        )

    async def derive(self, session: Session) -> list[Goal]:
        try:
            return await self._asker.ask(self._system_prompt, _request(session), "goals", _goals)
        except PlanningError as error:
            logger.warning("The request itself is taken as the goal. %s", error)
            return await LiteralGoalDeriver().derive(session)


class LLMPlanner:
    """With no usable reply, a first plan is one task per goal, and a later one stays as it is."""

    #: An agent that routes its own work may leave a task of this plan out, and still succeed.
    forecasts = True

    def __init__(
        self,
        call_llm: CallLLM,
        model: str = "",
        *,
        system_prompt: str = PLAN_PROMPT,
        refine_prompt: str = REFINE_PROMPT,
        attempts: int = 3,
        timeout: float = 120,
    ) -> None:
        self._system_prompt, self._refine_prompt = system_prompt, refine_prompt
        self._asker = Asker(
            call_llm=call_llm, model=model, lane="planner", attempts=attempts, timeout=timeout
        )

    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        def read(reply: dict[str, Any]) -> Plan:
            plan = _plan(reply, session, agents)
            if not plan.tasks:
                raise ValueError("It has no tasks.")
            plan.validate()
            return plan

        prompt = _brief(session, agents)
        try:
            return await self._asker.ask(self._system_prompt, prompt, "tasks", read)
        except PlanningError as error:
            logger.warning("Going on with one task for each goal. %s", error)
            return task_per_goal(session.goals)

    async def refine(self, session: Session, agents: Sequence[str], cause: Finding) -> Plan | None:
        were_started = started(session)

        def read(reply: dict[str, Any]) -> Plan:
            plan = _plan(reply, session, agents)
            _check_revision(plan, session, cause, were_started)
            return plan

        what = "The operator says" if cause.kind is DriftKind.USER_STEER else "What happened"
        tasks = "\n".join(_state(task, session) for task in session.plan.tasks)
        prompt = f"{_brief(session, agents)}\n\nThe plan now:\n{tasks}\n\n{what}: {cause.detail}"
        return await self._asker.ask(self._refine_prompt, prompt, "tasks", read)


def _request(session: Session) -> str:
    earlier = "".join(
        f"Earlier, the user said: {shorten(turn.input, 1000)}\n"
        f"The answer was: {shorten(turn.output, 1000) if turn.success else '(none: it failed)'}\n\n"
        for turn in session.history[-3:]
    )
    return f"{earlier}Request: {session.input}"


def _brief(session: Session, agents: Sequence[str]) -> str:
    goals = "\n".join(f"- {goal.summary}" for goal in session.goals)
    return f"{_request(session)}\n\nGoals:\n{goals}\n\nAgents: {to_json(list(agents))}"


def _state(task: Task, session: Session) -> str:
    outcome = session.completed_results.get(task.id) or session.task_reasons.get(task.id)
    fields = {
        "id": task.id,
        "status": task.status,
        "title": task.title,
        "description": task.description,
        "assignee": task.assignee_agent_id,
        "depends_on": session.graph.parents[task.id],
    }
    return to_json(fields | {"outcome": shorten(outcome, 500)} if outcome else fields)


def _items(reply: dict[str, Any], key: str, most: int) -> list[Any]:
    items = reply.get(key) or []
    if not isinstance(items, list):
        raise ValueError(f'"{key}" must be a list.')
    if len(items) > most:
        raise ValueError(f'"{key}" has {len(items)} items; the limit is {most}.')
    return items


def _text(value: object, what: str) -> str:
    if value is not None and not isinstance(value, str | int):
        raise ValueError(f"{what} must be a string.")
    return "" if value is None else clean(str(value)).strip()


def _field(item: object, *keys: str) -> str:
    if not isinstance(item, dict):
        raise ValueError(f"{shorten(to_json(item), 80)} must be an object.")
    return next((_text(item[key], f'"{key}"') for key in keys if key in item), "")


def _goals(reply: dict[str, Any]) -> list[Goal]:
    items = _items(reply, "goals", MAX_GOALS)
    summaries = [
        clean(item) if isinstance(item, str) else _field(item, "summary") for item in items
    ]
    if not summaries or not all(summary.strip(" .") for summary in summaries):
        raise ValueError('It needs at least one goal, each with a "summary".')
    return [Goal(f"g{number}", summary) for number, summary in enumerate(summaries, start=1)]


def _plan(reply: dict[str, Any], session: Session, agents: Sequence[str]) -> Plan:
    plan = Plan(tasks=[], summary=_field(reply, "summary"), goal_ids=[g.id for g in session.goals])
    for item in _items(reply, "tasks", MAX_TASKS):
        task_id, title = _field(item, "id"), _field(item, "title")
        assignee = _field(item, "assignee", "assignee_agent_id") if len(agents) > 1 else agents[0]
        if not title.strip(" ."):
            raise ValueError(f'Task {task_id!r} needs a "title".')
        if assignee and assignee not in agents:
            raise ValueError(f"Task {task_id!r} is for {assignee!r}, who is not one of the agents.")
        # What the model is not shown of a task, such as its timeout, carries over.
        task = session.graph.tasks.get(task_id) or Task(task_id)
        description = _field(item, "description")
        plan.tasks.append(
            replace(task, title=title, description=description, assignee_agent_id=assignee)
        )
        parents = _items(item, "depends_on", MAX_TASKS)
        plan.edges += [TaskEdge(_text(parent, "A dependency"), task_id) for parent in parents]
    for edge in _items(reply, "edges", MAX_TASKS**2):  # a replaced prompt may ask for these
        plan.edges.append(TaskEdge(_field(edge, "from_task_id"), _field(edge, "to_task_id")))
    return plan


def _check_revision(plan: Plan, session: Session, cause: Finding, were_started: set[str]) -> None:
    merged, known = merge(session, plan, were_started), session.graph.tasks
    pending = {task.id for task in merged.tasks if task.status is TaskStatus.PENDING}
    failed = known.get(cause.task_id)
    if failed and failed.status is TaskStatus.FAILED:
        stuck = [e for e in merged.edges if e.from_task_id == failed.id and e.to_task_id in pending]
        reused = any(task.id == failed.id for task in plan.tasks) and pending <= known.keys()
        if stuck or reused:
            raise ValueError(f"Task {failed.id!r} has failed. Another try at it needs a new id.")
