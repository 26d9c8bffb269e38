"""Large data URIs. Each is kept once, however many turns repeat it."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from pilothouse.otlp.blobs import join
from pilothouse.store.compression import decompress
from pilothouse.store.dialect import upsert
from pilothouse.store.schema import blob_uses, blobs

_INSERT, _USE = upsert(blobs), upsert(blob_uses)


def save(db: Connection, trace: int, compressed: Mapping[str, bytes]) -> None:
    _INSERT.run_many(db, list(compressed.items()))
    _USE.run_many(db, [(digest, trace) for digest in compressed])


def restore(db: Connection, trace: int, span: bytes) -> bytes:
    """The span as it arrived. It can reach only the blobs that came with its own trace."""

    def load(digest: str) -> bytes | None:
        query = (
            select(blobs.c.data)
            .join(blob_uses, blob_uses.c.digest == blobs.c.digest)
            .where(blobs.c.digest == digest, blob_uses.c.trace == trace)
        )
        return decompress(data) if (data := db.scalar(query)) else None

    return join(span, load)
