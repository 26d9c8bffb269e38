"""Tells the user's app that a run has begun to wait for a person."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable

import orjson

from pilothouse.model.control import ApprovalKind
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.policy import Request
from pilothouse.runtime.waiting import is_async
from pilothouse.sinks.base import InlineSink
from pilothouse.sinks.queued import in_background

logger = logging.getLogger("pilothouse")


class OnWaiting(InlineSink):
    """Each request gets a call of its own, so one that waits for its user holds up no other."""

    def __init__(self, callback: Callable[[Request], Awaitable[None] | None]) -> None:
        self._callback = callback
        # A sync callback gets a thread, since a sync tool may be waiting on the event loop.
        self._loop = asyncio._get_running_loop() if is_async(callback) else None

    def write(self, event: Event) -> None:
        if event.HasField("approval_requested"):
            in_background(self._tell(_request(event)), self._loop)

    async def _tell(self, request: Request) -> None:
        try:
            if inspect.isawaitable(pending := self._callback(request)):
                await pending
        except Exception:
            logger.exception("on_waiting raised. The request stays open.")


def _request(event: Event) -> Request:
    asked = event.approval_requested
    return Request(
        id=asked.id,
        kind=ApprovalKind(asked.kind),
        prompt=asked.prompt,
        tool=asked.tool,
        arguments=orjson.loads(asked.arguments),
        agent=asked.agent,
        session_id=event.session_id,
        run_id=event.run_id,
    )
