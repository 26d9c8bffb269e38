"""Messages of any size, as a stream of bytes that is cut to fit Temporal's payloads."""

from collections.abc import Iterable

#: Below the size at which Temporal starts to warn, a quarter of its limit.
CHUNK_BYTES = 500_000
_PREFIX = 4


def pack(messages: Iterable[bytes]) -> bytes:
    return b"".join(len(message).to_bytes(_PREFIX) + message for message in messages)


class Inbox:
    def __init__(self) -> None:
        self.received = 0
        self._buffer = bytearray()

    def add(self, offset: int, chunk: bytes) -> list[bytes]:
        """The messages that this chunk completes. What has come before is passed over."""
        fresh = chunk[self.received - offset :] if offset <= self.received else b""
        self.received += len(fresh)
        buffer, messages = self._buffer, []
        buffer += fresh
        while len(buffer) >= (end := _PREFIX + int.from_bytes(buffer[:_PREFIX])):
            messages.append(bytes(buffer[_PREFIX:end]))
            del buffer[:end]
        return messages


class Outbox:
    """Keeps what it was given until the other side has it."""

    def __init__(self) -> None:
        self.offset = 0
        self._buffer = bytearray()

    def __len__(self) -> int:
        return len(self._buffer)

    def add(self, message: bytes) -> int:
        """Gives where the message ends in the stream."""
        self._buffer += pack([message])
        return self.offset + len(self._buffer)

    def confirm(self, received: int) -> None:
        if received > self.offset:
            del self._buffer[: received - self.offset]
            self.offset = received

    def chunk(self) -> bytes:
        return bytes(self._buffer[:CHUNK_BYTES])
