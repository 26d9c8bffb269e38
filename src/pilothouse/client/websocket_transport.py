"""The agent stream over a WebSocket."""

import logging
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import connect

from pilothouse.client.address import Address
from pilothouse.client.transport import (
    BAD_TOKEN,
    MAX_FRAME_BYTES,
    Disconnected,
    FrameTooLarge,
    NobodyListens,
)

CONNECT_SECONDS = 5.0

# The library would log each lost connection with a traceback, and the token when debugging.
_silent = logging.Logger("pilothouse.client.websocket", logging.CRITICAL + 1)


class WebSocketTransport:
    def __init__(self, address: Address, token: str | None) -> None:
        with _translated():
            self._connection = connect(
                address.socket_url,
                additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                proxy=None if address.local else True,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                ping_interval=10,
                max_size=MAX_FRAME_BYTES,
                max_queue=None,
                logger=_silent,
            ).__enter__()

    def send(self, frame: bytes) -> None:
        with _translated():
            self._connection.send(frame)

    def receive(self, timeout: float) -> bytes | None:
        with _translated(), suppress(TimeoutError):
            return self._connection.recv(timeout, decode=False)
        return None

    def close(self) -> None:
        # The closing handshake would wait for a server that may be frozen, and adds nothing to
        # the acknowledgements.
        with suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_RDWR)


@contextmanager
def _translated() -> Generator[None]:
    try:
        yield
    except ConnectionRefusedError as error:
        raise NobodyListens from error
    except InvalidStatus as error:
        status = error.response.status_code
        reason = f"HTTP {status}: {BAD_TOKEN}" if status in (401, 403) else f"HTTP {status}"
        raise Disconnected(reason) from error
    except ConnectionClosed as error:
        if error.rcvd and error.rcvd.code == CloseCode.MESSAGE_TOO_BIG:
            raise FrameTooLarge("it refused a frame for its size") from error
        raise Disconnected((error.rcvd and error.rcvd.reason) or "the connection ended") from error
    except (OSError, WebSocketException) as error:
        raise Disconnected(str(error) or type(error).__name__) from error
