"""What can be wrong with a request, or with a part of one."""

from dataclasses import dataclass, field

from pilothouse.model.errors import PilothouseError
from pilothouse.model.text import shorten

#: Attribute values may nest this deep. A little past it, protobuf itself refuses them.
MAX_NESTING = 30
#: Spans or log records in one request. Exporters send 512, and the Collector 8,192.
MAX_RECORDS = 200_000
#: A resource is stored again with each of its scopes. These bound one such pair, and all of them.
MAX_ORIGIN_BYTES, MAX_ORIGINS_BYTES = 2**18, 2**26
#: Parsed, a tiny value takes fifty times its bytes. Real requests of 64 MiB have far fewer of them.
MAX_TINY_FIELDS, MAX_JSON_VALUES = 4_000_000, 8_000_000

#: "T" for the tag of a message or string, and "s" for a length below 8.
_BYTE_CLASSES = bytes(
    ord("s" if b < 8 else "T" if b < 128 and b % 8 == 2 else ".") for b in range(256)
)


class BadRequest(PilothouseError, ValueError):
    """Nothing in the body can be read, and sending it again would not help."""


def check_count(records: int) -> None:
    if records > MAX_RECORDS:
        raise BadRequest(f"A request may hold at most {MAX_RECORDS:,} spans or log records.")


def check_grain(body: bytes, *, json: bool) -> None:
    """Refuse, before it is parsed, what would take gigabytes to parse. The count is an estimate."""
    most = MAX_JSON_VALUES if json else MAX_TINY_FIELDS
    if len(body) > 2 * most:
        count = sum(map(body.count, b",[{")) if json else body.translate(_BYTE_CLASSES).count(b"Ts")
        if count > most:
            raise BadRequest(
                f"A request may hold at most {most:,} small values. Send fewer at once."
            )


@dataclass(slots=True)
class Rejections:
    """The records left out of a request: OTLP's partial success."""

    count: int = 0
    _examples: list[str] = field(default_factory=list)

    def add(self, name: str, reason: str) -> None:
        self.count += 1
        if len(self._examples) < 3:
            subject = repr(shorten(name, 60)) if name else "a record"
            self._examples.append(f"Rejected {subject}: {reason}.")

    @property
    def message(self) -> str:
        others = self.count - len(self._examples)
        return " ".join(self._examples) + (f" And {others:,} more." if others else "")
