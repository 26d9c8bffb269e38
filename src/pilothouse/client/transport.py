"""A connection that carries frames to and from a server."""

from typing import Protocol

BAD_TOKEN = "it needs a valid token (pass token=)"
MAX_FRAME_BYTES = 64 * 2**20


class Disconnected(Exception):
    """The connection could not be made, or has ended. The message says why."""


class NobodyListens(Disconnected):
    pass


class FrameTooLarge(Disconnected):
    pass


class Transport(Protocol):
    """One thread sends while another receives. Both, and connecting, raise `Disconnected`."""

    def send(self, frame: bytes) -> None: ...

    def receive(self, timeout: float) -> bytes | None:
        """The next frame, or None if none came in time."""

    def close(self) -> None:
        """From any thread, without waiting. It interrupts the other two."""
