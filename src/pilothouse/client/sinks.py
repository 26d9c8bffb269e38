"""The sinks that put a run on a server's console."""

import asyncio

from pilothouse.client.address import Address
from pilothouse.client.client import Client
from pilothouse.client.config import ClientConfig
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.sinks.base import SpanSink


class ConsoleSink(SpanSink):
    """Sends a run's events and spans through `client`, and takes the console's controls."""

    def __init__(self, client: Client, *, owns_client: bool = False, spans: bool = True) -> None:
        self.client = client
        #: False sends only the events.
        self.spans = spans
        self._owns_client = owns_client

    @property
    def session_id(self) -> str | None:
        return self.client.session_id

    @property
    def control(self) -> ControlChannel:
        return self.client.control

    def write(self, event: Event) -> None:
        self.client.write(event)

    def write_span(self, span: SpanRecord) -> None:
        if self.spans:
            self.client.write_span(span)

    async def close(self) -> None:
        """Flush, as `Client.flush` does, and close the client if this sink owns it."""
        await asyncio.to_thread(self.client.close if self._owns_client else self.client.flush)


class GRPCSink(ConsoleSink):
    """A `ConsoleSink` over gRPC. `endpoint` is the host and the server's `--grpc-port`.

    For TLS, give it as grpcs://host:port. Needs the `grpc` extra.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        name: str = "agent",
        token: str | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        address = str(Address.parse(endpoint)._replace(grpc=True))
        client = Client(name, server_addr=address, token=token, config=config)
        super().__init__(client, owns_client=True)
