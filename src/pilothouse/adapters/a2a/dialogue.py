"""One remote task, from its first message to its end."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Self
from urllib.parse import urlsplit

from pilothouse.adapters.a2a.transport import Remote, Transport, request, result_of
from pilothouse.model.a2a import (
    ASKING_STATES,
    FINAL_STATES,
    A2AError,
    Code,
    Failure,
    Json,
    Progress,
    Verb,
    as_object,
    endpoints,
)
from pilothouse.model.errors import describe
from pilothouse.model.ids import new_id

logger = logging.getLogger("pilothouse")

#: After a stop: seconds to learn the task's id, and as many to cancel it. Both fit a run's grace.
_STOP_SECONDS = 2
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1


class Dialogue:
    """However its block is left, a task that is still open is cancelled."""

    def __init__(self, remote: Remote, headers: Mapping[str, str], context_id: str) -> None:
        self._remote, self._headers, self._context_id = remote, headers, context_id
        self._transport, self._progress = Transport(), Progress()
        self._legacy = self._streams = False
        self._turn: asyncio.Task[None] | None = None
        self._heard = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        try:
            await self._stop()
        finally:
            await self._transport.close()

    async def say(self, text: str, headers: Mapping[str, str]) -> Progress:
        """Send a message, and wait until the task ends or asks something. Raises `A2AError`."""
        if not self._turn:
            await self._read_card()
        self._turn = asyncio.create_task(self._take_turn(text, {**self._headers, **headers}))
        self._turn.add_done_callback(lambda _: self._heard.set())
        await asyncio.shield(self._turn)  # A stop must still learn which task to cancel.
        return self._progress

    async def _read_card(self) -> None:
        card, name = await self._transport.card(self._remote, self._headers), self._remote.name
        if not (found := endpoints(card)):
            raise A2AError(Code.PEER, f"{name} offers no JSON-RPC interface.", Failure.BAD_REPLY)
        version, url = next(iter(found.items()))
        # Only the path: a card must not send the token, or the task, to another host.
        own = urlsplit(self._remote.url)._replace(path=urlsplit(url).path)
        self._remote, self._legacy = self._remote._replace(url=own.geturl()), version < "1"
        self._streams = as_object(card.get("capabilities")).get("streaming") is True

    async def _take_turn(self, text: str, headers: Mapping[str, str]) -> None:
        progress, verb = self._progress, Verb.STREAM if self._streams else Verb.SEND
        body, own = request(verb, self._params(text), legacy=self._legacy)
        moved_on = not progress.state
        async with aclosing(self._transport.call(self._remote, body, {**headers, **own})) as got:
            async for answer in got:
                if answer.body:
                    progress.take(result_of(answer))
                    self._heard.set()
                # A stream may stay open after a question, and may begin by repeating the last.
                moved_on |= progress.state not in ASKING_STATES
                if progress.state in FINAL_STATES or (moved_on and progress.state in ASKING_STATES):
                    return
        pause = _FIRST_POLL_SECONDS
        while progress.state not in (*FINAL_STATES, *ASKING_STATES):
            if not (progress.task_id and progress.state):
                message = f"{self._remote.name} sent neither a task nor a message."
                raise A2AError(Code.PEER, message, Failure.BAD_REPLY)
            await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_POLL_SECONDS))
            await self._ask(Verb.GET, headers)

    def _params(self, text: str) -> Json:
        message: Json = {"messageId": new_id(), "contextId": self._context_id}
        if task_id := self._progress.task_id:
            message["taskId"] = task_id
        # Only a call that returns at once says which task it began. An answer must wait, or it
        # would be shown the question again.
        waits = self._streams or bool(task_id)
        if self._legacy:
            message |= {
                "kind": "message",
                "role": "user",
                "parts": [{"kind": "text", "text": text}],
            }
            return {"message": message, "configuration": {"blocking": waits}}
        message |= {"role": "ROLE_USER", "parts": [{"text": text}]}
        return {"message": message, "configuration": {"returnImmediately": not waits}}

    async def _ask(self, verb: Verb, headers: Mapping[str, str]) -> None:
        params = {"id": self._progress.task_id}
        ask = self._transport.ask(self._remote, verb, params, headers, legacy=self._legacy)
        self._progress.take(await ask)

    async def _stop(self) -> None:
        if not self._turn:
            return
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), _STOP_SECONDS)
            if self._progress.task_id and self._progress.state not in FINAL_STATES:
                await asyncio.wait_for(self._ask(Verb.CANCEL, self._headers), _STOP_SECONDS)
        except (A2AError, TimeoutError) as error:
            if getattr(error, "code", 0) != Code.FINISHED:
                message = "Task %s at %s could not be cancelled, and may still be running. %s"
                logger.warning(message, self._progress.task_id, self._remote.name, describe(error))
        finally:
            self._turn.cancel()
            await asyncio.gather(self._turn, return_exceptions=True)
