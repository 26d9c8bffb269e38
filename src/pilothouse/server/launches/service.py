"""Starts runs, continues them after a restart, and keeps the workers that they are given to."""

import asyncio
import contextvars
import itertools
import logging
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from pydantic import ValidationError

from pilothouse.ingest.intake import Intake
from pilothouse.model.codec import goal_to_message, plan_to_message
from pilothouse.model.errors import StopCause, UsageError
from pilothouse.model.plan import ACTIVE, Goal, Task, TaskStatus
from pilothouse.model.reducer import replay
from pilothouse.model.session import Turn
from pilothouse.model.text import suggestion
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.model.v1.stream_pb2 import ServerFrame
from pilothouse.otlp.problems import BadRequest
from pilothouse.runtime import transitions
from pilothouse.runtime.attempt import Job
from pilothouse.runtime.conduct import conduct
from pilothouse.runtime.conversations import Conversations
from pilothouse.runtime.planners import PassthroughPlanner
from pilothouse.runtime.policy import Budget, Policy
from pilothouse.runtime.protocols import AgentTraits
from pilothouse.runtime.run import Run
from pilothouse.runtime.steerer import DefaultSteerer
from pilothouse.runtime.wiring import Wiring
from pilothouse.server.agents import Agents, Connection
from pilothouse.server.launches.hosted import Hosted
from pilothouse.server.launches.progress import Progress
from pilothouse.server.launches.record import Record
from pilothouse.server.settings import Settings
from pilothouse.sinks.base import SpanSink
from pilothouse.store import launches
from pilothouse.store.errors import Conflict, NotFound, Unavailable
from pilothouse.store.store import WRITE_DEADLINE, Store
from pilothouse.workers.order import Order
from pilothouse.workers.pool import Pool, Worker
from pilothouse.workers.protocol import Offer, read_from_worker
from pilothouse.workers.scheduler import PoolExecutor, QueueingScheduler, Unassigned, reassign

log = logging.getLogger(__name__)

MAX_RUNS = 5000


class Launches:
    """Starts the hosted agents, or raises `UsageError`. The rest is for the server's event loop."""

    def __init__(self, settings: Settings, store: Store, intake: Intake, agents: Agents) -> None:
        self.pool = Pool()
        self.runs: dict[str, Run] = {}
        #: The worker on each connection that has made an offer.
        self.workers: dict[Connection, Worker] = {}
        self._settings, self._store, self._intake, self._agents = settings, store, intake, agents
        self._conversations, self._seniority = Conversations(), itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._hosted = [Hosted(target, settings.slots) for target in settings.agents]
        targets: dict[str, str] = {}
        for hosted, target in zip(self._hosted, settings.agents, strict=True):
            hosted.wait_until_loaded()
            if targets.setdefault(hosted.offer.name, target) != target:
                hosted.name = target  # Two different agents must not share their tasks.
        agents.on_work, agents.on_leave = self._hear, self._part

    @property
    def first_hosted(self) -> str:
        return self._hosted[0].name if self._hosted else ""

    def quote(self, words: str) -> str:
        """A live run's words are exact. This is how they may be shown."""
        return self._intake.masker.text(words) if self._settings.capture_content else ""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._record = record = Record(self._store, self._intake, self._agents)
        show = self._settings.progress
        progress = [Progress(show, self.quote)] if show else []
        self._sinks: list[SpanSink] = [record, *progress]
        work = [record.run(), *(hosted.run(self.pool) for hosted in self._hosted)]
        for each in work:
            self._start(each)
        try:
            for events in await self._store.read(launches.unfinished):
                self._resume(events)
            yield
        finally:
            # What follows stops every run here, but must not end it: the next start continues it.
            for sink in self._sinks:
                await sink.close()
            for task in self._tasks:
                task.cancel()
            for hosted in self._hosted:
                hosted.close()
            for worker in list(self.pool.workers.values()):
                self.pool.leave(worker)
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def launch(self, order: Order, author: str) -> Run:
        """Gives the run once it is on disk."""
        if len(self.runs) >= MAX_RUNS:
            raise Conflict(f"{MAX_RUNS:,} launched runs have not ended. Wait, or cancel some.")
        plan = order.plan(self._default_assignee() if order.needs_assignee else "")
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
        )
        # With the run's first event, so that no journal holds a run without its work.
        run.emit(goal_derived=pb.GoalDerived(goals=[goal_to_message(Goal("g1", order.request))]))
        run.emit(plan_submitted=pb.PlanSubmitted(plan=plan_to_message(plan)))
        self._conduct(run)
        try:
            await asyncio.wait_for(self._record.durable(True), WRITE_DEADLINE)
            note = partial(launches.note_latest, author=author, session_id=run.session.id)
            await self._store.write(note, urgent=True)
        except (TimeoutError, Unavailable):
            run.stop(StopCause.JOURNAL, reason := "The launch could not be stored in time.")
            raise Unavailable(reason) from None
        return run

    def waiting(self) -> Iterator[tuple[Run, Task, int | None]]:
        """Each pending task, and since when it has needed only a worker. Oldest run first."""
        for run in self.runs.values():
            queueing = run.driver if isinstance(run.driver, QueueingScheduler) else None
            for task in run.session.plan.tasks:
                if task.status is TaskStatus.PENDING:
                    yield run, task, queueing.ready_since(task) if queueing else None

    async def change(
        self, run_id: str, task_id: str, assignee: str | None, priority: int | None, author: str
    ) -> None:
        if (run := self.runs.get(run_id)) is None:
            raise NotFound(f"No launched run {run_id!r} is in progress.")
        with run.lock:
            tasks = run.session.graph.tasks
            if (task := tasks.get(task_id)) is None:
                raise NotFound(f"The run has no task {task_id!r}.{suggestion(task_id, tasks)}")
            if task.status is not TaskStatus.PENDING:
                raise Conflict(f"Task {task_id!r} is {task.status}, so it no longer waits.")
            priority = task.priority if priority is None else priority
            reassign(run, task, assignee or task.assignee_agent_id, priority, author)
        try:
            await asyncio.wait_for(self._record.durable(True), WRITE_DEADLINE)
        except TimeoutError:
            raise Unavailable("The change is made, but not stored yet.") from None

    def _default_assignee(self) -> str:
        names = sorted({worker.offer.name for worker in self.pool.workers.values()})
        if self.first_hosted or len(names) == 1:
            return self.first_hosted or names[0]
        if names:
            raise UsageError(f"Name an assignee. On call are: {', '.join(names[:20])}.")
        raise Conflict(
            "No agent is on call. Start one with `pilothouse worker MODULE:OBJECT`, or name an "
            "assignee for the work to wait for."
        )

    def _wiring(self, limits: dict[str, float]) -> Wiring:
        budget = Budget(**limits, prices=self._settings.prices)  # type: ignore[arg-type]
        steerer = DefaultSteerer(stall_after=self._settings.stall_after)
        return Wiring(self._sinks, None, steerer, Policy(budget=budget))

    def _resume(self, events: list[pb.Event]) -> None:
        for event in events:  # The crash may have come between the journal and the rest.
            self._record.write(event)
        session = replay(events)
        if session.finished:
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
        self._conduct(run)

    def _conduct(self, run: Run) -> None:
        async def work() -> None:
            session = run.session
            session.history = self._conversations.history(session.id)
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
                del self.runs[run.id]
            turn = Turn(session.input, session.output, not session.stop_cause, session.transcript)
            self._conversations.add(session.id, turn)

        self.runs[run.id] = run
        executor = PoolExecutor(self.pool, next(self._seniority), self._record.durable)
        self._start(work())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("Launched work broke off.", exc_info=error)

        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(ended)

    def _hear(self, connection: Connection, data: bytes) -> None:
        try:
            message = read_from_worker(data)
        except ValidationError as error:
            raise BadRequest("That is no worker's message. Do the versions match?") from error
        worker = self.workers.get(connection)
        if isinstance(message, Offer) and not worker:
            self.workers[connection] = worker = Worker(
                message, lambda reply: connection.post(ServerFrame(work=reply.encode()))
            )
            self.pool.join(worker)
        elif worker and not isinstance(message, Offer):
            worker.hear(message)
        else:
            raise BadRequest("A worker makes one offer, before anything else.")

    def _part(self, connection: Connection) -> None:
        if (worker := self.workers.pop(connection, None)) and not worker.lost_ns:
            self.pool.leave(worker)


def _started(events: list[pb.Event]) -> set[str]:
    """Tells a task that reached a worker from one that is blocked until it may start."""
    started = set[str]()
    for event in events:
        started.difference_update([event.task_requeued.task_id], event.tasks_rewound.task_ids)
        started.add(event.task_started.task_id)
    return started
