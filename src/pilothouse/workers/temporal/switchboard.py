"""Calls to a run's owner, wherever that is now.

Each is a query of a workflow that has no code, and whose task queue only the owner polls. Temporal
routes a query without storing it, so no number of gate calls fills a history.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import QueryRejectCondition, QueryResultType
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode

from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import RETRY_SECONDS, Cluster

logger = logging.getLogger("pilothouse")

#: Takes the parts of a call, and gives those of its answer.
Handler = Callable[..., Awaitable[tuple[bytes, ...]]]

_POLLERS = 4
_POLL_TIMEOUT = timedelta(seconds=70)


class Closed(Exception):
    """The run has ended."""


class Switchboard:
    def __init__(self, cluster: Cluster, plan_id: str) -> None:
        self._cluster, self._id = cluster, f"{plan_id}/switchboard"
        self._service = cluster.client.workflow_service
        self._answering: set[asyncio.Task[None]] = set()

    async def call(self, *parts: bytes, timeout: float) -> list[bytes] | None:
        """None if no answer came. Raises `Closed`. With no parts, it asks if anyone is there."""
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
        await self._cluster.start(self._id, names.SWITCHBOARD, self._id)

    async def close(self) -> None:
        await self._cluster.close(self._id)

    async def serve(self, handler: Handler) -> None:
        """Until it is cancelled."""
        try:
            await asyncio.gather(*(self._poll(handler) for _ in range(_POLLERS)))
        finally:
            for task in self._answering:
                task.cancel()

    async def answered(self, timeout: float) -> None:
        """Wait for the answers that are on their way."""
        if self._answering:
            await asyncio.wait(self._answering, timeout=timeout)

    async def _poll(self, handler: Handler) -> None:
        client = self._cluster.client
        request = api.PollWorkflowTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=self._id),
            identity=client.identity,
        )
        while True:
            try:
                task = await self._service.poll_workflow_task_queue(request, timeout=_POLL_TIMEOUT)
            except RPCError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if task.task_token:
                answering = asyncio.create_task(self._answer(task, handler))
                self._answering.add(answering)
                answering.add_done_callback(self._answering.discard)

    async def _answer(self, task: api.PollWorkflowTaskQueueResponse, handler: Handler) -> None:
        cluster, namespace = self._cluster, self._cluster.client.namespace
        with suppress(RPCError):  # The caller has given up, and calls again.
            if not task.HasField("query"):  # The workflow's first task, which has nothing to do.
                await self._service.respond_workflow_task_completed(
                    api.RespondWorkflowTaskCompletedRequest(
                        namespace=namespace, task_token=task.task_token
                    )
                )
                return
            parts = await cluster.decode(task.query.query_args)
            answer = await handler(*parts) if parts else ()
            await self._service.respond_query_task_completed(
                api.RespondQueryTaskCompletedRequest(
                    namespace=namespace,
                    task_token=task.task_token,
                    completed_type=QueryResultType.QUERY_RESULT_TYPE_ANSWERED,
                    query_result=await cluster.encode(*answer),
                )
            )
