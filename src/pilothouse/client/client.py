"""The client that a program holds."""

import threading
import weakref
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar, Self

from pilothouse.client.address import Address
from pilothouse.client.config import ClientConfig
from pilothouse.client.process import process
from pilothouse.client.span import SPAN_BYTES, Span
from pilothouse.model.errors import MissingExtra
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.steering.channel import ControlChannel

if TYPE_CHECKING:
    from pilothouse.client.link import Link
    from pilothouse.client.records import ForeignSpan


class Client:
    """Sends spans and events to one server, from any thread, without waiting for it.

    It connects on the first record. What the server has not acknowledged is kept, on disk if
    need be, and sent again. `server_addr` and `token` replace those in `config`.
    """

    _shared: ClassVar[dict[tuple[ClientConfig, str, str], Client]] = {}

    def __init__(
        self,
        name: str = "agent",
        *,
        framework: str | None = None,
        session_id: str | None = None,
        server_addr: str | None = None,
        token: str | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        config = config or ClientConfig()
        if server_addr is not None:
            config = replace(config, server_addr=server_addr)
        if token is not None:
            config = replace(config, token=token)
        if Address.parse(config.server_addr).grpc and find_spec("grpc") is None:
            raise MissingExtra("Sending over gRPC", "grpc")
        self.config = config
        #: The service's name, which is also the lane of spans that name no agent.
        self.name = name
        self.framework = framework or ""
        self.session_id = session_id
        #: Where the server's controls come out. A forked child gets a new one.
        self.control = ControlChannel()
        self._current: ContextVar[SpanRecord | None] = ContextVar("span", default=None)
        self._lock = threading.RLock()
        self._link: Link | None = None
        self._dropped = 0
        process.residents.add(self)

    @classmethod
    def shared(
        cls,
        config: ClientConfig | None = None,
        *,
        name: str = "agent",
        framework: str | None = None,
    ) -> Client:
        """This process's one client for these arguments. It is closed at exit."""
        key = (config or ClientConfig(), name, framework or "")
        known = cls._shared.get(key)
        return known or cls._shared.setdefault(key, cls(name, framework=framework, config=config))

    def __repr__(self) -> str:
        return f"Client(name={self.name!r}, server_addr={self.config.server_addr!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def dropped(self) -> int:
        """How many records have been lost, for want of room in the spool."""
        return self._dropped + (link.dropped if (link := self._link) else 0)

    def span(
        self,
        name: str,
        *,
        kind: str = "other",
        agent: str | None = None,
        attributes: Mapping[str, object] | None = None,
        session_id: str | None = None,
    ) -> Span:
        """A span to use in `with` or `async with`. It shows from its start.

        `kind` is agent, llm, tool, handoff, human or other. A span inside another is its child
        and has its agent and session, unless given its own. An exception is recorded and passes.
        """
        if session_id is None and self._current.get() is None:
            session_id = self.session_id
        return Span(self.write_sized, self._current, name, kind, agent, session_id, attributes)

    def write_span(self, span: SpanRecord) -> None:
        """Send a span's start or end."""
        size = SPAN_BYTES
        for value in span.attributes.values():
            if type(value) is str:
                size += len(value)
        (self._link or self._open()).add_span(span, size)

    def write_sized(self, span: SpanRecord | ForeignSpan, size: int) -> None:
        """`write_span`, for a caller that knows about how many bytes the span holds."""
        (self._link or self._open()).add_span(span, size)

    def write(self, event: Event) -> None:
        """Send a run's event, which must not be changed afterwards."""
        (self._link or self._open()).add_event(event)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until the server has stored all that was recorded so far, and say whether it has.

        It gives up at once if the server can't be reached, leaving the records in the spool.
        With no `timeout`, it gives up when the server has stored nothing for 5 s, or after 30 s.
        """
        link = self._link or self._open_for_workers()
        return link.flush(timeout) if link else True

    def close(self, timeout: float | None = None) -> None:
        """Flush, then release the connection and threads. A later record opens them again."""
        if link := self._link or self._open_for_workers():
            link.close(timeout)
            with self._lock:
                if self._link is link:
                    self._link = None
                    self._dropped += link.dropped
                    self._finalizer.detach()

    def _open(self) -> Link:
        with self._lock:
            if self._link is None:
                link = self._link = self._new_link()
                self._start(link)
            return self._link

    def _open_for_workers(self) -> Link | None:
        """A parent that records nothing itself still sends what its workers left."""
        if process.may_have_workers and not process.exited:
            with self._lock:
                if self._link is None and (link := self._new_link()).has_leftovers():
                    self._link = link
                    self._start(link)
        return self._link

    def _new_link(self) -> Link:
        with process.unforkable:
            from pilothouse.client.link import Link

        return Link(self.config, self.name, self.framework, self.control)

    def _start(self, link: Link) -> None:
        self._finalizer = weakref.finalize(self, link.abandon)
        self._finalizer.atexit = False
        link.start()

    def _exiting(self) -> None:
        self.close()

    def _forked(self) -> None:
        self._lock = threading.RLock()
        self._link, self._dropped = None, 0
        self.control = ControlChannel()
