"""Watches over a run from a worker, and takes it over when its owner falls silent."""

import asyncio
import logging
import time
from contextlib import ExitStack, suppress

from pilothouse.client import ClientConfig, ConsoleSink
from pilothouse.model.errors import UsageError
from pilothouse.model.reducer import replay
from pilothouse.model.session import Session
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.ownership import recovery
from pilothouse.runtime.planning.planners import PassthroughPlanner
from pilothouse.runtime.protocols import AgentTraits
from pilothouse.runtime.runner import Runner
from pilothouse.runtime.steering.steerer import DefaultSteerer
from pilothouse.runtime.wiring import Wiring
from pilothouse.workers.temporal import journal
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.host import Host
from pilothouse.workers.temporal.planning import planner_for
from pilothouse.workers.temporal.record import Record
from pilothouse.workers.temporal.switchboard import Closed, Switchboard
from pilothouse.workers.temporal.volumes import Deposed, Volumes
from pilothouse.workers.temporal.workflows import Watch

logger = logging.getLogger("pilothouse")


class Standby:
    """`console` is the worker's own way to the server, if it was given one."""

    def __init__(self, cluster: Cluster, runner: Runner, console: ClientConfig | None) -> None:
        self._cluster, self._runner, self._console = cluster, runner, console

    async def watch(self, watch: Watch) -> None:
        """Until the run has ended."""
        while await self._until_silent(watch):
            with suppress(Deposed):
                if await self._take_over(watch):
                    return

    def _way_to(self, address: str) -> ClientConfig | None:
        own = (sink.client.config for sink in self._runner.sinks if isinstance(sink, ConsoleSink))
        return self._console or next((way for way in own if way.server_addr == address), None)

    async def _until_silent(self, watch: Watch) -> bool:
        """False if the run ended first."""
        cluster, switchboard = self._cluster, Switchboard(self._cluster, watch.plan_id)
        heard = time.monotonic()
        while time.monotonic() - heard < watch.lost_after:
            faults = cluster.faults
            try:
                answered = await switchboard.ping(watch.lost_after / 2)
            except Closed:
                return False
            asked = time.monotonic()
            if not (answered or await cluster.is_open(watch.plan_id)):
                return False
            # Temporal's own trouble says nothing about the owner.
            slow = time.monotonic() - asked > watch.lost_after / 10
            if answered or slow or faults != cluster.faults:
                heard = time.monotonic()
        return True

    async def _take_over(self, watch: Watch) -> bool:
        """False if the run has been taken over again."""
        volumes = Volumes(self._cluster, watch.plan_id)
        contents = journal.parse(await volumes.take_over())
        session, charter = replay(contents.events), contents.charter
        logger.warning("Taking over run %s of session %s.", session.run_id, session.id)
        consoles = [console.sink(self._way_to(console.address)) for console in charter.consoles]
        try:
            for console in consoles:
                recovery.catch_up(console, contents.events, ExitStack())
            # Another agent's planner and steerer would be no better than none.
            runner = self._runner
            if runner.name != session.agent:
                runner = Runner(runner.agent, PassthroughPlanner(), steerer=DefaultSteerer())
            await _restore_predicates(session, contents, runner)
            record = Record()
            for event in contents.events:
                record.attempts.apply(event)
            policy = charter.policy(self._runner.policy)
            session.trace_id = next(event.run_started.trace_id for event in contents.events)
            run = Wiring([record, *consoles], None, runner.steerer, policy).connect(session)
            session.history = charter.history
            job = Job(
                run=run,
                agent=runner.agent,
                traits=AgentTraits(),
                planner=planner_for(runner.traits, runner.planner),
                tools=(),
                max_task_invocations=charter.max_task_invocations,
            )
            host = Host(self._cluster, job, charter, record, volumes, contents.open_spans.values())
            return await _go_on(host, job)
        finally:
            for console in consoles:
                await console.close()


async def _go_on(host: Host, job: Job) -> bool:
    """If the activity is cancelled, the run is left to the next standby."""
    work = asyncio.create_task(host.resume())
    try:
        return await asyncio.shield(work) is not None
    except asyncio.CancelledError:
        with suppress(TimeoutError, asyncio.CancelledError):
            if not job.run.session.finished:
                await asyncio.wait_for(host.stop_if_ended(), 2)
        if not (job.run.session.stop_cause or job.run.session.finished):
            host.leave()
        await work
        raise


async def _restore_predicates(session: Session, contents: journal.Contents, runner: Runner) -> None:
    def unknown(session: Session) -> bool:
        raise UsageError("it went with the process that launched the run, so it can't be checked.")

    try:
        await recovery.restore_predicates(session, contents.events, runner.goal_deriver)
    except Exception:
        for goal in session.goals:
            goal.success_predicate = goal.success_predicate or unknown
