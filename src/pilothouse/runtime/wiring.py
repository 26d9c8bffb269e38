"""Connects a new run to its sinks, its control channels and its policy."""

import asyncio
import sys
from collections.abc import Mapping, Sequence

from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id
from pilothouse.model.session import Session
from pilothouse.model.text import clean, to_text
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.ownership.on_waiting import OnWaiting
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.policy import Policy
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.runtime.steering.steerer import Steerer
from pilothouse.sinks.base import EventSink, InlineSink
from pilothouse.sinks.queued import QueuedSink

#: How long the end of a run waits for queued sinks, which usually need far less.
_CATCH_UP_SECONDS = 0.05


class Wiring:
    def __init__(
        self,
        sinks: Sequence[EventSink],
        control: ControlChannel | None,
        steerer: Steerer,
        policy: Policy,
    ) -> None:
        if hasattr(sinks, "emit"):
            raise UsageError("sinks takes a list. Put the sink in one.")
        for sink in sinks:
            require("sink", sink, "emit")
        require("steerer", steerer, "decide")
        if control is not None:
            require("control channel", control, "attach")
        #: Read at the start of each run, so it may be added to.
        self.sinks = list(sinks)
        self.control, self.steerer, self.policy = control, steerer, policy
        self._queues: dict[int, QueuedSink] = {}

    @property
    def session_id(self) -> str | None:
        """The one that a sink's client was given, if any."""
        for sink in self.sinks:
            if given := getattr(sink, "session_id", None):
                return str(given)
        return None

    def start(
        self,
        text: str,
        *,
        agent: str,
        session_id: str | None,
        labels: Mapping[str, object] | None,
        unsupported: Mapping[str, str],
        run_id: str = "",
    ) -> Run:
        """A run that has begun. Its session id is the one given, else a sink's, else new.

        One that starts inside another has that one's labels too, and its session in place of a new.
        """
        own_id = session_id or self.session_id
        session = Session(id=clean(str(own_id or new_id())), run_id=run_id or new_id(), agent=agent)
        if around := getattr(current_gate().owner, "runs", None):
            host = around[0].session
            labels = host.labels | dict(labels or {})
            if not own_id:
                session.id, session.guest = host.id, True
        run = self.connect(session)
        started = (event := pb.Event()).run_started
        started.input, started.agent = clean(text), agent
        for name, value in labels.items() if labels else ():
            started.labels[to_text(name)] = to_text(value)
        for feature, why in unsupported.items():
            started.unsupported[feature] = why
        if self.policy.budget:
            started.budget.update(self.policy.budget.limits)
        run.begin(event)
        return run

    def connect(self, session: Session, extra: Sequence[EventSink] = ()) -> Run:
        """A run that has not begun. A sink with a `control` channel brings that along."""
        sinks = [*self.sinks, *extra]
        if self.policy.on_waiting:
            sinks.append(OnWaiting(self.policy.on_waiting))
        channels = [self.control] if isinstance(self.control, ControlChannel) else []
        for sink in sinks:
            brought = getattr(sink, "control", None)
            if isinstance(brought, ControlChannel) and brought not in channels:
                channels.append(brought)
        inline = [self._inline(sink) for sink in sinks]
        run = Run(session, inline, channels, self.policy, self.steerer)
        if "ipykernel" in sys.modules and (loop := asyncio._get_running_loop()):
            loop.call_soon(_keep_awake, loop, session.run_id)
        return run

    async def catch_up(self) -> None:
        for queue in list(self._queues.values()):
            await queue.flush(_CATCH_UP_SECONDS)

    def catch_up_sync(self) -> None:
        for queue in list(self._queues.values()):
            queue.flush_sync(_CATCH_UP_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*(self._inline(sink).close() for sink in self.sinks))

    def _inline(self, sink: EventSink) -> InlineSink:
        if isinstance(sink, InlineSink):
            return sink
        queue = self._queues.setdefault(id(sink), QueuedSink(sink))
        queue.loop = asyncio._get_running_loop()
        return queue


def require(role: str, part: object, method: str) -> None:
    """Refuse a class where one of its objects is meant, and any object that can't play the role."""
    if isinstance(part, type) or not hasattr(part, method):
        raise UsageError(f"{part!r} is not a {role}: pass an object with the method {method}().")


def _keep_awake(loop: asyncio.AbstractEventLoop, run_id: str) -> None:
    """Jupyter acts on the interrupt of an async cell only when its event loop next wakes."""
    if run_id in OUTSIDE.active:
        loop.call_later(0.2, _keep_awake, loop, run_id)
