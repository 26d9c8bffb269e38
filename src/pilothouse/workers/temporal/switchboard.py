"""Calls to a run's owner, wherever that is now.

Each is a query of a workflow that has no code, and whose task queue only the owner polls. Temporal
routes a query without storing it, so no number of gate calls fills a history.

The owner keeps the workflow on a sticky queue. An ordinary one has partitions, between which
Temporal passes one query at a time, so a call that waits for a person would hold up others.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import QueryRejectCondition, QueryResultType, TaskQueueKind
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.taskqueue.v1 import StickyExecutionAttributes, TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode

from pilothouse.runtime.background import Background
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import RETRY_SECONDS, Cluster

logger = logging.getLogger("pilothouse")

#: Takes how long it may wait and the parts of a call, and gives those of its answer.
type Handler = Callable[..., Awaitable[tuple[bytes, ...]]]

#: More are added as calls pile up. One that waits in Temporal makes its worker seem lost.
_STICKY_POLLERS, _MAX_POLLERS = 3, 100
_RESTICK_SECONDS = 60
_POLL_TIMEOUT = timedelta(seconds=70)


class Closed(Exception):
    """The run has ended."""


class Switchboard:
    def __init__(self, cluster: Cluster, plan_id: str) -> None:
        self._cluster, self._id = cluster, f"{plan_id}/switchboard"
        self._service = cluster.client.workflow_service
        self._answering, self._extra_polls = Background(), Background()
        self._ready, self._closed = asyncio.Event(), asyncio.Event()
        self._sticky = TaskQueue(
            name=f"{self._id}/owner",
            kind=TaskQueueKind.TASK_QUEUE_KIND_STICKY,
            normal_name=self._id,
        )
        self._stuck_at = -math.inf

    async def ping(self, timeout: float) -> bool:
        """Whether the owner is there. It answers after a beat, or at the end: then `Closed`."""
        answer = await self.call(timeout=timeout)
        if answer:
            raise Closed
        return answer is not None

    async def call(self, *parts: bytes, timeout: float) -> list[bytes] | None:
        """None if no answer came. Raises `Closed`."""
        request = api.QueryWorkflowRequest(
            namespace=self._cluster.client.namespace,
            execution=WorkflowExecution(workflow_id=self._id),
            query=WorkflowQuery(query_type="call", query_args=await self._cluster.encode(*parts)),
            query_reject_condition=QueryRejectCondition.QUERY_REJECT_CONDITION_NOT_OPEN,
        )
        try:
            answer = await self._service.query_workflow(request, timeout=timedelta(seconds=timeout))
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise Closed from error
            logger.debug("No answer from the owner of %s: %s", self._id, error)
            await asyncio.sleep(RETRY_SECONDS)
            return None
        if answer.HasField("query_rejected"):
            raise Closed
        return await self._cluster.decode(answer.query_result)

    async def open(self) -> None:
        """Once for a run, while `serve` is running."""
        await self._cluster.start(self._id, names.SWITCHBOARD, self._id)
        await self._ready.wait()

    async def is_open(self) -> bool:
        return bool(await self._cluster.is_open(self._id))

    async def close(self) -> None:
        """Callers that are waiting get a moment to take their answers."""
        await self._cluster.close(self._id)
        self._closed.set()
        await self._answering.wait(0.5)

    async def serve(self, handler: Handler, beat: float) -> None:
        """Until it is cancelled."""

        async def answer(patience: float, *parts: bytes) -> tuple[bytes, ...]:
            if parts:
                return await handler(patience, *parts)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closed.wait(), patience)
            return (b"closed",) if self._closed.is_set() else ()

        polls = [self._poll(self._sticky, partial(answer, beat)) for _ in range(_STICKY_POLLERS)]
        try:
            await asyncio.gather(
                *polls, self._poll(TaskQueue(name=self._id), partial(answer, RETRY_SECONDS))
            )
        finally:
            self._answering.cancel()
            self._extra_polls.cancel()

    async def _poll(self, queue: TaskQueue, handler: Handler, extra: bool = False) -> None:
        client = self._cluster.client
        request = api.PollWorkflowTaskQueueRequest(
            namespace=client.namespace,
            task_queue=queue,
            identity=client.identity,
        )
        while True:
            try:
                task = await self._service.poll_workflow_task_queue(request, timeout=_POLL_TIMEOUT)
            except RPCError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if task.task_token:
                self._answering.start(self._answer(task, handler))
            elif extra:
                return
            wanted = min(_MAX_POLLERS, 4 * (len(self._answering) - 1))
            if queue is self._sticky and len(self._extra_polls) < wanted:
                self._extra_polls.start(self._poll(queue, handler, extra=True))
            strayed = task.HasField("query") and queue is not self._sticky
            if strayed and time.monotonic() - self._stuck_at > _RESTICK_SECONDS:
                self._stuck_at = time.monotonic()
                # Temporal unsticks it whenever nobody polls. Any workflow task can put that right.
                await self._cluster.signal(self._id, "stick")

    async def _answer(self, task: api.PollWorkflowTaskQueueResponse, handler: Handler) -> None:
        cluster, namespace = self._cluster, self._cluster.client.namespace
        with suppress(RPCError):  # The caller has given up, and calls again.
            if not task.HasField("query"):
                sticky = StickyExecutionAttributes(worker_task_queue=self._sticky)
                sticky.schedule_to_start_timeout.FromTimedelta(_POLL_TIMEOUT)
                await self._service.respond_workflow_task_completed(
                    api.RespondWorkflowTaskCompletedRequest(
                        namespace=namespace, task_token=task.task_token, sticky_attributes=sticky
                    )
                )
                self._ready.set()
                return
            parts = await cluster.decode(task.query.query_args)
            answer = await handler(*parts)
            await self._service.respond_query_task_completed(
                api.RespondQueryTaskCompletedRequest(
                    namespace=namespace,
                    task_token=task.task_token,
                    completed_type=QueryResultType.QUERY_RESULT_TYPE_ANSWERED,
                    query_result=await cluster.encode(*answer),
                )
            )
