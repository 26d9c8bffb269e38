"""Start-up, idle cost, and how long a span and a control take to cross the server."""

import json
import multiprocessing
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

from websockets.sync.client import connect

import pilothouse
from bench import processes
from bench.processes import Running
from bench.report import figure, p95

SESSION = "steered"


def _agent(addr: str) -> None:
    @pilothouse.tool
    def step() -> None:
        time.sleep(0.02)

    with pilothouse.watch("Keep stepping", server_addr=addr, session_id=SESSION):
        while True:
            step()


@contextmanager
def control_timer(
    server: Running, steered_on: Running | None = None
) -> Generator[Callable[[], float]]:
    """Gives a function that times one resume, from its POST until its receipt reads applied.

    The agent is a process of its own, paused at a gate.
    """
    path, console = f"/api/v1/sessions/{SESSION}/controls", steered_on or server

    def apply(kind: str) -> float:
        began = time.perf_counter()
        control = console.json(path, {"kind": kind})
        while control["state"] != "applied":
            time.sleep(0.002)
            control = console.json(f"{path}/{control['id']}")
        return (time.perf_counter() - began) * 1000

    def timed() -> float:
        apply("pause")
        time.sleep(0.03)
        return apply("resume")

    agent = multiprocessing.get_context("spawn").Process(target=_agent, args=(server.addr,))
    agent.start()
    try:
        while not any(
            s["run_count"] for s in server.json(f"/api/v1/sessions?q={SESSION}")["items"]
        ):
            time.sleep(0.05)
        yield timed
    finally:
        agent.kill()
        agent.join()


def span_to_viewer(server: Running, count: int, viewed_on: Running | None = None) -> list[float]:
    client = pilothouse.Client(name="bench", session_id="viewed", server_addr=server.addr)
    samples, console = [], viewed_on or server
    with connect(f"ws://{console.addr}/api/v1/live?session=viewed", proxy=None) as viewer:
        for index in range(count + 1):
            began = time.perf_counter()
            with client.span(f"span {index}"):
                while json.dumps(f"span {index}") not in str(viewer.recv(30)):
                    pass
                samples.append((time.perf_counter() - began) * 1000)
            time.sleep(0.01 * (index % 5))
    client.close()
    return samples[1:]  # The first also opens the connection.


def main() -> None:
    with processes.pilothouse() as server:
        figure("Server: start to ready, new database", server.ready_seconds, "s", at_most=2)
        time.sleep(1)
        cpu, disk = server.cpu_seconds(), server.disk_bytes()
        time.sleep(5)
        figure("Server: idle memory", server.process.memory_info().rss / 1e6, "MB", at_most=150)
        figure("Server: idle CPU", (server.cpu_seconds() - cpu) / 5 * 100, "%")
        figure("Server: disk growth while idle", server.disk_bytes() - disk, "bytes")
        latency = p95(span_to_viewer(server, 200))
        figure("Span start to viewer's socket, p95", latency, "ms", at_most=50)
        with control_timer(server) as timed:
            latency = p95([timed() for _ in range(100)])
        figure("Control POST to applied at a waiting gate, p95", latency, "ms", at_most=50)


if __name__ == "__main__":
    main()
