"""Owns one run in this process, until it ends or another process takes it over."""

import asyncio
import logging
from collections.abc import Collection, Coroutine, Sequence
from typing import Any

from pilothouse.model.errors import StopCause, describe
from pilothouse.model.plan import Goal
from pilothouse.model.spans import SpanRecord
from pilothouse.runtime.background import Background
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.execution.conduct import conduct
from pilothouse.runtime.protocols import ExecutionOutcome, GoalDeriver
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.charter import Charter
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.journal import Journal, heading
from pilothouse.workers.temporal.lines import BEATS, Lines
from pilothouse.workers.temporal.queues import Queues
from pilothouse.workers.temporal.record import Record
from pilothouse.workers.temporal.roll_call import RollCall
from pilothouse.workers.temporal.scheduler import TemporalScheduler
from pilothouse.workers.temporal.switchboard import Switchboard
from pilothouse.workers.temporal.volumes import Deposed, Volumes
from pilothouse.workers.temporal.workflows import Watch

logger = logging.getLogger("pilothouse")

#: How long a run that has ended waits for Temporal to store that.
CLOSING_SECONDS = 30


class Host:
    """The `Executor` of one run. `leftovers` are the spans that the owner before left open."""

    def __init__(
        self,
        cluster: Cluster,
        job: Job,
        charter: Charter,
        record: Record,
        volumes: Volumes,
        leftovers: Collection[SpanRecord] = (),
    ) -> None:
        self._cluster, self._job, self._run, self._charter = cluster, job, job.run, charter
        self._record, self._volumes, self._leftovers = record, volumes, leftovers
        session = job.run.session
        self._plan_id = names.plan_id(session.id, session.run_id)
        self._switchboard = Switchboard(cluster, self._plan_id)
        self._queues = Queues(cluster, session, volumes.epoch, charter.lost_after)
        self._journal: Journal | None = None
        self._duties = Background()
        self._lines: Lines | None = None
        self._left = False

    async def resume(self) -> ExecutionOutcome | None:
        """`conduct`, for a run that was read from its journal."""
        run, session = self._run, self._run.session
        if session.finished:
            await self._wind_up()
            return ExecutionOutcome.of(session)
        with run.lock:
            journal, paused = self._keep_journal(), session.paused
            run.begin(None)
            journal.take_controls()
            if paused:
                run.pause("It was paused when its process went away.")
                run.disconnected()  # It stops, if nobody is left who could resume it.
        return await self.conduct(session.goals)

    async def conduct(self, goals: Sequence[Goal] | GoalDeriver) -> ExecutionOutcome | None:
        """None if the run has gone on elsewhere."""
        try:
            outcome = await conduct(self._job, goals, self)
        finally:
            try:
                await self._close()
            finally:
                self._duties.cancel()
        return None if self._left else outcome

    async def run(self, job: Job) -> None:
        new = self._journal is None
        try:
            if new:
                await self._begin_journal()
        except Deposed:  # It was resumed from a local journal, but Temporal has it already.
            self.leave()
            return
        charter, attempts = self._charter, self._record.attempts
        with job.run.lock:
            scheduler = TemporalScheduler(job, self._queues, charter, attempts, self._leftovers)
        lines = self._lines = Lines(scheduler, self._volumes.epoch, self._confirm)
        self._start(self._switchboard.serve(lines.answer, charter.lost_after / BEATS))
        if new:  # The plan's workflow starts last, so that its standby finds all that it needs.
            await asyncio.gather(
                self._confirm(hurry=True, ownership=False), self._switchboard.open()
            )
            watch = Watch(self._plan_id, job.run.session.agent, charter.lost_after)
            await self._cluster.start(self._plan_id, names.PLAN, names.COMMON_QUEUE, watch)
        self._start(self._queues.supply(scheduler.waits, lambda: not scheduler.may_start))
        self._start(self._beat(scheduler, lines))
        await scheduler.drive()

    def leave(self) -> None:
        """Stop this copy of the run without a trace, so that it can go on elsewhere."""
        if not self._left:
            self._left = True
            (self._journal or Journal(self._run, self._record, self._volumes)).abandon()
            self._duties.cancel()
            self._run.stop(StopCause.ERROR, "The run went on in another process.")
            if self._lines:
                self._lines.lose_all()

    async def stop_if_ended(self) -> None:
        """Stop the run if someone has cancelled or terminated its workflow."""
        if await self._cluster.is_open(self._plan_id) or self._run.session.finished:
            return
        await self._confirm(hurry=True, ownership=True)
        self._run.stop(StopCause.CANCELLED, "Its workflow was ended in Temporal.")

    async def _begin_journal(self) -> None:
        await self._volumes.create()
        await self._volumes.append([heading(self._charter)])
        self._keep_journal().take_controls()

    def _keep_journal(self) -> Journal:
        self._journal = Journal(self._run, self._record, self._volumes)
        self._start(self._journal.keep())
        return self._journal

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(duty: asyncio.Task[None]) -> None:
            if duty.cancelled() or (error := duty.exception()) is None:
                return
            if isinstance(error, Deposed):
                self.leave()
            else:
                logger.debug("Run %s broke off.", self._run.id, exc_info=error)
                self._run.stop(StopCause.JOURNAL, f"Temporal refused the run: {describe(error)}")

        self._duties.start(work).add_done_callback(ended)

    async def _confirm(self, *, hurry: bool, ownership: bool) -> None:
        if self._journal:
            await self._journal.durable(hurry=hurry)
            if self._journal.broken:  # A tool that was let through is on no record.
                raise asyncio.CancelledError
        try:
            if ownership:
                await self._volumes.verify()
        except Deposed:
            self.leave()
            raise asyncio.CancelledError from None

    async def _beat(self, scheduler: TemporalScheduler, lines: Lines) -> None:
        """Silence is counted in beats, so that none passes while Temporal or this loop stalls."""
        beats, roll_call = 0, RollCall(self._cluster, scheduler, self._charter.worker_timeout)
        while True:
            await asyncio.sleep(self._charter.lost_after / BEATS)
            faults = self._cluster.faults
            await self._volumes.verify()
            await self.stop_if_ended()
            await roll_call.take()
            if faults == self._cluster.faults:
                lines.beat()
                if (beats := beats + 1) == BEATS:
                    with self._run.lock:
                        scheduler.give_up_waiting()

    async def _close(self) -> None:
        if self._left or not self._volumes.begun:
            return
        closing = self._duties.start(self._wind_up())
        if not (await asyncio.wait([closing], timeout=CLOSING_SECONDS))[0]:
            message = "Temporal has not stored the end of run %s, so a worker may yet continue it."
            logger.warning(message, self._run.id)
        elif not closing.cancelled():
            closing.result()

    async def _wind_up(self) -> None:
        """The switchboard closes last, so that the standby finishes this if we die."""
        if journal := self._journal:
            await journal.durable()
            for console in journal.consoles:
                await asyncio.to_thread(console.client.flush)
        await self._queues.end(self._run.session.status.value)
        await self._volumes.close()
        await self._switchboard.close()
