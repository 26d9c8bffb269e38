"""Cancels a session's calls and remote tasks, on behalf of the peers that asked for them.

In protocol 0.3 a blocking send names no task, so that call is only cut.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress

from pilothouse.model.a2a import FINAL_STATES, LEGACY_NAMES, A2AError, Progress, Verb, as_objects
from pilothouse.model.ids import new_id
from pilothouse.relay.calls import Call
from pilothouse.relay.exchange import Exchange
from pilothouse.relay.relay import Relay
from pilothouse.relay.reply import Reply
from pilothouse.relay.tasks import RemoteTask
from pilothouse.relay.traffic import GRACE_SECONDS
from pilothouse.store.errors import Unavailable

_WHY = "The session was cancelled."


def cancel_calls(relay: Relay, session_id: str) -> Coroutine[None, None, None]:
    """Messages that this process holds are dropped at once. The coroutine ends those it sent."""
    calls = [each for each in relay.traffic.under_way() if each.call.context_id == session_id]
    for exchange in calls:
        if not exchange.sent_ns:
            relay.traffic.stop(exchange, _WHY)
    return _end(relay, [each for each in calls if each.sent_ns and each.call.message])


async def cancel_task(relay: Relay, task: RemoteTask) -> None:
    if task.state not in FINAL_STATES and (sender := relay.peers.find(task.sender)):
        method = LEGACY_NAMES[Verb.CANCEL] if task.legacy else Verb.CANCEL.value
        call = Call(new_id(), method, {"id": task.id}, Verb.CANCEL)
        headers = {"a2a-version": "0.3" if task.legacy else "1.0"}
        nobody = Reply(asyncio.get_running_loop().create_future, _discard)
        await relay.carry(sender, task.peer, call, headers, nobody)


async def _end(relay: Relay, sent: list[Exchange]) -> None:
    async with asyncio.TaskGroup() as group:
        for exchange in sent:
            if not exchange.task:
                group.create_task(_find_and_cancel(relay, exchange))
        if sent:
            await asyncio.sleep(GRACE_SECONDS)
        for exchange in sent:
            relay.traffic.stop(exchange, _WHY)
            if exchange.task:  # It may have been named only after the session's were listed.
                group.create_task(_cancel_if_open(relay, exchange.task))


async def _cancel_if_open(relay: Relay, task: RemoteTask) -> None:
    with suppress(Unavailable):
        for latest in (await relay.tasks.find(task.peer, [task.id])).values():
            await cancel_task(relay, latest)


async def _find_and_cancel(relay: Relay, exchange: Exchange) -> None:
    """A blocking send names its task only when that is over. Since 1.0, the peer can be asked."""
    call = exchange.call
    with suppress(A2AError, Unavailable):
        target = relay.callable_peer(exchange.target_id)
        for found in await relay.line.every_task(target, {"contextId": call.context_id}, {}):
            (seen := Progress(0)).take(found)
            sent = (each.get("messageId") for each in as_objects(found.get("history")))
            if (
                seen.context_id == call.context_id
                and call.message.get("messageId") in sent
                and not await relay.tasks.find(target.id, [seen.task_id])
            ):
                task = exchange.task_in(seen)._replace(legacy=0)
                await relay.tasks.note(task, new=True)
                await cancel_task(relay, task)


async def _discard(message: object) -> None:
    pass
