"""The far end of the agent socket, for faults that a real server can't be made to show on cue,
and for seeing exactly what crosses the wire."""

import socket
import threading
from contextlib import suppress

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from pilothouse.model.v1.stream_pb2 import Ack, AgentFrame, Control, ServerFrame
from tests.support.waiting import free_port


def spans_in(payload):
    request = ExportTraceServiceRequest.FromString(payload)
    return [span for r in request.resource_spans for s in r.scope_spans for span in s.spans]


def attributes(span):
    kinds = ((pair, pair.value.WhichOneof("value")) for pair in span.attributes)
    return {pair.key: getattr(pair.value, kind) for pair, kind in kinds if kind}


class Peer:
    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.frames = []
        self.requests = []
        self.connections = []
        #: Gives the fields of a batch's acknowledgement, or None to send none.
        self.answer = lambda batch: {}
        self.status = None
        self._server = None

    def start(self, max_size=None):
        self._server = serve(
            self._handle, "127.0.0.1", self.port, process_request=self._admit, max_size=max_size
        )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def stop(self):
        self.hang_up()
        if self._server:
            self._server.shutdown()

    def hang_up(self):
        for connection in self.connections:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def control(self, message):
        self.connections[-1].send(ServerFrame(control=Control(message=message)).SerializeToString())

    def sent(self, kind):
        return [getattr(frame, kind) for frame in list(self.frames) if frame.HasField(kind)]

    @property
    def spans(self):
        return [span for batch in self.sent("batch") for span in spans_in(batch.spans)]

    @property
    def finished(self):
        return {span.name: span for span in self.spans if span.end_time_unix_nano}

    @property
    def events(self):
        return [event for batch in self.sent("batch") for event in batch.events]

    @property
    def wire(self):
        return b"".join(frame.SerializeToString() for frame in self.frames)

    def _admit(self, connection, request):
        self.requests.append(request)
        return self.status and connection.respond(self.status, "no")

    def _handle(self, connection):
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            for data in connection:
                self.frames.append(frame := AgentFrame.FromString(data))
                if frame.HasField("batch") and (fields := self.answer(frame.batch)) is not None:
                    ack = Ack(batch_id=frame.batch.id, **fields)
                    connection.send(ServerFrame(ack=ack).SerializeToString())
