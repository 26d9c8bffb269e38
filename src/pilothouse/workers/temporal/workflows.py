"""The code that Temporal replays. It decides nothing: the run's owner tells it what may start."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import cycle

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from pilothouse.workers.temporal import names

#: The run's owner keeps every timeout, since it knows what time was spent waiting for people.
_FOR_EVER = timedelta(days=3650)


@dataclass(frozen=True)
class Watch:
    """What the standby needs, to tell when the run's owner is gone."""

    plan_id: str
    agent: str
    lost_after: float


@dataclass(frozen=True)
class Ticket:
    """Lets a worker ask the run's owner for a task. Inputs and outputs stay out of the history."""

    plan_id: str
    task_id: str
    assignee: str
    priority: int
    lost_after: float


class _Tasks:
    def __init__(self) -> None:
        self._open: set[workflow.ActivityHandle[str]] = set()
        self._status = ""

    @workflow.signal
    def start_tasks(self, tickets: list[Ticket]) -> None:
        for ticket in tickets:
            # Temporal's retry only covers a worker that died before it could ask for the task.
            activity = workflow.start_activity(
                names.TASK,
                ticket,
                task_queue=names.task_queue(ticket.assignee),
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=timedelta(seconds=ticket.lost_after),
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
                priority=Priority(priority_key=3 - max(-2, min(2, ticket.priority))),
                summary=ticket.task_id[:50],
            )
            self._open.add(activity)
            activity.add_done_callback(self._open.discard)

    @workflow.signal
    def end(self, status: str) -> None:
        self._status = status

    async def _ended(self) -> None:
        """Let the last activities report, so that Temporal shows them as completed."""
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: not self._open, timeout=1)


@workflow.defn(name=names.PLAN)
class PlanWorkflow(_Tasks):
    @workflow.run
    async def run(self, watch: Watch) -> str:
        await self._keep_standby(watch)  # It ends when the run's owner has tidied up.
        await workflow.wait_condition(lambda: bool(self._status))
        await self._ended()
        if self._status != "completed":
            raise ApplicationError(f"The run is {self._status}.", non_retryable=True)
        return self._status

    async def _keep_standby(self, watch: Watch) -> None:
        """A worker of the run's own agent is best, since it may have its planner. Any will do."""
        patience = timedelta(seconds=watch.lost_after)
        choices = (names.standby_queue(watch.agent), patience / 2), (names.COMMON_QUEUE, None)
        for queue, wait in cycle(choices):
            try:
                await workflow.execute_activity(
                    names.STANDBY,
                    watch,
                    task_queue=queue,
                    schedule_to_start_timeout=wait,
                    start_to_close_timeout=_FOR_EVER,
                    heartbeat_timeout=patience,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
                return
            except ActivityError as error:
                hopeless = isinstance(error.cause, ApplicationError) and error.cause.non_retryable
                if hopeless or is_cancelled_exception(error):
                    raise
                await workflow.sleep(0.5)


@workflow.defn(name=names.MORE_TASKS)
class MoreTasks(_Tasks):
    """Takes the tasks that the plan's own history has no room for."""

    @workflow.run
    async def run(self) -> None:
        while not self._status:
            await workflow.wait_condition(lambda: bool(self._status) or not self._open)
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._status or self._open), timeout=10)
            if not self._open:
                return  # Another ticket starts it again.
        await self._ended()
