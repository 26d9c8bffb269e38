"""One server with 500 connected agents and 50 viewers; then the cost of launched work."""

import asyncio
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from websockets.asyncio.client import connect

import pilothouse
from bench import processes
from bench.processes import Running
from bench.report import figure, p95
from bench.server import control_timer

AGENTS, VIEWERS = 500, 50
#: Each agent is always in a tool call, which takes this long.
CALL_SECONDS = 5


async def echo(prompt: str) -> str:
    return "done"


def _agents(addr: str, spool: str) -> None:
    """Each has a client, a socket and a run of its own. They share a process to fit a laptop."""

    @pilothouse.tool
    def work(step: int) -> int:
        time.sleep(CALL_SECONDS)
        return step

    def agent(name: str) -> None:
        config = pilothouse.ClientConfig(addr, spool_dir=f"{spool}/{name}")
        client = pilothouse.Client(name, config=config)
        with pilothouse.watch(f"Work as {name}", name=name, session_id=name, client=client):
            for step in range(10**6):
                work(step)

    for number in range(AGENTS):
        threading.Thread(target=agent, args=(f"agent-{number}",)).start()
        time.sleep(2 * CALL_SECONDS / AGENTS)


def _viewers(addr: str) -> None:
    async def view(number: int) -> None:
        url = f"ws://{addr}/api/v1/live?session=agent-{number}"
        async with connect(url, proxy=None, max_size=None) as socket:
            async for _ in socket:
                pass

    async def view_all() -> None:
        await asyncio.gather(*map(view, range(VIEWERS)))

    asyncio.run(view_all())


@contextmanager
def _process(target: Callable[..., None], *arguments: str) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _gauge(server: Running, name: str) -> float:
    lines = server.fetch("/metrics").decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"pilothouse_{name} "))


def crowd(samples: int) -> None:
    with (
        tempfile.TemporaryDirectory() as spool,
        processes.pilothouse() as server,
        control_timer(server) as timed,
        _process(_agents, server.addr, spool),
        _process(_viewers, server.addr),
    ):

        def all_there() -> bool:
            return _gauge(server, "agents") > AGENTS and _gauge(server, "viewers") == VIEWERS

        deadline = time.monotonic() + 120
        while not all_there() and time.monotonic() < deadline:
            time.sleep(0.5)
        time.sleep(2)
        began, cpu = time.perf_counter(), server.cpu_seconds()
        latency = p95([timed() for _ in range(samples)])
        load = (server.cpu_seconds() - cpu) / (time.perf_counter() - began) * 100
        if not all_there():
            raise RuntimeError("Some agents or viewers were not connected.")
        crowded = f"{AGENTS} agents, {VIEWERS} viewers"
        figure(f"{crowded}: control POST to applied, p95", latency, "ms", at_most=100)
        figure(f"{crowded}: peak server memory", server.peak_megabytes(), "MB", at_most=400)
        figure(f"{crowded}: server CPU", load, "%")
        began = time.perf_counter()
        server.fetch("/api/v1/agents")
        figure(f"{crowded}: list them", (time.perf_counter() - began) * 1000, "ms")


def _seconds_to_result(server: Running, order: dict[str, object], poll: float) -> float:
    began = time.perf_counter()
    session_id = server.json("/api/v1/launches", order)["session_id"]
    while server.json("/api/v1/sessions?status=running")["items"]:
        time.sleep(poll)
    took = time.perf_counter() - began
    if (status := server.json(f"/api/v1/sessions/{session_id}")["status"]) != "completed":
        raise RuntimeError(f"The launch is {status}.")
    return took


def launching(sizes: tuple[int, ...]) -> None:
    os.environ["PYTHONPATH"] = os.getcwd()  # noqa: PTH109
    with processes.pilothouse("--agent", "bench.team:echo") as server:
        times = [_seconds_to_result(server, {"prompt": "Go"}, 0.002) for _ in range(50)]
        figure("Launch a prompt to its result, median", statistics.median(times) * 1000, "ms")
        for size in sizes:
            cpu = server.cpu_seconds()
            order = {"tasks": [{"id": f"t{number}"} for number in range(size)]}
            took = _seconds_to_result(server, order, 0.05)
            figure(f"Launch {size:,} empty tasks on 4 slots", size / took, "tasks/s")
            figure(
                "  CPU for each, both processes", (server.cpu_seconds() - cpu) / size * 1e3, "ms"
            )


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    crowd(40 if quick else 200)
    launching((500,) if quick else (500, 5000))
