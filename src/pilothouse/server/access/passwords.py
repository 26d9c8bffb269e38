"""Hashing passwords, and limiting how fast they can be guessed."""

import asyncio
import math
import secrets
import unicodedata
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache, partial

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from pilothouse.model.errors import UsageError
from pilothouse.model.text import clean, counted
from pilothouse.server.access.denied import Denied
from pilothouse.store.queries import guesses
from pilothouse.store.store import Store

MIN_LENGTH, MAX_LENGTH = 10, 1024
_MAX_WAITING = 20

_hasher = PasswordHasher()


def hashed(password: str) -> str:
    """Argon2id. Raises `UsageError`."""
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise UsageError(f"A password needs from {MIN_LENGTH} to {MAX_LENGTH} characters.")
    return _hasher.hash(_normal(password))


def matches(password: str, password_hash: str | None) -> bool:
    """With no hash it takes as long, so the time does not tell which names exist."""
    try:
        return _hasher.verify(password_hash or _decoy(), _normal(password))
    except VerificationError:
        return False


class Passwords:
    """Hashes off the event loop, and one at a time, since each takes 64 MiB."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def hash(self, password: str) -> str:
        return await self._in_turn(lambda: hashed(password))

    async def check(self, name: str, address: str, password: str, stored: str | None) -> bool:
        """Raises `Denied` after too many guesses, even at the right password."""
        with self._in_line():
            admit = partial(guesses.admit, name=name, address=address)
            if seconds := math.ceil(await self._store.write(admit)):
                wait = counted(math.ceil(seconds / 60), "minute")
                raise Denied(429, f"Too many wrong passwords. Try again in {wait}.", seconds)
            right = await self._in_turn(lambda: matches(password, stored))
        if right:
            await self._store.write(partial(guesses.forgive, name=name, address=address))
        return right

    @contextmanager
    def _in_line(self) -> Generator[None]:
        if self._waiting >= _MAX_WAITING:
            raise Denied(429, "Too many people are signing in. Try again.", 1)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    async def _in_turn[T](self, work: Callable[[], T]) -> T:
        async with self._turn:
            return await asyncio.to_thread(work)


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_hex(32))


def _normal(password: str) -> str:
    # Keyboards differ in how they compose an accented letter.
    return unicodedata.normalize("NFKC", clean(password))
