"""Cancels a session's remote tasks, on behalf of the peers that asked for them."""

import asyncio
from contextlib import suppress

from pilothouse.model.a2a import FINAL_STATES, LEGACY_NAMES, A2AError, Progress, Verb, as_objects
from pilothouse.model.ids import new_id
from pilothouse.relay.calls import Call
from pilothouse.relay.exchange import Exchange
from pilothouse.relay.relay import Relay
from pilothouse.relay.reply import Reply
from pilothouse.relay.tasks import RemoteTask

#: Seconds for peers to end their own calls, after which the relay does.
GRACE_SECONDS = 2
_WHY = "The session was cancelled."


def cancel_session(relay: Relay, session_id: str) -> "asyncio.Task[None]":
    """Messages that are held are dropped at once. The task does the rest."""
    calls = [each for each in relay.traffic.under_way() if each.call.context_id == session_id]
    for exchange in calls:
        if not exchange.sent_ns:
            relay.traffic.stop(exchange, _WHY)
    sent = [exchange for exchange in calls if exchange.sent_ns and exchange.call.message]
    return asyncio.create_task(_cancel_all(relay, relay.tasks.unfinished(session_id), sent))


async def _cancel_all(relay: Relay, tasks: list[RemoteTask], sent: list[Exchange]) -> None:
    unnamed = [each for each in sent if not (each.call.task_id or each.progress.task_id)]
    async with asyncio.TaskGroup() as group:
        for task in tasks:
            group.create_task(_cancel(relay, task))
        for exchange in unnamed:
            group.create_task(_find_and_cancel(relay, exchange))
        if sent:
            await asyncio.sleep(GRACE_SECONDS)
        for exchange in sent:
            relay.traffic.stop(exchange, _WHY)
        for exchange in unnamed:
            if late := relay.tasks.find(exchange.target_id, exchange.progress.task_id):
                group.create_task(_cancel(relay, late))


async def _find_and_cancel(relay: Relay, exchange: Exchange) -> None:
    """A blocking send names its task only when that is over. Since 1.0, the peer can be asked."""
    sender, call = exchange.sender, exchange.call
    with suppress(A2AError):
        target = relay.callable_peer(exchange.target_id)
        for found in await relay.line.every_task(target, {"contextId": call.context_id}, {}):
            (seen := Progress(0)).take(found)
            history = found.get("history")
            if (
                seen.context_id == call.context_id
                and not relay.tasks.find(target.id, seen.task_id)
                and any(
                    m.get("messageId") == call.message.get("messageId") for m in as_objects(history)
                )
            ):
                ids = target.id, seen.task_id, sender.id, sender.digest, call.context_id
                relay.tasks.note(task := RemoteTask(*ids, seen.state, legacy=0))
                await _cancel(relay, task)


async def _cancel(relay: Relay, task: RemoteTask) -> None:
    if task.state not in FINAL_STATES and (sender := relay.peers.find(task.sender)):
        method = LEGACY_NAMES[Verb.CANCEL] if task.legacy else Verb.CANCEL.value
        call = Call(new_id(), method, {"id": task.id}, Verb.CANCEL)
        headers = {"a2a-version": "0.3" if task.legacy else "1.0"}
        nobody = Reply(asyncio.get_running_loop().create_future, _discard)
        await relay.carry(sender, task.peer, call, headers, nobody)


async def _discard(message: object) -> None:
    pass
