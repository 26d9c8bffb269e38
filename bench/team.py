"""One server with 500 connected agents and 50 viewers; then the cost of launched work."""

import asyncio
import multiprocessing
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

from websockets.asyncio.client import connect

import pilothouse
from bench import processes
from bench.processes import Running
from bench.report import figure, p95
from bench.server import control_timer
from pilothouse.client.encoding import Encoder
from pilothouse.client.link import PRESENCE_SECONDS
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, Batch, Hello, Presence
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.sinks.base import SpanSink
from tests.support.postgres import Postgres

AGENTS, VIEWERS = 500, 50
#: Each agent is always in a tool call, which takes this long.
CALL_SECONDS = 5


async def echo(prompt: str) -> str:
    return "done"


class _Sender(SpanSink):
    """Encodes as `Client` does, and sends as soon as it can.

    A `Client` has threads of its own, so 500 in one process would measure only that process.
    """

    def __init__(self, name: str) -> None:
        self.control = ControlChannel()
        self.frames: asyncio.Queue[AgentFrame] = asyncio.Queue()
        self.frames.put_nowait(AgentFrame(hello=Hello(client_id=name, name=name)))
        self.traces: set[bytes] = set()
        self._encoder = Encoder(pilothouse.ClientConfig(), name, "")
        self._batch = Batch()

    def write(self, event: Event) -> None:
        self._open_batch().events.append(event)

    def write_span(self, span: SpanRecord) -> None:
        self.traces.add(span.trace_id)
        self._open_batch().spans += self._encoder.spans([span]).payload

    def _open_batch(self) -> Batch:
        if not self._batch.id:
            self._batch.id = time.monotonic_ns()
            asyncio.get_running_loop().call_soon(self._send)
        return self._batch

    def _send(self) -> None:
        self.frames.put_nowait(AgentFrame(batch=self._batch))
        self._batch = Batch()


def _agents(addr: str, call_seconds: float) -> None:
    """Each has a socket and a real run of its own."""

    @pilothouse.tool
    async def work(step: int) -> int:
        await asyncio.sleep(call_seconds * (1 if step else random.random()))
        return step

    async def keep_working(prompt: str) -> None:
        for step in range(10**6):
            await work(step)

    async def agent(number: int) -> None:
        async def send() -> None:
            while True:
                await socket.send((await sender.frames.get()).SerializeToString())

        async def claim() -> None:
            while True:
                presence = Presence(run_ids=sender.control.run_ids, trace_ids=sender.traces)
                sender.frames.put_nowait(AgentFrame(presence=presence))
                await asyncio.sleep(PRESENCE_SECONDS)

        async def read() -> None:
            async for _ in socket:
                pass

        await asyncio.sleep(number * 0.02)
        sender = _Sender(name := f"agent-{number}")
        run = pilothouse.run(keep_working, f"Work as {name}", session_id=name, sinks=[sender])
        async with connect(f"ws://{addr}/api/v1/agent", proxy=None, compression=None) as socket:
            await asyncio.gather(run, send(), claim(), read())

    async def run_all() -> None:
        await asyncio.gather(*map(agent, range(AGENTS)))

    random.seed(1)
    asyncio.run(run_all())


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
def _process(target: Callable[..., None], *arguments: object) -> Generator[None]:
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


def crowd(samples: int, call_seconds: float) -> None:
    with (
        processes.pilothouse() as server,
        control_timer(server) as timed,
        _process(_agents, server.addr, call_seconds),
        _process(_viewers, server.addr),
    ):

        def all_there() -> bool:
            return _gauge(server, "agents") > AGENTS and _gauge(server, "viewers") == VIEWERS

        deadline = time.monotonic() + 40
        while not all_there() and time.monotonic() < deadline:
            time.sleep(0.5)
        time.sleep(2)
        began, cpu = time.perf_counter(), server.cpu_seconds()
        latency = p95([timed() for _ in range(samples)])
        load = (server.cpu_seconds() - cpu) / (time.perf_counter() - began) * 100
        if not all_there():
            raise RuntimeError("Some agents or viewers were not connected.")
        crowded = f"{AGENTS} agents, {VIEWERS} viewers, {AGENTS / call_seconds:g} calls/s"
        figure(f"{crowded}: control p95", latency, "ms", at_most=100)
        figure(f"{crowded}: peak memory", server.peak_megabytes(), "MB", at_most=400)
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


def _launching(server: Running, sizes: tuple[int, ...], where: str = "") -> None:
    times = [_seconds_to_result(server, {"prompt": "Go"}, 0.002) for _ in range(50)]
    figure(f"Launch a prompt to its result{where}, median", statistics.median(times) * 1000, "ms")
    for size in sizes:
        cpu = server.cpu_seconds()
        order = {"tasks": [{"id": f"t{number}"} for number in range(size)]}
        took = _seconds_to_result(server, order, 0.05)
        figure(f"Launch {size:,} empty tasks on 4 slots{where}", size / took, "tasks/s")
        if not where:
            each = (server.cpu_seconds() - cpu) / size * 1e3
            figure("  CPU for each, both processes", each, "ms")


def launching(sizes: tuple[int, ...]) -> None:
    os.environ["PYTHONPATH"] = os.getcwd()  # noqa: PTH109
    hosting = ("--agent", "bench.team:echo")
    with processes.pilothouse(*hosting) as server:
        _launching(server, sizes)
    with (
        Postgres(settings=()) as postgres,
        processes.pilothouse("--db", url := postgres.database()) as owner,
        processes.pilothouse("--db", url, *hosting) as other,
    ):
        _launching(other, sizes[:1], ", owned by another replica")
        owner.process.kill()
        took = _seconds_to_result(other, {"prompt": "Go"}, 0.002)
        figure("kill -9 of the owner to the result of the next launch", took * 1000, "ms")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    crowd(40 if quick else 200, CALL_SECONDS)
    launching((500,) if quick else (500, 5000))
