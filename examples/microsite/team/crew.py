"""Starts processes, registers them with the relay, and sees that each one ends."""

import asyncio
import json
import re
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp

from team import HOME, Problem, wire
from team.wire import Json, Note

_START_SECONDS, _STOP_SECONDS = 120, 40


@dataclass
class Child:
    process: Process
    url: str

    async def last_words(self) -> tuple[int, str]:
        """Its exit status and the last line that it printed. If it still runs, it is ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 10)
        said = await _end(self.process)
        return await self.process.wait(), said.strip().rpartition("\n")[2]


@asynccontextmanager
async def started(*arguments: str) -> AsyncGenerator[Child]:
    """A process of `team.peer`, once it has printed its address."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "team.peer", *arguments),
        stdin=PIPE,
        stdout=PIPE,
        stderr=None if arguments[0] == "pilothouse" else PIPE,
        cwd=HOME,
        # Ctrl-C reaches only us, so the relay outlives the spans that it must still take.
        start_new_session=True,
    )
    try:
        line = await asyncio.wait_for(process.stdout.readline(), _START_SECONDS)
        if not (url := re.search(r"http://[\d.:]+\d", line.decode())):
            raise Problem(f"The {arguments[0]} process did not start.")
        yield Child(process, url[0])
    finally:
        print(await _end(process), end="", file=sys.stderr)


async def _end(process: Process) -> str:
    """Gives what it wrote to standard error, if that is still unread."""
    process.stdin.close()
    try:
        _, errors = await asyncio.wait_for(process.communicate(), _STOP_SECONDS)
    except TimeoutError:
        process.kill()
        _, errors = await process.communicate()
    return (errors or b"").decode()


@dataclass
class Relay:
    """`admin_token` is for a server that has accounts."""

    http: aiohttp.ClientSession
    url: str
    admin_token: str | None = None

    @asynccontextmanager
    async def registered(self, name: str, role: str, **details: str) -> AsyncGenerator[str]:
        """Gives the peer's token."""
        peers = f"{self.url}/api/v1/peers"
        admin = {"Authorization": f"Bearer {self.admin_token}"} if self.admin_token else {}
        peer = {"id": name, "role": role, **details}

        async def join() -> str:
            async with self.http.post(peers, json=peer, headers=admin) as response:
                if not response.ok:
                    raise Problem(f"{peers} did not register {name}: {await response.text()}")
                return (await response.json())["token"]

        async def leave() -> None:
            with suppress(aiohttp.ClientError, Problem):
                await joining
                (await self.http.delete(f"{peers}/{name}", headers=admin)).release()

        # Shielded, or a cancel at the wrong moment would leave the name taken.
        joining = asyncio.create_task(join())
        try:
            yield await asyncio.shield(joining)
        finally:
            await asyncio.shield(asyncio.wait_for(leave(), _STOP_SECONDS))

    @asynccontextmanager
    async def hired(
        self, name: str, role: str, brief: Json, specialization: str = ""
    ) -> AsyncGenerator[Child]:
        async with (
            started(role) as child,
            self.registered(name, role, url=child.url, specialization=specialization) as token,
        ):
            brief = brief | {"name": name, "relay": self.url, "token": token}
            child.process.stdin.write(json.dumps(brief).encode() + b"\n")
            yield child

    async def send(self, target: str, note: Note, context_id: str, headers: Json) -> Note:
        """Raises `Undelivered`."""
        body = wire.request(note, context_id)
        async with self.http.post(f"{self.url}/a2a/{target}", json=body, headers=headers) as reply:
            return wire.answer(await reply.json())
