"""The one name that users hold. It can be imported without Temporal's SDK."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pilothouse.model.errors import MissingExtra, UsageError
from pilothouse.model.plan import Goal
from pilothouse.runtime.execution.attempt import Job
from pilothouse.runtime.execution.scheduler import ParallelDAGExecutor
from pilothouse.runtime.protocols import ExecutionOutcome, Executor, GoalDeriver
from pilothouse.workers.temporal.record import Records
lazy from pilothouse.workers.temporal.cluster import Cluster
lazy from pilothouse.workers.temporal.launch import fetch_outcome, launch

if TYPE_CHECKING:
    from temporalio.client import Client


def require_sdk(feature: str) -> None:
    if find_spec("temporalio") is None:
        raise MissingExtra(feature, "temporal")


class TemporalExecutor(ParallelDAGExecutor):
    """Runs each task on a `pilothouse worker --temporal`. The run outlives any one process.

    `address` is host:port, or a connected `temporalio` client. What it and `connection` (the
    arguments of `Client.connect`) leave out comes from Temporal's variables and profile.
    A process that is silent for `lost_after` seconds is replaced. A task whose queue has had no
    worker for `worker_timeout` seconds fails.

    A task's inputs or output may be 60 MiB. Framework options of `run` are refused, `outcome.raw`
    is None, and an agent tree is one task unless it is given a plan. A long run spreads over
    several workflows, some of which end as Terminated.
    """

    def __init__(
        self,
        address: str | Client | None = None,
        *,
        max_concurrency: int | None = None,
        timeout: float | None = None,
        retries: int = 0,
        lost_after: float = 10,
        worker_timeout: float = 600,
        **connection: Any,
    ) -> None:
        require_sdk("TemporalExecutor")
        super().__init__(max_concurrency, timeout=timeout, retries=retries)
        if not 2 <= lost_after <= 120:
            raise UsageError(f"lost_after is {lost_after}; it must be from 2 to 120 seconds.")
        if not worker_timeout > 0:
            raise UsageError(f"worker_timeout is {worker_timeout}; it must be above 0.")
        self.lost_after, self.worker_timeout = lost_after, worker_timeout
        self.sink = Records()
        self.cluster = Cluster(address, **connection)

    async def conduct(
        self, job: Job, goals: Sequence[Goal] | GoalDeriver, executor: Executor
    ) -> ExecutionOutcome:
        return await launch(self.cluster, job, goals, self)

    async def run(self, job: Job) -> None:
        raise UsageError("Give a TemporalExecutor to wrap or Runner itself, not inside another.")

    async def outcome(self, session_id: str, run_id: str | None = None) -> ExecutionOutcome:
        """Wait for a session's latest run, or the one named, whichever process launched it.

        Raises `JournalError` if Temporal has no such run.
        """
        await self.cluster.connect()
        return await fetch_outcome(self.cluster, session_id, run_id)
