"""The launching process's part: put a run on Temporal, and learn how any run there ended."""

import asyncio
import logging
from collections.abc import Sequence

from pilothouse.model.errors import JournalError, StopCause
from pilothouse.model.plan import Goal
from pilothouse.model.reducer import replay
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.execution.conduct import conduct
from pilothouse.runtime.protocols import ExecutionOutcome, GoalDeriver
from pilothouse.workers.temporal import journal, names
from pilothouse.workers.temporal.charter import Charter
from pilothouse.workers.temporal.cluster import RETRY_SECONDS, Cluster, Unreachable
from pilothouse.workers.temporal.executor import TemporalExecutor
from pilothouse.workers.temporal.host import Host
from pilothouse.workers.temporal.planning import planner_for
from pilothouse.workers.temporal.switchboard import Switchboard
from pilothouse.workers.temporal.volumes import Volumes

logger = logging.getLogger("pilothouse")

#: Temporal's list of workflows, and a run's journal, can lag behind by a few seconds.
_LAG_TRIES = 12
_POLL_SECONDS = 0.5


async def launch(
    cluster: Cluster, job: Job, goals: Sequence[Goal] | GoalDeriver, executor: TemporalExecutor
) -> ExecutionOutcome:
    run, session = job.run, job.run.session
    record = executor.sink.by_run[run.id]
    run.resumable = False  # Left open in a local journal, it would go on here as well.
    try:
        await cluster.connect()
    except Unreachable as error:
        run.stop(StopCause.ERROR, str(error))
    except BaseException:
        run.interrupt()
        run.finish()
        raise
    if session.state:
        options = ", ".join(session.state)
        run.stop(StopCause.ERROR, f"Options of run() can't be sent to a worker: {options}.")
    if session.stop_cause:
        return await conduct(job, goals, executor)
    job.planner = planner_for(job.traits, job.planner)
    volumes = Volumes(cluster, names.plan_id(session.id, run.id))
    host = Host(cluster, job, Charter.of(job, executor), record, volumes)
    try:
        outcome = await host.conduct(goals)
    finally:
        executor.sink.forget(run.id)
    if outcome is None:
        logger.warning("Run %s has been taken over by a worker. Waiting for its outcome.", run.id)
    return outcome or await fetch_outcome(cluster, session.id, run.id)


async def fetch_outcome(cluster: Cluster, session_id: str, run_id: str | None) -> ExecutionOutcome:
    plan_id = names.plan_id(session_id, run_id) if run_id else await _latest(cluster, session_id)
    if not plan_id or await cluster.is_open(plan_id) is None:
        run = f"run {run_id!r}" if run_id else "run"
        raise JournalError(f"Temporal at {cluster.address} has no {run} of session {session_id!r}.")
    # Not the workflow's result, which would need a worker even after the run has ended.
    switchboard = Switchboard(cluster, plan_id)
    while await switchboard.is_open() and await cluster.is_open(plan_id):
        await asyncio.sleep(_POLL_SECONDS)
    for _ in range(_LAG_TRIES):
        session = replay(journal.parse(await Volumes(cluster, plan_id).read()).events)
        if session.finished:
            return ExecutionOutcome.of(session)
        await asyncio.sleep(RETRY_SECONDS)
    reason = "Its workflow was ended in Temporal."
    return ExecutionOutcome(session, False, "", reason, StopCause.CANCELLED)


async def _latest(cluster: Cluster, session_id: str) -> str | None:
    prefix = names.plan_id(session_id, "")
    query = f"WorkflowType = '{names.PLAN}' AND WorkflowId STARTS_WITH '{prefix}'"
    for _ in range(_LAG_TRIES):
        found = [run async for run in cluster.client.list_workflows(query)]
        if found := [run for run in found if run.id.startswith(prefix)]:  # SQL may ignore case.
            return max(found, key=lambda run: run.start_time).id
        await asyncio.sleep(RETRY_SECONDS)
    return None
