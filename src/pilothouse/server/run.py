"""Starting and stopping the server."""

import ctypes
import errno
import gc
import logging
import os
import platform
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from pilothouse.ingest.intake import MAX_REQUEST_BYTES
from pilothouse.model.errors import MissingExtra
from pilothouse.server.app import create_app
from pilothouse.server.services import Services
from pilothouse.server.settings import HOST, Settings
from pilothouse.store.errors import CannotOpen

_M_ARENA_MAX = -8


def serve(settings: Settings, *, on_ready: Callable[[str], None] | None = None) -> None:
    """Run until Ctrl-C or SIGTERM. If it can't start, raise a `PilothouseError` of one line.

    `on_ready` gets the server's address once it takes connections. It is called on the server's
    event loop, so it must not block, and it may start tasks there.
    """
    if settings.grpc_port and not find_spec("grpc"):
        raise MissingExtra("--grpc-port", "grpc")
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(listen(settings.port, "--port", settings.host))
        if settings.grpc_port:  # gRPC would print its own failure, at length.
            listen(settings.grpc_port, "--grpc-port", settings.host).close()
        _share_heaps()
        services = Services(settings)
        url = services.upkeep.outbox.url = _url(settings, listener.getsockname()[1])

        @asynccontextmanager
        async def lifespan(app: FastAPI) -> AsyncGenerator[None]:
            app.state.services = services
            async with services.running(), AsyncExitStack() as extras:
                if settings.grpc_port:
                    from pilothouse.server.grpc_server import listening

                    await extras.enter_async_context(listening(services, settings.grpc_port))
                tune_interpreter()
                if on_ready:
                    on_ready(url)
                if settings.open_browser:
                    _open_browser(url)
                yield

        run_app(create_app((), lifespan, settings), listener, proxied=bool(settings.public))


def run_app(app: FastAPI, listener: socket.socket, *, proxied: bool = False) -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    config = uvicorn.Config(
        app,
        ws="websockets-sansio",
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,
        lifespan="on",
        log_config=None,
        access_log=False,
        # Believed from 127.0.0.1 only, or from the addresses in FORWARDED_ALLOW_IPS.
        proxy_headers=proxied,
        server_header=False,
        # Longer than exporters wait between batches, so that none writes to a closing socket.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])  # on uvloop, where there is one


def listen(port: int, option: str, host: str = HOST) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's delay only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen(2048)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRNOTAVAIL:
            raise CannotOpen(f"--host {host} is not an address of this machine.") from error
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"is barred ({error.strerror})"
        raise CannotOpen(f"Port {port} {reason}. Choose another with {option}.") from error
    return listener


def tune_interpreter() -> None:
    # A batch makes thousands of short-lived objects and no cycles, so collect less often.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # A control crosses threads several times, and waits this long at each while spans are decoded.
    sys.setswitchinterval(0.0002)


def _share_heaps() -> None:
    """glibc would give each thread a heap, and each heap would stay as large as its peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def _url(settings: Settings, port: int) -> str:
    address = settings.own_address(port)
    if ip_address(address.host).is_unspecified:
        address = address._replace(host=socket.gethostname())
    return settings.public_url or str(address)


def _open_browser(url: str) -> None:
    # Without a display, a text browser would take over the terminal.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
