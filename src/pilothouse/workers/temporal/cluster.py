"""One Temporal namespace. Its writes are safe to repeat, so they outlast an outage."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio.api.common.v1 import Payloads, WorkflowExecution, WorkflowType
from temporalio.api.enums.v1 import (
    TaskQueueType,
    WorkflowExecutionStatus,
    WorkflowIdReusePolicy,
)
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from pilothouse.model.errors import PilothouseError, UsageError
from pilothouse.model.ids import new_id
from pilothouse.model.text import shorten, suggestion

logger = logging.getLogger("pilothouse")


RETRY_SECONDS = 0.25
_CALL_TIMEOUT = timedelta(seconds=10)
#: A worker's poll lasts a minute, and it then makes another.
_POLLER_SECONDS = 90
_PASSING = {
    RPCStatusCode.ABORTED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
}


class Unreachable(PilothouseError):
    """Temporal can't be reached, or won't have us."""


class Cluster:
    client: Client

    def __init__(self, address: str | Client | None = None, **connection: Any) -> None:
        known = inspect.signature(Client.connect).parameters
        for name in connection.keys() - known:
            raise UsageError(f"Temporal's client has no option {name!r}.{suggestion(name, known)}")
        if isinstance(address, Client):
            self.client = address
            address = address.service_client.config.target_host
        elif not isinstance(address, str | None):
            raise UsageError(f"Temporal's address must be host:port or a client, not {address!r}.")
        try:
            self._options: dict[str, Any] = {**ClientConfig.load_client_connect_config()}
        except (OSError, RuntimeError) as error:
            raise UsageError(f"Temporal's settings can't be read: {error}") from error
        # With gzip, a large payload takes five times the CPU.
        self._options |= {"grpc_compression": GrpcCompression.NONE} | connection
        preset = self._options.pop("target_host", "localhost:7233")
        self.address: str = (address or "").strip() or preset
        #: Goes up with each call that Temporal fails to answer.
        self.faults = 0
        self._down = False

    async def connect(self) -> None:
        """Raises `Unreachable`."""
        try:
            async with asyncio.timeout(_CALL_TIMEOUT.seconds):
                if not hasattr(self, "client"):
                    self.client = await Client.connect(self.address, **self._options)
                request = api.DescribeNamespaceRequest(namespace=self.client.namespace)
                await self.client.workflow_service.describe_namespace(request)
        except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
            if isinstance(error, RPCError) and error.status not in _PASSING:
                raise Unreachable(f"Temporal at {self.address} refused: {error}") from error
            why = shorten(str(error), 300) or "no answer"
            why = "nothing listens there" if "Connection refused" in str(error) else why
            raise Unreachable(
                f"Can't reach Temporal at {self.address}: {why}. Check the address and the TLS "
                "settings, or start one with `temporal server start-dev`."
            ) from error

    async def call[T](self, method: Callable[..., Awaitable[T]], request: Any) -> T:
        """Try for as long as Temporal is away. Raises `RPCError` if it refuses."""
        request.namespace = self.client.namespace
        while True:
            try:
                response = await method(request, timeout=_CALL_TIMEOUT)
            except RPCError as error:
                if error.status not in _PASSING:
                    raise
                self.faults += 1
                if not self._down:
                    message = "Temporal at %s does not answer (%s). Work waits until it does."
                    logger.warning(message, self.address, error)
                self._down = True
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._down = False
                return response

    async def encode(self, *values: object) -> Payloads:
        """Through the client's own converter, which may encrypt."""
        return Payloads(payloads=await self.client.data_converter.encode(values))

    async def decode(self, payloads: Payloads) -> list[Any]:
        return await self.client.data_converter.decode(payloads.payloads)

    async def start(self, id: str, kind: str, queue: str, *arguments: object) -> bool:
        """False if the id has been used before."""
        request = api.StartWorkflowExecutionRequest(
            **self._new(id, kind, queue),
            input=await self.encode(*arguments),
            workflow_id_reuse_policy=WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
        )
        start = self.client.workflow_service.start_workflow_execution
        return await self._unless(RPCStatusCode.ALREADY_EXISTS, start, request) is not None

    async def signal(self, id: str, name: str, *arguments: object) -> bool:
        """False if the workflow has ended."""
        request = api.SignalWorkflowExecutionRequest(
            workflow_execution=WorkflowExecution(workflow_id=id),
            signal_name=name,
            input=await self.encode(*arguments),
            request_id=new_id(),
        )
        signal = self.client.workflow_service.signal_workflow_execution
        return await self._unless(RPCStatusCode.NOT_FOUND, signal, request) is not None

    async def signal_with_start(
        self, id: str, kind: str, queue: str, name: str, value: Any
    ) -> None:
        request = api.SignalWithStartWorkflowExecutionRequest(
            **self._new(id, kind, queue), signal_name=name, signal_input=await self.encode(value)
        )
        await self.call(self.client.workflow_service.signal_with_start_workflow_execution, request)

    async def close(self, id: str) -> None:
        """End a workflow that has no code of its own."""
        request = api.TerminateWorkflowExecutionRequest(
            workflow_execution=WorkflowExecution(workflow_id=id), reason="Its run has ended."
        )
        terminate = self.client.workflow_service.terminate_workflow_execution
        await self._unless(RPCStatusCode.NOT_FOUND, terminate, request)

    async def is_open(self, id: str) -> bool | None:
        """None if there is no such workflow."""
        request = api.DescribeWorkflowExecutionRequest(execution=WorkflowExecution(workflow_id=id))
        describe = self.client.workflow_service.describe_workflow_execution
        if found := await self._unless(RPCStatusCode.NOT_FOUND, describe, request):
            running = WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING
            return found.workflow_execution_info.status == running
        return None

    async def signals(self, id: str) -> list[list[Any]] | None:
        """The arguments of each signal in a workflow's history. None if there is no such one."""
        request = api.GetWorkflowExecutionHistoryRequest(
            execution=WorkflowExecution(workflow_id=id)
        )
        read, found = self.client.workflow_service.get_workflow_execution_history, []
        while page := await self._unless(RPCStatusCode.NOT_FOUND, read, request):
            for event in page.history.events:
                if event.HasField("workflow_execution_signaled_event_attributes"):
                    signal = event.workflow_execution_signaled_event_attributes
                    found.append(await self.decode(signal.input))
            if not page.next_page_token:
                return found
            request.next_page_token = page.next_page_token
        return None

    async def has_worker(self, queue: str) -> bool:
        """Goes by polls for workflow tasks, since a worker with no free slot makes no others."""
        request = api.DescribeTaskQueueRequest(
            task_queue=TaskQueue(name=queue), task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
        )
        found = await self.call(self.client.workflow_service.describe_task_queue, request)
        since = time.time() - _POLLER_SECONDS
        return any(poller.last_access_time.seconds > since for poller in found.pollers)

    def _new(self, id: str, kind: str, queue: str) -> dict[str, Any]:
        return {
            "workflow_id": id,
            "workflow_type": WorkflowType(name=kind),
            "task_queue": TaskQueue(name=queue),
            "request_id": new_id(),
        }

    async def _unless[T](
        self, expected: RPCStatusCode, method: Callable[..., Awaitable[T]], request: Any
    ) -> T | None:
        try:
            return await self.call(method, request)
        except RPCError as error:
            if error.status is not expected:
                raise
            return None
