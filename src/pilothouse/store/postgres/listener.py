"""Hearing of other replicas' commits. A notification only says when to read the counters."""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable

import psycopg

from pilothouse.store.counters import Counters
from pilothouse.store.location import PostgresUrl
from pilothouse.store.postgres.connections import SILENCE_SECONDS, Driver, connect, unavailable

log = logging.getLogger(__name__)

#: The counters are read this often even if nothing is heard.
POLL_SECONDS = 1.0
_RETRY_SECONDS = 0.25


class Listener:
    """Notifications whose payload is `own` are ignored."""

    def __init__(
        self,
        url: PostgresUrl,
        channel: str,
        own: str,
        heard: Callable[[Counters], None],
        failed: Callable[[str], None],
    ) -> None:
        self._url, self._channel, self._own = url, channel, own
        self._heard, self._failed = heard, failed
        self._stop, self._due = threading.Event(), False
        self._stopping, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name="pilothouse-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._stopping.close()
        self._thread.join(2)

    def _run(self) -> None:
        # A frozen listener would keep PostgreSQL from emptying its queue of notifications.
        settings = f"SET idle_session_timeout = '{SILENCE_SECONDS}s'; LISTEN {self._channel}"
        with self._stopped:
            while not self._stop.is_set():
                try:
                    with connect(self._url, settings) as driver:
                        self._listen(driver)
                except psycopg.Error as error:
                    self._failed(unavailable(error))
                except Exception:
                    log.exception("Following other replicas failed, and will be tried again.")
                self._stop.wait(_RETRY_SECONDS)

    def _listen(self, driver: Driver) -> None:
        driver.add_notify_handler(lambda notify: self._notified(notify.payload))
        with selectors.DefaultSelector() as selector:
            selector.register(driver.fileno(), selectors.EVENT_READ)
            selector.register(self._stopped, selectors.EVENT_READ)
            while not self._stop.is_set():
                self._due = False
                self._heard(Counters(driver.execute("SELECT name, value FROM counters")))
                poll = time.monotonic() + POLL_SECONDS
                while not (self._due or self._stop.is_set()) and time.monotonic() < poll:
                    selector.select(poll - time.monotonic())
                    driver.pgconn.consume_input()
                    while notify := driver.pgconn.notifies():
                        self._notified(notify.extra.decode())

    def _notified(self, payload: str) -> None:
        self._due |= payload != self._own
