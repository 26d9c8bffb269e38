"""The way in for controls: routes each to its runs, and answers with a receipt."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from pilothouse.model.control import ControlMessage, ControlState

#: How many recent control ids a channel remembers, so that a repeat does nothing.
REMEMBERED = 4096

#: How a run tells what has become of one control: the new state, and a detail for people.
type Report = Callable[[ControlState, str], None]


class Controllable(Protocol):
    @property
    def id(self) -> str: ...

    def control(self, message: ControlMessage, report: Report) -> None:
        """Act on `message` without waiting, and `report` until the state is final."""

    def disconnected(self) -> None:
        """One of the run's channels has closed."""


class Receipt:
    """What has become of a control. It keeps up to date until `state.final`."""

    def __init__(self, message: ControlMessage) -> None:
        self.id = message.id
        self.state = ControlState.QUEUED
        self.detail = ""
        self._by_run: dict[str, tuple[ControlState, str]] = {}
        self._listeners: list[Callable[[Receipt], None]] = []
        self._lock = threading.RLock()
        self._final: Future[None] = Future()
        self._final.set_running_or_notify_cancel()

    def __repr__(self) -> str:
        return f"Receipt(id={self.id!r}, state={self.state.value!r}, detail={self.detail!r})"

    async def settled(self) -> Receipt:
        """Wait until the control is applied, failed or expired."""
        await asyncio.wrap_future(self._final)
        return self

    def subscribe(self, listener: Callable[[Receipt], None]) -> None:
        """Call `listener` now and on each change, from any thread. It must not block."""
        with self._lock:
            if not self.state.final:
                self._listeners.append(listener)
            listener(self)

    def _deliver(self, message: ControlMessage, runs: list[Controllable]) -> None:
        if not runs:
            self._reporter("")(ControlState.EXPIRED, "The run has already ended.")
        self._by_run |= {run.id: (ControlState.QUEUED, "") for run in runs}
        for run in runs:
            run.control(message, self._reporter(run.id))

    def _reporter(self, run_id: str) -> Report:
        def report(state: ControlState, detail: str) -> None:
            with self._lock:
                if self.state.final:
                    return
                self._by_run[run_id] = (state, detail)
                details = dict(self._by_run.values())
                self.state = ControlState.combine(details)
                self.detail = details[self.state]
                for listener in self._listeners:
                    listener(self)
                if self.state.final:
                    self._listeners.clear()
                    self._final.set_result(None)

        return report


class ControlChannel:
    """Carries controls to live runs, from any thread. Sending never raises or blocks.

    A control sent before the channel's first run waits for that run. After that, one that finds
    no live run expires, so a stale cancel can't stop the next.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs: dict[str, Controllable] = {}
        self._receipts: OrderedDict[tuple[str, str], Receipt] = OrderedDict()
        self._early: list[tuple[ControlMessage, Receipt]] | None = []
        self._closed = False

    @property
    def run_ids(self) -> list[str]:
        """The runs that are listening now."""
        with self._lock:
            return list(self._runs)

    @property
    def closed(self) -> bool:
        return self._closed

    async def send(self, message: ControlMessage) -> Receipt:
        return self.send_sync(message)

    def send_sync(self, message: ControlMessage) -> Receipt:
        key = (message.id, message.run_id)
        with self._lock:
            if known := self._receipts.get(key):
                return known
            receipt = self._receipts[key] = Receipt(message)
            if len(self._receipts) > REMEMBERED:
                self._receipts.popitem(last=False)
            if self._early is not None and not message.run_id:
                self._early.append((message, receipt))
                return receipt
            runs = [
                run
                for run in self._runs.values()
                if message.run_id in ("", run.id) and not self._closed
            ]
        receipt._deliver(message, runs)
        return receipt

    def close(self) -> None:
        """From now on every control expires. A run with no other channel has nobody to ask."""
        with self._lock:
            self._closed, runs = True, list(self._runs.values())
        self.deliver_early([])
        for run in runs:
            run.disconnected()

    def attach(self, run: Controllable) -> None:
        with self._lock:
            self._runs[run.id] = run

    def detach(self, run: Controllable) -> None:
        with self._lock:
            self._runs.pop(run.id, None)

    def deliver_early(self, runs: list[Controllable]) -> None:
        """Hand over what was sent before the first run began."""
        with self._lock:
            early, self._early = self._early or [], None
        for message, receipt in early:
            receipt._deliver(message, runs)
