"""Connecting to PostgreSQL, and telling its faults from ours."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import orjson
import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from sqlalchemy import Connection, Engine, create_engine, event, exc

from pilothouse.model.errors import UsageError
from pilothouse.store.database import driver_error
from pilothouse.store.errors import CannotOpen, DatabaseFault
from pilothouse.store.location import PostgresUrl
from pilothouse.store.postgres.bulk import BinaryForm, TextForm
from pilothouse.store.postgres.values import Listed, array, escape, unescape

type Driver = psycopg.Connection[tuple[Any, ...]]

#: A replica that says nothing for this many seconds loses its locks.
SILENCE_SECONDS = 10

#: The URL overrides these, and so do libpq's variables where it has them.
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5"),
    "target_session_attrs": os.environ.get("PGTARGETSESSIONATTRS", "read-write"),
    "fallback_application_name": "pilothouse",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_SETTINGS = f"""
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '{SILENCE_SECONDS}s';
    SET standard_conforming_strings = on;
    SET default_transaction_isolation = 'read committed';
    -- Acknowledged means on disk. A stricter setting is left alone.
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, 'lz4', false) FROM pg_settings
        WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals);
    -- Tables outgrow their statistics within seconds, and our queries are written for indexes.
    SET enable_seqscan = off; SET plan_cache_mode = force_custom_plan; SET jit = off;
"""


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return escape(obj).encode()


class _ListedDumper(Dumper):
    def dump(self, obj: Listed) -> bytes:
        return array(orjson.loads(obj.encode()))


class _TextFormDumper(Dumper):
    def dump(self, obj: bytes) -> bytes:
        return obj


class _BinaryFormDumper(_TextFormDumper):
    format = Format.BINARY


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return unescape(str(data, "utf-8"))


class _NumberLoader(Loader):
    """A sum of whole numbers is `numeric`, which would load as a `Decimal`."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_dumper(str, _TextDumper)
_ADAPTERS.register_dumper(Listed, _ListedDumper)
_ADAPTERS.register_dumper(TextForm, _TextFormDumper)
_ADAPTERS.register_dumper(BinaryForm, _BinaryFormDumper)
_ADAPTERS.register_loader("text", _TextLoader)
_ADAPTERS.register_loader("varchar", _TextLoader)
_ADAPTERS.register_loader("numeric", _NumberLoader)


def connect(url: PostgresUrl, settings: str = "") -> Driver:
    """A connection that starts no transaction by itself."""
    try:
        given = conninfo_to_dict(url.whole)
    except psycopg.ProgrammingError, UnicodeError:  # Its message may quote the password.
        raise CannotOpen(
            "The PostgreSQL URL can't be read. Check the names of its options, "
            "and write % as %25 and a space as %20."
        ) from None
    options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
    driver = psycopg.connect(**options, autocommit=True, context=_ADAPTERS)
    driver.execute(_SETTINGS + settings)
    return driver


class Pool:
    """Connections that each come with a transaction, opened by the statements in `begin`."""

    def __init__(self, url: PostgresUrl, size: int, begin: str, settings: str = "") -> None:
        self._engine: Engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: connect(url, settings),
            use_native_hstore=False,
            pool_size=size,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )

        # This doubles as a ping: the pool replaces a connection that a restart has broken.
        @event.listens_for(self._engine, "checkout")
        def start(driver: Driver, record: Any, _: Any) -> None:
            try:
                cursor = driver.execute(begin)
            except psycopg.Error as error:
                if driver.broken:
                    raise exc.DisconnectionError from error
                raise
            while cursor.nextset():
                pass
            record.info["began"] = cursor.fetchall() if cursor.description else []

    @contextmanager
    def transaction(self) -> Generator[Connection]:
        """`info["began"]` has the rows of the last statement in `begin`."""
        try:
            with self._engine.begin() as db:
                yield db
        except (psycopg.Error, exc.DBAPIError, exc.TimeoutError) as error:
            cause = driver_error(error)
            if isinstance(cause, errors.ProgramLimitExceeded):
                raise UsageError(f"A value is too large for PostgreSQL: {said(cause)}") from error
            if isinstance(cause, errors.ReadOnlySqlTransaction):  # It has become a standby.
                self._engine.dispose()
            if isinstance(cause, _FAULTS):
                raise DatabaseFault(unavailable(cause)) from error
            raise

    def close(self) -> None:
        self._engine.dispose()


_FAULTS = (psycopg.OperationalError, psycopg.InternalError, exc.TimeoutError)


def unavailable(error: BaseException) -> str:
    return f"PostgreSQL is unavailable: {said(error)}"


def said(error: BaseException) -> str:
    """The first line of what the driver says, as a sentence."""
    line = str(driver_error(error)).partition("\n")[0].removeprefix("connection failed: ")
    return " ".join(line.split()).rstrip(".") + "."
