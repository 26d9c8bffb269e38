"""Hashing passwords, and limiting how fast they can be guessed."""

import asyncio
import math
import secrets
import time
import unicodedata
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from pilothouse.model.errors import UsageError
from pilothouse.model.text import clean, counted
from pilothouse.server.access.denied import Denied

T = TypeVar("T")

MIN_LENGTH, MAX_LENGTH = 10, 1024
WINDOW_SECONDS = 15 * 60
#: Wrong guesses in a window. One address can't use up an account's share, and so lock it.
PER_PAIR, PER_ADDRESS, PER_NAME = 10, 50, 100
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


class _Guess(NamedTuple):
    time: float
    name: str
    address: str


class Passwords:
    """Hashes off the event loop, and one at a time, since each takes 64 MiB."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._turn = asyncio.Lock()
        self._waiting = 0
        #: Those that were wrong or are still being checked, oldest first.
        self._guesses: deque[_Guess] = deque()

    async def hash(self, password: str) -> str:
        return await self._in_turn(lambda: hashed(password))

    async def check(self, name: str, address: str, password: str, stored: str | None) -> bool:
        """Raises `Denied` after too many guesses, even at the right password."""
        guess = _Guess(self._clock(), name, address)
        self._admit(guess)
        self._guesses.append(guess)
        if right := await self._in_turn(lambda: matches(password, stored)):
            self._guesses = deque(each for each in self._guesses if each[1:] != guess[1:])
        return right

    def _admit(self, guess: _Guess) -> None:
        while self._guesses and self._guesses[0].time <= guess.time - WINDOW_SECONDS:
            self._guesses.popleft()
        by_name = [each for each in self._guesses if each.name == guess.name]
        by_address = [each for each in self._guesses if each.address == guess.address]
        by_pair = [each for each in by_name if each.address == guess.address]
        limits = (by_pair, PER_PAIR), (by_address, PER_ADDRESS), (by_name, PER_NAME)
        if full := [made[-limit].time for made, limit in limits if len(made) >= limit]:
            seconds = math.ceil(max(full) + WINDOW_SECONDS - guess.time)
            wait = counted(math.ceil(seconds / 60), "minute")
            raise Denied(429, f"Too many wrong passwords. Try again in {wait}.", seconds)
        if self._waiting >= _MAX_WAITING:
            raise Denied(429, "Too many people are signing in. Try again.", 1)

    async def _in_turn(self, work: Callable[[], T]) -> T:
        self._waiting += 1
        try:
            async with self._turn:
                return await asyncio.to_thread(work)
        finally:
            self._waiting -= 1


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_hex(32))


def _normal(password: str) -> str:
    # Keyboards differ in how they compose an accented letter.
    return unicodedata.normalize("NFKC", clean(password))
