"""Agents on five frameworks work under viewers and controls, while the server and the agents are
killed, connections are cut and the disk is full. Then the books are checked. Needs Linux.

The seed fixes the faults and the choices, though not how the processes interleave. The server is
spared in the last 60% of the time, and one process of agents throughout, so that a leak would show.
"""

import argparse
import asyncio
import itertools
import logging
import os
import random
import re
import resource
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import Awaitable, Callable

import aiohttp
import psutil
from websockets.asyncio.server import serve

from bench.report import figure
from bench.soak.books import Books, audit
from bench.soak.people import People
from bench.soak.wire import Wire
from pilothouse.testing import Reply, ToolUse
from tests.support.mock_model import Asked, MockModel
from tests.support.server import Server
from tests.support.uploads import NO_UPLOADS

FRAMEWORKS = ["callable", "langgraph", "openai_agents", "pydantic_ai", "adk"]
MORTALS, VIEWERS = 3, 10


def script(asked: Asked) -> Reply:
    """Look three things up, pay, and finish."""
    done, ticket = len(asked.results), re.findall(r"ticket-[\w-]+", asked.text)[0]
    use = ToolUse("pay", {"text": ticket}) if done == 3 else ToolUse("look_up", {"text": f"{done}"})
    return Reply(tool_calls=[use], seconds=0.4) if done <= 3 else Reply("Done.", seconds=0.4)


class Soak:
    def __init__(self, server: Server, model: str, folder: str, seed: int) -> None:
        self.books = Books()
        self._server, self._model, self._folder, self._seed = server, model, folder, seed
        self._random, self._names = random.Random(seed), itertools.count()
        self._wire = Wire(server.addr, self.books)
        self._agents: list[Process] = []
        self._tasks = asyncio.TaskGroup()

    async def run(self, seconds: float) -> None:
        async with (
            serve(self._wire.carry, "127.0.0.1", 0, max_size=None, compression=None) as wire,
            aiohttp.ClientSession(self._server.url) as http,
            self._tasks,
        ):
            self._address = f"127.0.0.1:{wire.sockets[0].getsockname()[1]}"
            people = People(http, self._address, self.books, self._seed)
            rounds = [people.export, people.approve, people.operate, *[people.view] * VIEWERS]
            busy = [self._tasks.create_task(_repeat(each)) for each in rounds]
            try:
                await (await self._start_agents(*FRAMEWORKS)).wait()
                for _ in range(MORTALS):
                    await (await self._start_agents(self._random.choice(FRAMEWORKS))).wait()
                weighing = self._tasks.create_task(_repeat(self._weigh))
                await self._break_things(seconds)
                weighing.cancel()
                for agent in self._agents:
                    agent.stdin.close()
                await asyncio.wait_for(asyncio.gather(*(a.wait() for a in self._agents)), 120)
            finally:
                for task in busy:
                    task.cancel()
                for agent in self._agents:
                    if agent.returncode is None:
                        agent.kill()

    async def _break_things(self, seconds: float) -> None:
        began = time.monotonic()
        faults = [self._kill_server, self._kill_agents, self._cut_connections, self._fill_disk]
        while True:
            for fault in self._random.sample(faults, len(faults)):
                await asyncio.sleep(self._random.uniform(1, 4))
                if (passed := (time.monotonic() - began) / seconds) >= 1:
                    return
                name = fault.__name__.strip("_").replace("_", " ")
                if fault != self._kill_server or passed < 0.4:
                    self.books.faults[name] += 1
                    await fault()

    async def _kill_server(self) -> None:
        self.books.memory["the server"] = []
        await asyncio.to_thread(self._server.restart)

    async def _kill_agents(self) -> None:
        self._agents.pop(1).kill()
        await self._start_agents(self._random.choice(FRAMEWORKS))

    async def _cut_connections(self) -> None:
        self._wire.cut()

    async def _fill_disk(self) -> None:
        """The server may write no byte to any file."""
        pid, limit = self._server.process.pid, resource.RLIMIT_FSIZE
        before = resource.prlimit(pid, limit, (0, resource.RLIM_INFINITY))
        await asyncio.sleep(self._random.uniform(1, 3))
        resource.prlimit(pid, limit, before)

    async def _start_agents(self, *frameworks: str) -> asyncio.Event:
        """The event is set once they are at work."""
        arguments = [str(next(self._names)), self._address, self._model, *frameworks]
        agent = await asyncio.create_subprocess_exec(
            *[sys.executable, "-m", "bench.soak.agent", *arguments],
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=os.environ | NO_UPLOADS | {"XDG_STATE_HOME": self._folder},
        )
        self._agents.append(agent)
        self._tasks.create_task(self._listen(agent, ready := asyncio.Event()))
        return ready

    async def _listen(self, agent: Process, ready: asyncio.Event) -> None:
        async for line in agent.stdout:
            match line.decode().split():
                case ["ready"]:
                    ready.set()
                case ["paid", ticket]:
                    self.books.paid[ticket] += 1
                case ["ended", ticket, ending]:
                    self.books.endings[ticket] = ending
                case words if "server" not in words:  # It warns at each cut that it can't send.
                    print(line.decode(), end="")
        if await agent.wait() > 0:
            raise RuntimeError("A process of agents crashed.")

    async def _weigh(self) -> None:
        for name, process in ("the server", self._server.process), ("agents", self._agents[0]):
            if process.returncode is None:
                megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
                self.books.memory.setdefault(name, []).append(megabytes)
        await asyncio.sleep(1)


async def _repeat(one_round: Callable[[], Awaitable[None]]) -> None:
    while True:
        await one_round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # It would log every cut.
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, MockModel() as model:
        model.fallback = script
        soak = Soak(server, model.url, folder, options.seed)
        asyncio.run(soak.run(options.minutes * 60))
        for name, count in sorted(soak.books.faults.items()):
            figure(f"Fault: {name}", count, "")
        sound = len(soak.books.faults) == 4
        for name, value, must_be_zero in audit(soak.books, server):
            figure(name, value, "", at_most=0 if must_be_zero else None)
            # A count of nothing would pass every check on it. Those beneath it may be zero.
            sound &= not value if must_be_zero else bool(value) or name.startswith(" ")
    sys.exit(0 if sound else "The soak failed.")


main()
