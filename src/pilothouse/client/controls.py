"""Hands the server's controls to live runs, and collects their receipts."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import orjson

from pilothouse.model.control import ControlMessage, ControlState
from pilothouse.model.errors import describe
from pilothouse.model.text import clean
from pilothouse.model.v1 import stream_pb2 as pb
from pilothouse.runtime.steering.channel import ControlChannel, Receipt

log = logging.getLogger("pilothouse.client")

#: Receipts are not acknowledged, so this many of the latest are repeated on each connection.
REPEATED = 256


class ControlDesk:
    def __init__(self, channel: ControlChannel, wake: Callable[[], None]) -> None:
        self._channel = channel
        self._wake = wake
        self._unsent: deque[pb.Receipt] = deque()
        self._latest: dict[tuple[str, str], pb.Receipt] = {}

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def receive(self, data: bytes) -> None:
        """A repeated control has no second effect, and gets its receipt again."""
        try:
            message = ControlMessage.from_json(data)
            self._channel.send_sync(message).subscribe(partial(self._changed, message.run_id))
        except Exception as error:  # such as a kind that only a later version knows
            log.warning("Pilothouse can't apply a control from the server: %s", error)
            named = orjson.loads(data)
            self._post(named["id"], named["run_id"], ControlState.FAILED, describe(error))

    def frames(self, *, repeat: bool) -> Iterator[bytes]:
        """The receipts to send now. Only one thread may call this."""
        receipts = list(self._latest.values()) if repeat else []
        while self._unsent:
            receipts.append(receipt := self._unsent.popleft())
            self._latest.pop(key := (receipt.control_id, receipt.run_id), None)
            self._latest[key] = receipt
            if len(self._latest) > REPEATED:
                del self._latest[next(iter(self._latest))]
        return (pb.AgentFrame(receipt=receipt).SerializeToString() for receipt in receipts)

    def _changed(self, run_id: str, receipt: Receipt) -> None:
        self._post(receipt.id, run_id, receipt.state, receipt.detail)

    def _post(self, control_id: str, run_id: str, state: ControlState, detail: str) -> None:
        self._unsent.append(
            pb.Receipt(control_id=control_id, run_id=run_id, state=state, detail=clean(detail))
        )
        self._wake()
