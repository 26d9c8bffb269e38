"""The credentials that are valid, kept in memory so that checking one costs a hash."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from sqlalchemy import Connection, select

from pilothouse.model.roles import Role
from pilothouse.server.access.denied import Denied
from pilothouse.server.identity import Caller, local_caller
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.queries import accounts
from pilothouse.store.schema import sign_ins
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: How often to look for changes that another process has made.
REFRESH_SECONDS = 0.5


class Keyring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._version, self._reads = -1, 0
        #: By the digest of their secrets. None until there is an account.
        self._callers: dict[str, Caller] | None = None
        self._holds: dict[asyncio.Timeout, Caller] = {}
        self._refreshing = asyncio.Lock()
        with store.snapshot() as db:
            self._version, self._callers = self._load(db)

    @property
    def has_accounts(self) -> bool:
        return self._callers is not None

    async def identify(self, secret: str) -> Caller:
        """Whose secret it is. Raises `Denied`, or `Unavailable` if that can't be known now."""
        digest = accounts.digest_of(secret)
        changed = self._store.writer.counters[Counter.ACCESS] > self._version
        if changed or (secret and not self._holder(digest)):  # It may have just been made.
            await self.refresh()
        if not (caller := self._holder(digest)):
            stale = "That token or sign-in is not valid. It may have been revoked."
            raise Denied(401, stale if secret else "This server needs a sign-in or a token.")
        return caller

    @asynccontextmanager
    async def holding(self, caller: Caller) -> AsyncGenerator[None]:
        """Ends the block with `Denied` if the caller is revoked, expires or changes role."""
        try:
            async with asyncio.timeout(None) as hold:
                self._holds[hold] = caller
                yield
        except TimeoutError:
            if not hold.expired():
                raise
            raise Denied(401, "These credentials were revoked, or their role changed.") from None
        finally:
            self._holds.pop(hold, None)

    async def change[T](self, job: Callable[[Write], T]) -> T:
        """Write to the accounts. It is in force when this returns."""
        result = await self._store.write(job, urgent=True)
        await self.refresh()
        return result

    async def refresh(self) -> None:
        asked = self._reads
        async with self._refreshing:
            if self._reads > asked + 1:  # A read that began after this call has served it too.
                return
            self._version, self._callers = await self._store.read(self._load)
            self._reads += 1
        for hold, caller in list(self._holds.items()):
            if self._holder(caller.digest) != caller:
                del self._holds[hold]
                hold.reschedule(0)

    def _holder(self, digest: str) -> Caller | None:
        if self._callers is None:
            return local_caller()
        caller = self._callers.get(digest)
        return None if caller and 0 < caller.expires_ns < time.time_ns() else caller

    def _load(self, db: Connection) -> tuple[int, dict[str, Caller] | None]:
        if (version := counters.read(db)[Counter.ACCESS]) == self._version:
            return version, self._callers
        if not (roles := {row.name: Role(row.role) for row in accounts.every_account(db)}):
            return version, None
        callers = []
        for digest, name, expires_ns in db.execute(select(sign_ins)):
            role = roles[name]
            callers.append(Caller(name, role, role.rights, name, "", digest, expires_ns))
        for token in accounts.every_token(db):
            role, name = Role(token.role), token.account or f"token {token.name}"
            # Demoting a person demotes their tokens.
            rights = role.rights & roles.get(token.account, role).rights
            caller = Caller(name, role, rights, token.account, token.name, token.digest)
            only = frozenset(accounts.assignees_of(token))
            callers.append(caller._replace(assignees=only or caller.assignees))
        return version, {caller.digest: caller for caller in callers}
