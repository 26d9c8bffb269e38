"""The launched runs of one dispatcher: it starts them, and continues those of the one before."""

import asyncio
import contextvars
import itertools
import logging
from collections.abc import Coroutine
from typing import Any

from sqlalchemy import Connection

from pilothouse.ingest.intake import Intake
from pilothouse.model.errors import PilothouseError, StopCause, UsageError
from pilothouse.model.plan import ACTIVE, Goal, TaskStatus
from pilothouse.model.reducer import replay
from pilothouse.model.session import Turn
from pilothouse.model.text import suggestion
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.background import Background
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.execution.conduct import conduct
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.planning.planners import PassthroughPlanner
from pilothouse.runtime.policy import Budget, Policy
from pilothouse.runtime.protocols import AgentTraits
from pilothouse.runtime.steering.steerer import DefaultSteerer
from pilothouse.runtime.wiring import Wiring
from pilothouse.server.agents import Agents
from pilothouse.server.launches.history import Ended, History
from pilothouse.server.launches.letters import Change, Launch, Launched
from pilothouse.server.launches.progress import Progress
from pilothouse.server.launches.record import Record, Tenure
from pilothouse.server.settings import Settings
from pilothouse.sinks.base import SpanSink
from pilothouse.store.errors import Conflict, NotFound, Unavailable
from pilothouse.store.queries import launches
from pilothouse.store.store import WRITE_DEADLINE, Store
from pilothouse.workers.pool import Pool
from pilothouse.workers.scheduler import PoolExecutor, Unassigned, reassign

log = logging.getLogger(__name__)


MAX_RUNS = 5000


class Runs:
    """For the server's event loop."""

    def __init__(
        self, settings: Settings, store: Store, intake: Intake, agents: Agents, tenure: Tenure
    ) -> None:
        self.pool = Pool()
        #: By id, oldest first.
        self.live: dict[str, Run] = {}
        #: The first `--agent` of any replica.
        self.first_hosted = ""
        self._settings, self._store, self._intake = settings, store, intake
        self._history = History(intake.masker if settings.capture_content else None)
        self._seniority = itertools.count()
        self._work = Background()
        #: Launches that are not on disk yet, by run id.
        self._launching: dict[str, asyncio.Task[Launched]] = {}
        self._record = Record(store, intake, agents, tenure, self._history)
        self._sinks: list[SpanSink] = [self._record]

    def quote(self, words: str) -> str:
        """A live run's words are exact. This is how they may be shown."""
        return self._intake.masker.text(words) if self._settings.capture_content else ""

    async def open(self) -> None:
        """Continue what the journal holds. If it raises `Unavailable`, nothing has begun."""

        def unfinished(db: Connection) -> list[tuple[list[pb.Event], list[Turn]]]:
            journals = launches.unfinished(db)
            return [(events, self._history.of(db, events[0].session_id)) for events in journals]

        found = await self._store.read(unfinished)
        if show := self._settings.progress:
            self._sinks.append(Progress(show, self.quote))
        self.start(self._record.run())
        for events, history in found:
            try:
                self._resume(events, history)
            except Exception:  # One run must not hold up the others.
                log.exception("The launched run %s can't be continued.", events[0].run_id)

    async def close(self, *, deposed: bool) -> None:
        """Stop every run here without ending it: the next dispatcher continues it."""
        for sink in self._sinks:
            await sink.close()
        if not deposed:
            await self._record.flush()
        self._work.cancel()
        for worker in list(self.pool.workers.values()):
            self.pool.leave(worker)
        await self._work.close()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that ends with the runs."""

        def ended(task: asyncio.Task[T]) -> None:
            error = None if task.cancelled() else task.exception()
            if error and not isinstance(error, PilothouseError):
                log.error("Launched work broke off.", exc_info=error)

        task = self._work.start(work, contextvars.Context())
        task.add_done_callback(ended)
        return task

    async def launch(self, launch: Launch) -> Launched:
        """Once the run is on disk. A run id that is known starts nothing."""
        if not (task := self._launching.get(launch.run_id)):
            task = self._launching[launch.run_id] = self.start(self._launch(launch))
            task.add_done_callback(lambda _: self._launching.pop(launch.run_id))
        return await task

    async def change(self, change: Change) -> None:
        run_id, task_id = change.run_id, change.task_id
        if (run := self.live.get(run_id)) is None:
            raise NotFound(f"No launched run {run_id!r} is in progress.")
        with run.lock:
            tasks = run.session.graph.tasks
            if (task := tasks.get(task_id)) is None:
                raise NotFound(f"The run has no task {task_id!r}.{suggestion(task_id, tasks)}")
            if task.status is not TaskStatus.PENDING:
                raise Conflict(f"Task {task_id!r} is {task.status}, so it no longer waits.")
            assignee = change.assignee or task.assignee_agent_id
            priority = task.priority if change.priority is None else change.priority
            if (assignee, priority) != (task.assignee_agent_id, task.priority):
                reassign(run, task, assignee, priority, change.author)
        try:
            await asyncio.wait_for(self._record.durable(True), WRITE_DEADLINE)
        except TimeoutError:
            raise Unavailable("The change is made, but not stored yet.") from None

    async def _launch(self, launch: Launch) -> Launched:
        def earlier(db: Connection) -> tuple[str | None, list[Turn]]:
            named = launch.order.session_id
            turns = self._history.of(db, named) if named else []
            return launches.session_of(db, launch.run_id), turns

        resumed = self.live.get(launch.run_id)
        known, history = (resumed.session.id, []) if resumed else await self._store.read(earlier)
        run = None if known else self._begin(launch, history)
        session_id = run.session.id if run else str(known)
        self._record.note_latest(launch.author, session_id)
        try:
            await asyncio.wait_for(self._record.durable(True), WRITE_DEADLINE)
        except TimeoutError:
            reason = "The launch could not be stored in time."
            if run:
                run.stop(StopCause.JOURNAL, reason)
            await self._record.durable(True)  # Until then, a repeat could not know of it.
            raise Unavailable(reason) from None
        warnings = self._warnings(run) if run else []
        return Launched(session_id=session_id, run_id=launch.run_id, warnings=warnings)

    def _begin(self, launch: Launch, history: list[Turn]) -> Run:
        if len(self.live) >= MAX_RUNS:
            raise Conflict(f"{MAX_RUNS:,} launched runs have not ended. Wait, or cancel some.")
        order = launch.order
        plan = order.plan(self._default_assignee(launch) if order.needs_assignee else "")
        assignees = {task.assignee_agent_id for task in plan.tasks}
        offers = [offer for name in assignees for offer in self.pool.offers(name)]
        unsupported = {feature: why for o in offers for feature, why in o.unsupported.items()}
        unsupported.pop("rewind_to", None)  # Whatever its agents are, this run has a scheduler.
        run = self._wiring(order.budget.model_dump()).start(
            order.request,
            agent=next(iter(assignees)) if len(assignees) == 1 else "team",
            session_id=order.session_id,
            labels=order.labels,
            unsupported=unsupported,
            run_id=launch.run_id,
        )
        # With the run's first event, so that no journal holds a run without its work.
        run.set_goals([Goal("g1", order.request)])
        run.set_plan(plan)
        self._conduct(run, history)
        return run

    def _default_assignee(self, launch: Launch) -> str:
        if first := self.first_hosted or launch.first_hosted:
            return first
        if launch.hosted_only:
            raise Conflict("This server hosts no agent. Start it with --agent MODULE:OBJECT.")
        names = sorted({worker.offer.name for worker in self.pool.workers.values()})
        if len(names) == 1:
            return names[0]
        if names:
            raise UsageError(f"Name an assignee. On call are: {', '.join(names[:20])}.")
        raise Conflict(
            "No agent is on call. Start one with `pilothouse worker MODULE:OBJECT`, or name an "
            "assignee for the work to wait for."
        )

    def _warnings(self, run: Run) -> list[str]:
        names = self.pool.names()
        absent = sorted({task.assignee_agent_id for task in run.session.plan.tasks} - names)
        return [
            f"No agent or group {name!r} is on call, so its tasks wait.{suggestion(name, names)}"
            for name in absent[:10]
        ]

    def _wiring(self, limits: dict[str, float]) -> Wiring:
        budget = Budget(**limits, prices=self._settings.prices)  # type: ignore[arg-type]
        steerer = DefaultSteerer(stall_after=self._settings.stall_after)
        return Wiring(self._sinks, None, steerer, Policy(budget=budget))

    def _resume(self, events: list[pb.Event], history: list[Turn]) -> None:
        for event in events:  # The crash may have come between the journal and the rest.
            self._record.write(event)
        # A journal without its start is the end of a run, written again after it was cleared.
        if events[0].sequence or (session := replay(events)).finished:
            return
        started, paused = _started(events), session.paused
        lost = [task for task in session.plan.tasks if task.status in ACTIVE and task.id in started]
        run = self._wiring({}).connect(session)
        with run.lock:
            run.begin(None)
            if paused:
                run.pause("It was paused when the server stopped.")
            for task in () if session.stop_cause else lost:
                transitions.retry_or_fail(run, task, "Lost: the server stopped while it ran.")
        self._conduct(run, history)

    def _conduct(self, run: Run, history: list[Turn]) -> None:
        async def work() -> None:
            session = run.session
            session.history = history
            job = Job(
                run=run,
                agent=Unassigned(),
                traits=AgentTraits(),
                planner=PassthroughPlanner(),
                tools=(),
                max_task_invocations=None,
            )
            try:
                await conduct(job, session.goals, executor)
            finally:
                del self.live[run.id]
            self._record.note_turn(Ended.of(session))

        self.live[run.id] = run
        executor = PoolExecutor(self.pool, next(self._seniority), self._record.durable)
        self.start(work())


def _started(events: list[pb.Event]) -> set[str]:
    """Tells a task that reached a worker from one that is blocked until it may start."""
    started = set[str]()
    for event in events:
        started.difference_update([event.task_requeued.task_id], event.tasks_rewound.task_ids)
        started.add(event.task_started.task_id)
    return started
