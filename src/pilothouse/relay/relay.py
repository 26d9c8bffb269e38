"""Carries one call: checks it, holds it if need be, passes it on and records it."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing

from pilothouse.adapters.a2a.transport import Answer, result_of
from pilothouse.model.a2a import A2AError, Code, Failure, Json, Verb, as_object
from pilothouse.model.ids import new_id
from pilothouse.model.text import clean
from pilothouse.relay.calls import MAX_ID, Call, read_ids
from pilothouse.relay.cards import through_relay
from pilothouse.relay.exchange import Exchange
from pilothouse.relay.line import Line
from pilothouse.relay.peers import Peer, Peers
from pilothouse.relay.reply import Reply
from pilothouse.relay.tasks import RemoteTask, Tasks, updated
from pilothouse.relay.topology import Topology
from pilothouse.relay.traffic import Traffic
from pilothouse.store.errors import Unavailable


class Relay:
    """`record` hears of an exchange each time that its spans change. It must not wait or raise."""

    def __init__(
        self, topology: Topology, record: Callable[[Exchange], None], tasks: Tasks
    ) -> None:
        self.peers, self.tasks = Peers(), tasks
        self.line, self.traffic = Line(), Traffic()
        self._topology, self._record = topology, record

    async def catch_up(self) -> None:
        """Awaited before each request, where peers and pauses are kept elsewhere too.

        Raises `Unavailable` if they can't be read.
        """

    async def register(self, peer: Peer) -> None:
        self.peers.add(peer)

    async def remove(self, peer: Peer) -> None:
        self.know_only(each for each in self.peers if each != peer)

    def know_only(self, peers: Iterable[Peer]) -> None:
        """Any other's token stops working, and its open calls are cut."""
        before, self.peers = self.peers, Peers(peers)
        for peer in set(before).difference(self.peers):
            self.tasks.forget_peer(peer.id)
            for exchange in self.traffic.under_way():
                if peer in (exchange.sender, exchange.target):
                    self.traffic.stop(exchange, f"{peer.id} was removed from the relay.")

    def callable_peer(self, peer_id: str) -> Peer:
        peer = self.peers.find(peer_id)
        if peer is None or not peer.url:
            why = "only sends: it has no address" if peer else "is not a registered peer"
            raise A2AError(Code.PEER, f"{peer_id} {why}.", Failure.NOT_FOUND)
        return peer

    async def carry(
        self,
        sender: Peer,
        target_id: str,
        call: Call,
        headers: Mapping[str, str],
        reply: Reply,
        own_url: str = "",
    ) -> None:
        """Answer `call` through `reply`, whatever happens. `own_url` is where it was sent."""
        exchange = Exchange(sender, target_id, call, headers)
        try:
            async with self.traffic.carrying(exchange, reply.sender_left):
                target = await self._admit(exchange)
                if call.message:
                    self._record(exchange)
                    await self.traffic.hold(exchange)
                exchange.sending()
                if exchange.notable:
                    self._record(exchange)
                await self._deliver(exchange, target, reply, own_url)
        except A2AError as error:
            exchange.error = error
            exchange.notable |= error.failure is not None
            if call.legacy and call.streams:  # Its clients take any other reply for a garbled one.
                await reply.open_stream()
            await reply.error(call.id, error)
        except BaseException:
            exchange.stopped = "The relay stopped."
            raise
        finally:
            exchange.end_ns = time.time_ns()
            if exchange.notable:
                self._record(exchange)
        await reply.end()

    async def _admit(self, exchange: Exchange) -> Peer:
        """The one check, for every method."""
        sender, call = exchange.sender, exchange.call
        if self.peers.find(sender.id) != sender:  # while its body was arriving
            raise A2AError(Code.TOKEN, f"{sender.id} was removed from the relay.")
        read_ids(call)
        known = exchange.target = self.peers.find(exchange.target_id)
        named = [each for each in (call.task_id, *call.references) if each]
        tasks = await self._known(exchange.target_id, named)
        if task := tasks.get(call.task_id):
            call.context_id = task.context_id
        if known and (why := self._topology(sender, known)):
            message = f"{sender.id} may not call {known.id}: {why}."
            raise A2AError(Code.TOPOLOGY, message, Failure.TOPOLOGY)
        target = self.callable_peer(exchange.target_id)
        call.check()
        for task_id in named:
            task = tasks.get(task_id)
            if not task or task.owner != sender.digest:
                message = f"{sender.id} has no task {task_id!r} at {target.id}."
                raise A2AError(Code.NO_TASK, message, Failure.NOT_OWNER if task else None)
        exchange.task = tasks.get(call.task_id)
        if call.message and not call.context_id:
            call.context_id = call.message["contextId"] = new_id()
        exchange.notable = call.verb in (Verb.SEND, Verb.STREAM, Verb.CANCEL)
        return target

    async def _deliver(self, exchange: Exchange, target: Peer, reply: Reply, own_url: str) -> None:
        call = exchange.call
        if call.verb is Verb.LIST:
            page = await self._own_tasks(exchange, target)
            await reply.json({"jsonrpc": "2.0", "id": call.id, "result": page})
            return
        async with aclosing(self.line.call(target, call.encoded(), exchange.headers)) as answers:
            async for answer in answers:
                if call.verb is Verb.CARD and not answer.body.get("error"):
                    card = through_relay(as_object(answer.body.get("result")), own_url)
                    await reply.json(answer.body | {"result": card})
                    return
                # First, so that the sender owns a task by the time that it hears of it.
                if answer.body:
                    await self._learn(exchange, answer)
                await reply.pass_on(answer)
                if answer.streamed and exchange.unheard:
                    self.traffic.sender_left(exchange)

    async def _learn(self, exchange: Exchange, answer: Answer) -> None:
        progress = exchange.progress
        try:
            progress.take(result_of(answer))
        except A2AError as error:
            exchange.error, exchange.notable = error, True
        if 0 < len(progress.task_id) <= MAX_ID:
            known = (
                exchange.task if exchange.task and exchange.task.id == progress.task_id else None
            )
            exchange.task = task = updated(known, exchange.task_in(progress))
            if task is not known:
                exchange.notable = True
                await self.tasks.note(task, new=known is None)
            if exchange.call.verb is Verb.CANCEL and task.state == "canceled":
                self.traffic.end_streams(task)

    async def _known(self, peer_id: str, task_ids: list[str]) -> dict[str, RemoteTask]:
        try:
            return await self.tasks.find(peer_id, task_ids) if task_ids else {}
        except Unavailable as error:
            raise unavailable() from error

    async def _own_tasks(self, exchange: Exchange, target: Peer) -> Json:
        """Paged here, since the peer's own totals and page tokens tell of others' tasks."""
        params = exchange.call.params
        size, start = str(params.get("pageSize") or 50), str(params.get("pageToken") or 0)
        if not (size.isdecimal() and start.isdecimal() and len(size + start) < 12):
            raise A2AError(Code.PARAMS, "pageSize is a number, and pageToken is from a last page.")
        listed = await self.line.every_task(target, params, exchange.headers)
        known = await self._known(target.id, [clean(str(task.get("id"))) for task in listed])
        own = {task.id for task in known.values() if task.owner == exchange.sender.digest}
        mine = [task for task in listed if str(task.get("id")) in own]
        end = int(start) + int(size)
        return {
            "tasks": mine[int(start) : end],
            "nextPageToken": str(end) if end < len(mine) else "",
            "pageSize": int(size),
            "totalSize": len(mine),
        }


def unavailable() -> A2AError:
    message = "The relay can't read its database, so it can't check this call. Try again shortly."
    return A2AError(Code.WITHHELD, message, Failure.OVERLOADED)
