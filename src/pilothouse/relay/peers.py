"""Who is registered. A token, never a message, says which of them is sending."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pilothouse.store.errors import Conflict, NotFound

TOKEN_PREFIX = "pilothouse_peer_"
MAX_PEERS = 10_000
#: An id or a role. It must be at home in a path, a header and an allow-list.
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


class Peer(NamedTuple):
    id: str
    #: Empty for a peer that only sends.
    url: str
    role: str
    specialization: str
    #: Seconds for a whole reply, or between the events of a stream.
    timeout: float
    #: The hash of its token. It also tells this peer from a later one with the same id.
    digest: str


def checked_name(name: str) -> str:
    if re.fullmatch(NAME, name):
        return name
    raise ValueError("use up to 100 letters, digits, dots, dashes and underscores, as in worker-a")


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Peers:
    def __init__(self, known: Iterable[Peer] = ()) -> None:
        self._by_id = {peer.id: peer for peer in known}
        self._by_digest = {peer.digest: peer for peer in self}

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._by_id.values())

    def find(self, peer_id: str) -> Peer | None:
        return self._by_id.get(peer_id)

    def get(self, peer_id: str) -> Peer:
        if peer := self.find(peer_id):
            return peer
        raise NotFound(f"No peer is registered as {peer_id!r}.")

    def holder_of(self, token: str) -> Peer | None:
        return self._by_digest.get(digest_of(token))

    def add(self, peer: Peer) -> None:
        if peer.id in self._by_id:
            raise Conflict(f"The id {peer.id!r} is taken. Remove that peer first.")
        if len(self._by_id) >= MAX_PEERS:
            raise Conflict(f"There are already {MAX_PEERS:,} peers. Remove some first.")
        self._by_id[peer.id] = self._by_digest[peer.digest] = peer
