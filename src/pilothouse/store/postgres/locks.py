"""Leases as advisory locks, all on one connection, so that they end when it does."""

import secrets
import threading
import time
from typing import Any

import psycopg
from sqlalchemy import Connection

from pilothouse.store.leases import Lease, Locks
from pilothouse.store.location import PostgresUrl
from pilothouse.store.postgres.connections import SILENCE_SECONDS, Driver, connect
from pilothouse.store.postgres.names import Names

_BEAT_SECONDS = 1.0
_SETTINGS = f"SET idle_session_timeout = '{SILENCE_SECONDS}s'; SET lock_timeout = '5s';"
_HOLDER = """
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
        AND (classid::bigint << 32 | objid::bigint) = %s
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid IN ({_HOLDER}) AND wait_event_type = 'Client'
        AND state_change < clock_timestamp() - interval '{SILENCE_SECONDS}s'
"""


def evict_silent_holder(db: Connection, key: int) -> None:
    """PostgreSQL's own timeouts miss a client that froze halfway through sending a statement."""
    db.exec_driver_sql(_EVICT, (key,))


class AdvisoryLocks(Locks):
    def __init__(self, url: PostgresUrl, names: Names) -> None:
        super().__init__()
        self._url, self._names = url, names
        self._driver: Driver | None = None
        #: A random lock that the connection holds, by which other connections know it is alive.
        self._token = 0
        self._good_until = 0.0
        self._stop = threading.Event()
        threading.Thread(target=self._beat, name="pilothouse-leases", daemon=True).start()

    def holds(self, lease: Lease) -> bool:
        return super().holds(lease) and time.monotonic() < self._good_until

    def confirm(self, db: Connection, lease: Lease) -> bool:
        token = self._token
        if not self.holds(lease):
            return False
        free = db.exec_driver_sql("SELECT pg_try_advisory_xact_lock_shared(%s)", (token,))
        return not free.scalar_one()

    def taken(self, db: Connection, name: str) -> bool:
        return bool(db.exec_driver_sql(_HOLDER, (self._names.lease(name),)).first())

    def close(self) -> None:
        self._stop.set()
        with self._turn:
            self._ask("SELECT pg_advisory_unlock_all()")
            self._drop()

    def _lock(self, name: str) -> bool:
        if not (self._driver or self._stop.is_set()):
            self._token = secrets.randbits(63)
            try:
                self._driver = connect(
                    self._url, f"{_SETTINGS} SELECT pg_advisory_lock({self._token})"
                )
            except psycopg.Error:  # The listener reports it.
                return False
        if not self._ask("SELECT pg_try_advisory_lock(%s)", self._names.lease(name)):
            return False
        try:  # The last holder may have a write under way, which passed its check.
            self._run(f"SELECT pg_advisory_xact_lock_shared({self._names.writing})")
        except psycopg.Error:
            self._unlock(name)
            return False
        return True

    def _unlock(self, name: str) -> None:
        self._ask("SELECT pg_advisory_unlock(%s)", self._names.lease(name))

    def _beat(self) -> None:
        while not self._stop.wait(_BEAT_SECONDS):
            with self._turn:
                self._ask("SELECT 1")

    def _ask(self, query: str, *parameters: int) -> Any:
        """None if there is no connection any more."""
        try:
            return self._run(query, *parameters) if self._driver else None
        except psycopg.Error:
            self._drop()
            return None

    def _run(self, query: str, *parameters: int) -> Any:
        assert self._driver
        asked = time.monotonic()
        answer = self._driver.execute(query, parameters or None).fetchall()[0][0]
        self._good_until = asked + SILENCE_SECONDS
        return answer

    def _drop(self) -> None:
        self._holders.clear()
        if self._driver:
            self._driver.close()
            self._driver = None
