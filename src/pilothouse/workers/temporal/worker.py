"""Serves one agent's task queues, and stands by for runs whose owner may die."""

import asyncio
import signal
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from pilothouse.client import ClientConfig
from pilothouse.model.errors import JournalError
from pilothouse.runtime.background import Background, in_thread
from pilothouse.runtime.runner import Runner
from pilothouse.runtime.waiting import promise
from pilothouse.workers.protocol import Offer
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.executor import TemporalExecutor
from pilothouse.workers.temporal.lines import BEATS
from pilothouse.workers.temporal.standby import Standby
from pilothouse.workers.temporal.switchboard import Switchboard
from pilothouse.workers.temporal.uplink import Uplink
from pilothouse.workers.temporal.workflows import MoreTasks, PlanWorkflow, Ticket, Watch
from pilothouse.workers.worker import Shift

#: Standing by costs a call every few seconds, so a worker can do it for many runs.
_STANDBY_SLOTS = 1000
#: How long a worker that is stopping tries to tell the owners of its tasks how those ended.
_PARTING_SECONDS = 5


async def work_on(
    address: str,
    runner: Runner,
    offer: Offer,
    console: ClientConfig | None,
    *,
    renamed: bool,
    tell: Callable[[str], None],
) -> None:
    """Stay on call until told to stop. A runner's own `TemporalExecutor` brings its connection."""
    own = runner.executor.cluster if isinstance(runner.executor, TemporalExecutor) else None
    cluster = own if own and own.address == address.strip() else Cluster(address)
    lanes = [] if renamed else [runner.name, *runner.agent.available_agents]
    assignees = dict.fromkeys([offer.name, *lanes, *offer.groups])
    news = f"On call at {cluster.address} for: {', '.join(assignees)}."
    worker = TemporalWorker(cluster, runner, offer, assignees, console)
    serving = asyncio.create_task(worker.serve(lambda: tell(news)))
    with suppress(NotImplementedError):  # on Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    with suppress(asyncio.CancelledError):
        await serving


class TemporalWorker:
    """The agent runs on the caller's event loop. All else has a thread, so the agent may block."""

    def __init__(
        self,
        cluster: Cluster,
        runner: Runner,
        offer: Offer,
        assignees: Collection[str],
        console: ClientConfig | None = None,
    ) -> None:
        self._cluster, self._runner, self._offer = cluster, runner, offer
        self._assignees = assignees
        self._standby = Standby(cluster, runner, console)
        self._slots = asyncio.Semaphore(offer.slots)
        self._lines = Background()
        self._agent_loop = asyncio.get_running_loop()

    async def serve(self, on_call: Callable[[], object]) -> None:
        """Until it is cancelled. Raises `Unreachable` if Temporal is not there at the start."""
        await self._cluster.connect()
        stop = promise()
        polling = self._poll(on_call, lambda: asyncio.wrap_future(stop))
        ended = in_thread(lambda: asyncio.run(polling), "temporal")
        try:
            await asyncio.wrap_future(ended)
        finally:
            stop.set_result(None)
            await asyncio.wrap_future(ended)

    async def _poll(
        self, on_call: Callable[[], object], stop: Callable[[], Awaitable[Any]]
    ) -> None:
        standby_queues = names.COMMON_QUEUE, names.standby_queue(self._runner.name)
        workers = [self._worker(queue, self._stand_by, _STANDBY_SLOTS) for queue in standby_queues]
        for assignee in self._assignees:
            workers.append(self._worker(names.task_queue(assignee), self._task, self._offer.slots))
        polling = [asyncio.create_task(worker.run()) for worker in workers]
        announcing = asyncio.create_task(self._announce(on_call))
        await asyncio.wait([asyncio.ensure_future(stop()), *polling], return_when="FIRST_COMPLETED")
        announcing.cancel()
        await asyncio.gather(*polling, *(worker.shutdown() for worker in workers))
        await self._lines.wait(_PARTING_SECONDS)

    async def _announce(self, on_call: Callable[[], object]) -> None:
        for assignee in self._assignees:
            while not await self._cluster.has_worker(names.task_queue(assignee)):
                await asyncio.sleep(0.05)
        on_call()

    def _worker(self, queue: str, work: Callable[..., Any], slots: int) -> Worker:
        return Worker(
            self._cluster.client,
            task_queue=queue,
            activities=[work],
            build_id="pilothouse",  # The default is a hash of every module, which is slow to take.
            # On a task queue, they only show that a worker is there.
            workflows=[PlanWorkflow, MoreTasks],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=slots,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=timedelta(seconds=0.5),
        )

    @activity.defn(name=names.TASK)
    async def _task(self, ticket: Ticket) -> None:
        # In the console it has the lane that it would have had in the launching process.
        offer = self._offer.model_copy(update={"name": ticket.assignee[:200]})
        async with _heartbeats(ticket.lost_after), self._slots:
            uplink = Uplink(Switchboard(self._cluster, ticket.plan_id), ticket, offer)
            shift = asyncio.run_coroutine_threadsafe(self._work(offer, uplink), self._agent_loop)
            line, done = self._lines.start(uplink.run()), asyncio.create_task(uplink.done.wait())
            try:
                # The slot is free once the agent is. Its result gets to the owner meanwhile.
                await asyncio.wait([line, done], return_when="FIRST_COMPLETED")
                if line.done():
                    line.result()
                    await asyncio.wrap_future(shift)  # Work that was told to stop keeps its slot.
            except asyncio.CancelledError:
                line.cancel()
                raise
            finally:
                done.cancel()

    async def _work(self, offer: Offer, uplink: Uplink) -> None:
        await Shift(self._runner, offer, uplink).work()

    @activity.defn(name=names.STANDBY)
    async def _stand_by(self, watch: Watch) -> None:
        async with _heartbeats(watch.lost_after):
            try:
                await self._standby.watch(watch)
            except JournalError as error:
                raise ApplicationError(str(error), non_retryable=True) from error


@asynccontextmanager
async def _heartbeats(lost_after: float) -> AsyncGenerator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(lost_after / BEATS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
