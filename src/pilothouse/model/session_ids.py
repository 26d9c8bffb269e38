"""The id under which a session is stored."""

import hashlib

from pilothouse.model.text import clean

#: PostgreSQL can't index much more.
MAX_BYTES = 2048
_KEPT_CHARACTERS = 200


def stored_id(given: str) -> str:
    """`given`, unless it is too long or holds NUL. Then it is its start and a digest of it all.

    So two ids never become one, and a session is found by either form.
    """
    data = clean(given).encode()
    if len(data) <= MAX_BYTES and b"\0" not in data:
        return clean(given)
    start = clean(given[:_KEPT_CHARACTERS]).replace("\0", "\ufffd")
    return f"{start}…{hashlib.blake2b(data, digest_size=12).hexdigest()}"
