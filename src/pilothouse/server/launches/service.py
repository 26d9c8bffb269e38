"""Starts runs, continues them after a restart, and keeps the workers that they are given to."""

import asyncio
import contextvars
import itertools
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial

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
from pilothouse.sinks.base import EventSink
from pilothouse.store import launches
from pilothouse.store.errors import Conflict, NotFound, Unavailable
from pilothouse.store.store import WRITE_DEADLINE, Store
from pilothouse.workers.order import Order
from pilothouse.workers.pool import Pool, Worker
from pilothouse.workers.protocol import Offer, read_from_worker
from pilothouse.workers.scheduler import PoolExecutor, QueueingScheduler, Unassigned, reassign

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
        try:
            for hosted in self._hosted:
                hosted.wait_until_loaded()
        except BaseException:
            self._end_children()
            raise
        agents.on_work, agents.on_leave = self._hear, self._part

    @property
    def first_hosted(self) -> str:
        return self._hosted[0].offer.name if self._hosted else ""

    def quote(self, words: str) -> str:
        """A live run's words are exact. This is how they may be shown."""
        return self._intake.masker.text(words) if self._settings.capture_content else ""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._record = record = Record(self._store, self._intake, self._agents)
        self._sinks: list[EventSink] = [record]
        if show := self._settings.progress:
            self._sinks.append(Progress(show, self.quote))
        work = [record.run(), *(hosted.run(self.pool) for hosted in self._hosted)]
        self._tasks.update(map(asyncio.create_task, work))
        try:
            for events in await self._store.read(launches.unfinished):
                self._resume(events)
            yield
        finally:
            await record.close()
            for task in self._tasks:
                task.cancel()
            self._end_children()
            for worker in list(self.pool.workers.values()):
                self.pool.leave(worker)
            await asyncio.wait(self._tasks)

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
            driver = run.driver
            ready = driver.ready_ns if isinstance(driver, QueueingScheduler) else {}
            for task in run.session.plan.tasks:
                if task.status is TaskStatus.PENDING:
                    yield run, task, ready.get(task.id)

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
        # A task that was only waiting for approval to start had not reached a worker.
        moves = {
            getattr(event, kind).task_id: kind
            for event in events
            if (kind := event.WhichOneof("payload")) in ("task_started", "task_requeued")
        }
        started = [task for task in session.plan.tasks if moves.get(task.id) == "task_started"]
        lost, paused = [task for task in started if task.status in ACTIVE], session.paused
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
        task = asyncio.create_task(work(), context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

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

    def _end_children(self) -> None:
        for hosted in self._hosted:
            hosted.close()
