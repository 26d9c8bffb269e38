"""Cutting a record down to what a server takes."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

#: A record past this has its longest texts cut. A server takes twice as much.
MAX_RECORD_BYTES = 32 * 2**20


def fit(record: Message) -> None:
    """Cut the longest texts until `record` fits. Raises `ValueError` if that is not enough."""
    keep = MAX_RECORD_BYTES // 8
    while (size := record.ByteSize()) > MAX_RECORD_BYTES:
        if keep < 256:
            raise ValueError(f"it is {size:,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
        for holder, name, value in _values(record):
            if len(value) > keep:
                note = f"… [cut: the record was over {MAX_RECORD_BYTES >> 20} MiB]"
                cut = value[:keep] + note if isinstance(value, str) else value[:keep]
                if isinstance(holder, Message):
                    setattr(holder, name, cut)
                else:
                    holder[name] = cut
        keep //= 4


def _values(message: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each text or bytes in a message, after the message or map that holds it and its name."""
    for field, value in message.ListFields():
        if isinstance(value, str | bytes):
            yield message, field.name, value
        elif isinstance(value, Message):
            yield from _values(value)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            yield from [(value, key, item) for key, item in value.items() if isinstance(item, str)]
        elif field.message_type:
            for item in value:
                yield from _values(item)
