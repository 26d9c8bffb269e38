"""Named numbers that the store keeps."""

from collections.abc import Mapping
from enum import StrEnum

from sqlalchemy import Connection, select

from pilothouse.store.dialect import Statement, upsert
from pilothouse.store.schema import counters


class Counter(StrEnum):
    #: The number of the latest write that viewers can see.
    VERSION = "version"
    #: The number of the latest span record.
    RECORDS = "records"
    #: The latest key given to a row of any table.
    KEYS = "keys"
    #: The version at which a session last disappeared.
    REMOVED = "removed"
    #: The version at which a request for a person last changed.
    APPROVALS = "approvals"
    #: The next record to forward. 0 while forwarding is off.
    FORWARD_FROM = "forward_from"
    #: The last record that the drift detectors have read.
    WATCHED = "watched"
    #: The versions up to which roll-ups are counted, and alert rules have looked.
    ROLLED_UP, ALERTED = "rolled_up", "alerted"
    #: Advanced whenever an account, token or sign-in changes.
    ACCESS = "access"
    #: Advanced whenever the relay's peers change, and whenever it is told to pause or cancel.
    PEERS, RELAY_ORDERS = "peers", "relay_orders"
    #: The term of the latest owner of launched runs, and the key of the latest letter.
    DISPATCHER, LETTERS = "dispatcher", "letters"
    #: The key of the latest alert.
    ALERT = "alert"
    #: How many writes have changed a counter. It tells which of two readings is the later.
    COMMITS = "commits"
    #: The last block in PostgreSQL's search index, which keeps this itself.
    INDEXED = "indexed"
    #: The versions at which a control was last queued, and a run last changed.
    CONTROLS, RUNS = "controls", "runs"


_ALL = Statement(select(counters.c.name, counters.c.value))
_SET = upsert(counters, update=["value"])


class Counters(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return 0


def read(db: Connection) -> Counters:
    return Counters(_ALL.rows(db))


def save(db: Connection, values: Mapping[str, int]) -> None:
    _SET.run_many(db, list(values.items()))
