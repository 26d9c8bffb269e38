"""Named numbers that the store keeps."""

from enum import StrEnum

from sqlalchemy import Connection, bindparam, select

from pilothouse.store.dialect import Statement, insert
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
    #: The key of the latest alert.
    ALERT = "alert"


_ALL = Statement(select(counters.c.name, counters.c.value))
_insert = insert(counters).values(name=bindparam("name"), value=bindparam("value"))
_SET = Statement(
    _insert.on_conflict_do_update(index_elements=["name"], set_={"value": _insert.excluded.value})
)


class Counters(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return 0


def read(db: Connection) -> Counters:
    return Counters(_ALL.rows(db))


def save(db: Connection, values: dict[str, int]) -> None:
    _SET.run_many(db, list(values.items()))
