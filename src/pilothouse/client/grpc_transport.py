"""The agent stream over gRPC."""

import threading
from queue import Empty, SimpleQueue

import grpc

from pilothouse.client.address import Address
from pilothouse.client.transport import (
    BAD_TOKEN,
    MAX_FRAME_BYTES,
    Disconnected,
    FrameTooLarge,
    NobodyListens,
)

METHOD = "/pilothouse.v1.Agent/Connect"


class GRPCTransport:
    def __init__(self, address: Address, token: str | None) -> None:
        options = [
            ("grpc.enable_http_proxy", int(not address.local)),
            ("grpc.max_receive_message_length", MAX_FRAME_BYTES),
            # Channels would otherwise share a failed connection, and its growing back-off.
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self._channel = (
            grpc.secure_channel(address.target, grpc.ssl_channel_credentials(), options)
            if address.secure
            else grpc.insecure_channel(address.target, options)
        )
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._incoming: SimpleQueue[bytes | Disconnected] = SimpleQueue()
        call: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(METHOD)
        self._call = call(
            iter(self._outgoing.get, None),
            metadata=(("authorization", f"Bearer {token}"),) if token else None,
        )
        threading.Thread(target=self._read, name="pilothouse-grpc", daemon=True).start()

    def send(self, frame: bytes) -> None:
        self._outgoing.put(frame)

    def receive(self, timeout: float) -> bytes | None:
        try:
            frame = self._incoming.get(timeout=timeout)
        except Empty:
            return None
        if isinstance(frame, Disconnected):
            raise frame
        return frame

    def close(self) -> None:
        self._outgoing.put(None)
        self._channel.close()

    def _read(self) -> None:
        try:
            for frame in self._call:
                self._incoming.put(frame)
            self._incoming.put(Disconnected("the connection ended"))
        except grpc.RpcError as error:
            self._incoming.put(_translate(error.code(), error.details() or ""))


def _translate(code: grpc.StatusCode, details: str) -> Disconnected:
    if code is grpc.StatusCode.UNAVAILABLE and "refused" in details:
        return NobodyListens()
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return Disconnected(BAD_TOKEN)
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return FrameTooLarge("it refused a frame for its size")
    return Disconnected(details or code.name)
