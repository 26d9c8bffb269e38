"""The flow route against its targets, and the other views' routes on a huge session."""

import argparse
import itertools
import json
import random
import statistics
import time
from collections.abc import Iterable, Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from bench import processes
from bench.processes import Running
from bench.report import figure
from tests.console.sessions import TOOLS, busy_team, step
from tests.support import traces


def tool_calls(session: str) -> Iterator[Span]:
    """One agent's calls, each with arguments and a result. Some overlap, and 2% fail."""
    chance = random.Random(7)
    for number in itertools.count(1):
        content = {
            "gen_ai.tool.call.arguments": json.dumps({"query": f"order {number}", "limit": 20}),
            "gen_ai.tool.call.result": chance.randbytes(200).hex(),
        }
        end = number + chance.uniform(0.1, 1.1)
        error = "Timed out" if chance.random() < 0.02 else None
        yield step(session, number, chance.choice(TOOLS), number, end, attrs=content, error=error)


def send(server: Running, spans: Iterable[Span], count: int, batch: int) -> None:
    for some in itertools.batched(itertools.islice(spans, count), batch, strict=False):
        headers = {"Content-Type": "application/x-protobuf"}
        server.fetch("/v1/traces", traces.request(*some), **headers)
    while server.json("/api/v1/stats")["backlog"]:
        time.sleep(0.2)


def measure(server: Running, name: str, path: str, times: int, target: float | None = None) -> None:
    """The median of whole requests. Nothing is cached between them."""
    samples, cpu = [], server.cpu_seconds()
    for _ in range(times):
        began = time.perf_counter()
        server.fetch(path)
        samples.append((time.perf_counter() - began) * 1000)
    figure(name, statistics.median(samples), "ms", at_most=target)
    figure("  the server's CPU time", (server.cpu_seconds() - cpu) / times * 1000, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Only the small sessions.")
    quick = parser.parse_args().quick
    with processes.pilothouse() as server:
        # A live agent sends a span at a time, which makes the most blocks to open.
        for session, count, batch in (("few", 150, 1), ("live", 1000, 1), ("bulk", 1000, 512)):
            send(server, tool_calls(session), count, batch)
            name = f"Flow: {count:,} tool calls, sent {batch} at a time"
            measure(server, name, f"/api/v1/flows/{session}", 21, 50)
        if quick:
            return
        send(server, busy_team("team"), 100_000, 512)
        send(server, tool_calls("tools"), 100_000, 512)
        measure(server, "Flow: 100,000 spans of six agents", "/api/v1/flows/team", 5, 500)
        measure(server, "Flow: 100,000 spans, all tool calls", "/api/v1/flows/tools", 5, 500)
        for route in ("graph", "sequence", "interventions", "notes", "log"):
            name = f"{route.capitalize()}: 100,000 spans of six agents"
            measure(server, name, f"/api/v1/sessions/team/{route}", 3)


if __name__ == "__main__":
    main()
