"""Says so when a task waits on a queue that no worker serves, and in the end fails it."""

import logging
import shlex
import time

from pilothouse.runtime.execution import transitions
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.scheduler import TemporalScheduler

logger = logging.getLogger("pilothouse")

#: How many of an assignee's waiting tasks are marked with the reason.
_MARKED = 20


class RollCall:
    def __init__(self, cluster: Cluster, scheduler: TemporalScheduler, timeout: float) -> None:
        self._cluster, self._scheduler, self._timeout = cluster, scheduler, timeout
        #: Since when each assignee that is waited for has had no worker.
        self._absent: dict[str, float] = {}

    async def take(self) -> None:
        known, self._absent, now = self._absent, {}, time.monotonic()
        for assignee in self._scheduler.waiting():
            if not await self._cluster.has_worker(names.task_queue(assignee)):
                self._absent[assignee] = known.get(assignee, now)
        run = self._scheduler.run
        for assignee, since in self._absent.items():
            problem = (
                f"No worker serves {assignee!r}. Start one: pilothouse worker MODULE:OBJECT "
                f"--temporal {self._cluster.address} --group {shlex.quote(assignee)}"
            )
            if assignee not in known:
                logger.warning("%s", problem)
            with run.lock:
                for index, task in enumerate(self._scheduler.waiting().get(assignee, ())):
                    if now - since >= self._timeout:
                        transitions.fail(run, task, problem)
                    elif index < _MARKED and run.session.task_reasons.get(task.id) != problem:
                        transitions.requeue(run, task, problem)  # The console shows the reason.
