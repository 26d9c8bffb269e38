"""The advisory locks and the channel that a store's replicas share."""

import hashlib


class Names:
    """They span a whole database, so each is made from the name of the store's schema."""

    def __init__(self, schema: str) -> None:
        self._schema = schema
        self.channel = f"pilothouse_{self._key('channel'):x}"
        #: Every write holds this from before it reads the counters until it has committed.
        self.writing = self._key("writing")
        self.indexing = self._key("indexing")

    def lease(self, name: str) -> int:
        return self._key(f"lease {name}")

    def _key(self, name: str) -> int:
        digest = hashlib.blake2b(f"{self._schema}\0{name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1
