"""The object that users hold: six primitives, and `run`."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self, Unpack

from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Goal
from pilothouse.model.reducer import replay
from pilothouse.model.session import Turn
from pilothouse.model.text import clean, suggestion
from pilothouse.runtime.conversations import Conversations
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.execution.conduct import conduct
from pilothouse.runtime.execution.scheduler import SequentialExecutor
from pilothouse.runtime.gated import TOOL_NAMES
from pilothouse.runtime.ownership import recovery
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.planning.planners import LiteralGoalDeriver, PassthroughPlanner
from pilothouse.runtime.policy import Policy, PolicyOptions
from pilothouse.runtime.protocols import (
    AgentAdapter,
    AgentTraits,
    ExecutionOutcome,
    Executor,
    GoalDeriver,
    Planner,
)
from pilothouse.runtime.reporting import reporting_tools
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.runtime.steering.steerer import DefaultSteerer, Steerer
from pilothouse.runtime.watch import Watch
from pilothouse.runtime.wiring import Wiring, require
from pilothouse.sinks.base import EventSink
from pilothouse.sinks.journal import Journal, StrPath
from pilothouse.sinks.readers import open_journal


class RunnerOptions(PolicyOptions, total=False):
    """The keyword arguments of `Runner`, which `wrap` passes on."""

    planner: Planner | None
    executor: Executor | None
    goal_deriver: GoalDeriver | None
    steerer: Steerer | None
    sinks: Sequence[EventSink] | None
    control: ControlChannel | None
    max_task_invocations: int | None
    drift_self_reporting: bool | Collection[str]


class Runner:
    """Runs an agent against goals and a plan. One runner can serve many runs at once."""

    def __init__(
        self,
        agent: AgentAdapter,
        planner: Planner | None = None,
        executor: Executor | None = None,
        *,
        goal_deriver: GoalDeriver | None = None,
        steerer: Steerer | None = None,
        sinks: Sequence[EventSink] | None = None,
        control: ControlChannel | None = None,
        max_task_invocations: int | None = None,
        drift_self_reporting: bool | Collection[str] = False,
        **policy: Unpack[PolicyOptions],
    ) -> None:
        if not isinstance(agent, AgentAdapter):
            raise UsageError(f"{agent!r} is not an AgentAdapter. Use pilothouse.wrap(agent).")
        self.agent = agent
        self.planner = planner or PassthroughPlanner()
        self.executor = executor or SequentialExecutor()
        self.goal_deriver = goal_deriver or LiteralGoalDeriver()
        require("planner", self.planner, "generate")
        require("executor", self.executor, "run")
        require("goal deriver", self.goal_deriver, "derive")
        self.max_task_invocations = max_task_invocations
        self.traits: AgentTraits = getattr(agent, "traits", AgentTraits())
        self.reporting_tools = reporting_tools(drift_self_reporting)
        self._wiring = Wiring(sinks or (), control, steerer or DefaultSteerer(), Policy(**policy))
        if sink := getattr(self.executor, "sink", None):
            self.sinks.append(sink)
        self._conversations = Conversations()
        check_enforceable(self._wiring.policy, self.traits)

    @property
    def sinks(self) -> list[EventSink]:
        """A sink that is added here gets the runs that start afterwards."""
        return self._wiring.sinks

    @property
    def control(self) -> ControlChannel | None:
        return self._wiring.control

    @property
    def steerer(self) -> Steerer:
        return self._wiring.steerer

    @property
    def policy(self) -> Policy:
        return self._wiring.policy

    @property
    def name(self) -> str:
        """The agent that takes the tasks that name nobody."""
        return next(iter(self.agent.available_agents), "agent")

    async def run(
        self,
        user_input: str | Sequence[Goal],
        *,
        session_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        **options: object,
    ) -> ExecutionOutcome:
        """Work on a request, or on ready-made goals. A failure is an outcome, not an exception.

        Runs with one `session_id` share a conversation. `options` are for the agent's framework.
        """
        for name in options:
            if name not in self.traits.options:
                hint = suggestion(name, ["session_id", "labels", *self.traits.options])
                raise TypeError(f"run() got an unexpected keyword argument {name!r}.{hint}")
        source: Sequence[Goal] | GoalDeriver = self.goal_deriver
        if not isinstance(user_input, str):
            source = _checked_goals(user_input)
            user_input = "\n".join(goal.summary for goal in source)
        if not session_id and self.traits.session_of:
            session_id = self.traits.session_of(options)
        run = self._wiring.start(
            user_input,
            agent=self.name,
            session_id=session_id,
            labels=labels,
            unsupported=self.traits.unsupported,
        )
        run.session.state.update(options)
        if session_id or self._wiring.session_id:
            run.session.history = self._conversations.history(run.session.id)
        return await self._conduct(run, source)

    def run_sync(self, user_input: str | Sequence[Goal], **options: Any) -> ExecutionOutcome:
        """`run`, for a program with no event loop."""
        return asyncio.run(self.run(user_input, **options))

    async def resume(
        self,
        path: StrPath,
        *,
        run_id: str | None = None,
        goals: Sequence[Goal] | None = None,
        **options: object,
    ) -> ExecutionOutcome:
        """Continue a journal's last run, or the one named. A finished run just gives its outcome.

        Raises `JournalError` if the journal can't be read, or the run is still going elsewhere.
        If nobody says whether to repeat a tool call, the run stays open for another try.
        """
        opened = open_journal(path)
        journals = (sink for sink in self.sinks if isinstance(sink, Journal))
        journal = next((j for j in journals if j.path.resolve() == opened.path.resolve()), opened)
        try:
            with ExitStack() as claims:
                events = recovery.take_over(journal, run_id, claims)
                session = replay(events)
                for sink in self.sinks:
                    if sink is not journal:
                        recovery.catch_up(sink, events, claims)
                if session.finished:
                    return ExecutionOutcome.of(session)
                source = goals or self.goal_deriver
                await recovery.restore_predicates(session, events, source)
                session.state.update(options)
                if not self._conversations.history(session.id):
                    for turn in recovery.earlier_turns(journal, session):
                        self._conversations.add(session.id, turn)
                session.history = self._conversations.history(session.id)
                run = self._wiring.connect(session, [journal] if journal is opened else [])
                run.begin(None)
                return await self._conduct(run, source)
        finally:
            await opened.close()

    def watch(
        self,
        title: str,
        *,
        session_id: str | None = None,
        labels: Mapping[str, object] | None = None,
    ) -> Watch:
        """A run around the caller's own code, with this runner's sinks, controls and limits."""
        return Watch(
            self._wiring,
            title,
            agent=self.name,
            session_id=session_id,
            labels=labels,
            unsupported=self.traits.unsupported,
        )

    async def close(self) -> None:
        """Flush and close every sink, within a bounded time."""
        await self._wiring.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _conduct(self, run: Run, goals: Sequence[Goal] | GoalDeriver) -> ExecutionOutcome:
        session = run.session
        run.resumable = run.gate.owner is run.calls  # a run within another starts over with it
        limit = self.max_task_invocations
        job = Job(run, self.agent, self.traits, self.planner, self.reporting_tools, limit)
        try:
            outcome = await getattr(self.executor, "conduct", conduct)(job, goals, self.executor)
        finally:
            succeeded, transcript = session.stop_cause is None, clean(session.transcript)
            turn = Turn(session.input, session.output, succeeded, transcript)
            self._conversations.add(session.conversation_id, turn)
        await self._wiring.catch_up()
        return outcome


def _checked_goals(goals: object) -> list[Goal]:
    listed = [goals] if isinstance(goals, Goal) else goals
    if isinstance(listed, Sequence) and listed and all(isinstance(g, Goal) for g in listed):
        return list(listed)
    raise UsageError(
        f"run takes a string or a list of Goals, not {type(goals).__name__}. For other input, such "
        "as images, call the agent itself inside `async with runner.watch(title)`."
    )


def check_enforceable(policy: Policy, traits: AgentTraits) -> None:
    """Refuse a safety option that this agent could slip past, and flag one that may be a typo."""
    wanted = [*(policy.budget.limits if policy.budget else ()), *(["approve"] * bool(policy.rules))]
    for option in wanted:
        if reason := traits.unsupported.get(option):
            raise UsageError(f"{option!r} can't be enforced for this agent: {reason}")
    if problem := policy.unenforceable(traits.hosted_tools):
        raise UsageError(problem)
    for name in set(traits.not_tools).difference(traits.tool_names or (), TOOL_NAMES):
        if name in policy.rules:
            raise UsageError(
                f"approve={name!r} names a part of the agent that is not a tool, so it would run "
                "unheld. Put @pilothouse.tool on its function, or name a tool that it calls."
            )
    if traits.tool_names is not None:
        policy.check_tools({*traits.tool_names, *TOOL_NAMES})
