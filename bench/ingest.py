"""OTLP ingest beside MLflow, then reads, disk and memory with a million spans stored.

A shared machine's speed drifts by a third within minutes, so the two sides of a ratio take turns.
MLflow runs from its own environment: `--mlflow VENV`, made on first use if it is missing.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from bench import processes
from bench.otlp_load import Batch, Generator, Report, Sender, batches
from bench.processes import Running
from bench.report import figure, p95
from bench.server import control_timer

SESSIONS, SPANS_PER_SESSION = 100, 200
ROUND = SESSIONS * SPANS_PER_SESSION


def interleaved(seed: int) -> Iterator[Span]:
    """One round: 100 whole sessions, which take turns span by span."""
    generator = Generator(seed)
    sessions = [list(generator.spans(SPANS_PER_SESSION)) for _ in range(SESSIONS)]
    return itertools.chain.from_iterable(zip(*sessions, strict=True))


def renamed(load: Sequence[Batch], copy: int) -> list[Batch]:
    """The same spans in new traces and sessions. It is far quicker than generating more."""
    result = []
    for batch in load:
        request = ExportTraceServiceRequest.FromString(batch.body)
        for span in request.resource_spans[0].scope_spans[0].spans:
            span.trace_id = span.trace_id[:12] + copy.to_bytes(4)
        body = request.SerializeToString().replace(b"session-", b"s%06d-" % copy)
        result.append(Batch(body, batch.spans))
    return result


def median_ms(call: Callable[[], object], times: int = 7) -> float:
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


def catch_up(server: Running) -> None:
    while server.json("/api/v1/stats")["backlog"]:
        time.sleep(0.1)


def delivered(server: Running, load: Sequence[Batch]) -> Report:
    """Until the sessions' totals hold them all."""
    return Sender(server.port, {}).run(load, lambda: server.json("/api/v1/stats")["spans"], 0.01)


def send(server: Running, load: Sequence[Batch]) -> float:
    return delivered(server, load).spans_per_s


@dataclass
class Side:
    """One server's turns, added up."""

    name: str
    server: Running
    spans: int = 0
    seconds: float = 0
    caught_up_seconds: float = 0
    cpu_seconds: float = 0

    def take(self, load: Sequence[Batch]) -> None:
        cpu, began = self.server.settle(), time.perf_counter()
        self.count(delivered(self.server, load))
        catch_up(self.server)
        self.caught_up_seconds += time.perf_counter() - began
        self.cpu_seconds += self.server.settle() - cpu

    def count(self, report: Report) -> None:
        self.spans += report.spans
        self.seconds += report.queryable_s

    def report(self) -> float:
        rate = self.spans / self.seconds
        figure(f"{self.name}: until timelines and totals are right", rate, "spans/s")
        if self.caught_up_seconds:
            lasting = self.spans / self.caught_up_seconds
            figure("  until search and drift have caught up too", lasting, "spans/s")
        figure("  CPU, with all that follows", self.cpu_seconds / self.spans * 1e6, "µs/span")
        return rate


class Mlflow(Side):
    def take(self, load: Sequence[Batch]) -> None:
        cpu = self.server.cpu_seconds()
        self.count(Sender(self.server.port, {"x-mlflow-experiment-id": "0"}).run(load, self._held))
        self.cpu_seconds += self.server.cpu_seconds() - cpu

    def _held(self) -> int:
        query = {
            "experiment_ids": ["0"],
            "view_type": "SPANS",
            "metric_name": "span_count",
            "aggregations": [{"aggregation_type": "COUNT"}],
        }
        points = self.server.json("/api/3.0/mlflow/traces/metrics", query).get("data_points", [])
        return int(sum(point["values"]["COUNT"] for point in points))


def warmed(kind: type[Side], name: str, server: Running) -> Side:
    kind(name, server).take(list(batches(Generator(0).spans(50))))
    return kind(name, server)


def install_mlflow(venv: Path) -> Path:
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin" / "pip", "install", "--quiet", "mlflow"], check=True)
    return venv


def controls_under_load(server: Running, loads: Sequence[Sequence[Batch]]) -> None:
    with control_timer(server) as timed, ThreadPoolExecutor(len(loads)) as senders:
        post, samples = Sender(server.port, {}).post, []
        sending = [senders.submit(sum, map(post, load)) for load in loads]
        while len(samples) < 2 or not any(each.done() for each in sending):
            samples.append(timed())
    name = f"Control to applied under {len(loads)} senders, p95 of {len(samples)}"
    figure(name, p95(samples), "ms", at_most=100)


def reads(server: Running) -> None:
    send(server, list(batches(Generator(99).trace("long", 10_000))))
    catch_up(server)
    stored = server.json("/api/v1/stats")["spans"]
    for name, path in {
        "Timeline of a 10,000-span session": "/long/timeline",
        f"Session list at {stored:,} spans": "",
        "  by a tool and a model": "?tool=read_db&model=gpt-4o",
        "  search, a word in every session": "?q=the",
        "  search, three common words": "?q=class+object+value",
        "  search, a phrase": "?q=%22the+class+attribute%22",
        "  search, a word in none": "?q=zyzzyva",
    }.items():
        took = median_ms(lambda path=path: server.fetch(f"/api/v1/sessions{path}"))
        figure(name, took, "ms", at_most=100)
    figure("Disk, with the search index", server.disk_bytes() / stored, "B/span", at_most=1000)
    figure("Peak memory", server.peak_megabytes(), "MB", at_most=300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Store 150,000 spans.")
    parser.add_argument("--mlflow", type=Path, default=Path(".venv-mlflow"), metavar="VENV")
    options = parser.parse_args()
    rounds = [list(batches(interleaved(seed))) for seed in range(1, 3 if options.quick else 6)]
    fresh = (renamed(load, copy) for copy, load in enumerate(itertools.cycle(rounds), 1))

    def take(count: int) -> list[Batch]:
        return list(itertools.chain.from_iterable(itertools.islice(fresh, count)))

    with processes.pilothouse() as server:
        with processes.mlflow(install_mlflow(options.mlflow)) as peer:
            theirs, ours = warmed(Mlflow, "MLflow", peer), warmed(Side, "Pilothouse", server)
            for turn in range(len(rounds)):  # In five turns, MLflow gets one round.
                theirs.take(rounds[0][turn * 8 : turn * 8 + 8])
                ours.take(take(1))
        figure("Times MLflow's rate", ours.report() / theirs.report(), "x", at_least=20)
        load = take(3 if options.quick else 12)
        controls_under_load(server, [load[index::4] for index in range(4)])
        del load
        while not options.quick and server.json("/api/v1/stats")["spans"] < 1_000_000:
            send(server, take(1))
        catch_up(server)
        stored = server.json("/api/v1/stats")["spans"]
        with processes.pilothouse() as other:
            full, new = Side(f"{stored:,} stored", server), warmed(Side, "New store", other)
            for _ in rounds:
                full.take(load := take(1))
                new.take(load)
        figure("Times the rate into a new store", full.report() / new.report(), "x", at_least=0.75)
        reads(server)


if __name__ == "__main__":
    main()
