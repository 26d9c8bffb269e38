"""The agent socket driven frame by frame, in orders that a real client rarely uses."""

import json
import os
import time
from compression import zstd

from websockets.sync.client import connect

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame


class Agent:
    def __init__(self, server, session_id, run_id=None):
        self.session_id, self.run_id = session_id, run_id or os.urandom(8).hex()
        self._server, self._sequence, self._controls = server, 0, []

    def __enter__(self):
        self.connect()
        return self

    def __exit__(self, *error):
        self.socket.close()

    def connect(self, **presence):
        self.socket = connect(f"ws://{self._server.addr}/api/v1/agent", proxy=None)
        self.send(hello={"client_id": self.run_id})
        self.claim(**presence)

    def claim(self, **presence):
        self.send(presence={"run_ids": [self.run_id], **presence})

    def send(self, **body):
        self.socket.send(AgentFrame(**body).SerializeToString())

    def event(self, **payload):
        self._sequence += 1
        ids = {"run_id": self.run_id, "session_id": self.session_id}
        return Event(**ids, sequence=self._sequence - 1, time_unix_nano=time.time_ns(), **payload)

    def batch(self, *events, spans=b""):
        """Send it and return its acknowledgement."""
        self.send(batch={"id": 7, "events": events, "spans": spans})
        while (frame := self._receive()).HasField("control"):
            self._controls.append(frame.control)
        return frame.ack

    def emit(self, **payload):
        ack = self.batch(self.event(**payload))
        assert not ack.rejected
        assert not ack.HasField("retry_after")

    def start(self):
        self.emit(run_started={"input": "Book a table", "agent": "waiter"})

    def ask(self, kind="tool", arguments=None, **fields):
        request = {"id": os.urandom(6).hex(), "kind": kind, "tool": "pay", **fields}
        self.emit(approval_requested=request | {"arguments": json.dumps(arguments or {})})
        return request

    def control(self):
        """The next one that the server sends."""
        return json.loads(
            (self._controls.pop(0) if self._controls else self._receive().control).message
        )

    def receipt(self, control, state, detail=""):
        ids = {"control_id": control["id"], "run_id": self.run_id}
        self.send(receipt={**ids, "state": state, "detail": detail})

    def _receive(self):
        return ServerFrame.FromString(self.socket.recv(30))


def on_disk(server, text):
    """The files or tables that hold this text, and whether any block does."""
    found = [name for name, held in server.stored().items() if text.encode() in held]
    rows = server.sql("SELECT data FROM blocks UNION ALL SELECT data FROM blobs")
    return found + ["a block" for (data,) in rows if text.encode() in zstd.decompress(data)]
