"""What a span costs the program that records it, beside the OpenTelemetry SDK.

Each contender runs in its own process and sends to the same real server, with its defaults.
"""

import argparse
import logging
import math
import multiprocessing
import random
import statistics
import string
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, NamedTuple

from bench.report import figure
from tests.support.server import Server

RATE = 3_000
WARM_UP = 500

Attributes = dict[str, Any]
#: How to open a span, and how to wait until all are delivered.
Recorder = tuple[Callable[[Attributes], AbstractContextManager[Any]], Callable[[], object]]


class Cost(NamedTuple):
    """Microseconds a span."""

    caller_p50: float
    caller_p99: float
    total_cpu: float


def nothing(url: str, folder: str) -> Recorder:
    return nullcontext, lambda: None


def pilothouse(url: str, folder: str) -> Recorder:
    from pilothouse.client import Client, ClientConfig

    client = Client("bench", config=ClientConfig(url, spool_dir=folder))
    return lambda attributes: client.span("call", kind="llm", attributes=attributes), client.flush


def otel_sdk(url: str, folder: str) -> Recorder:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    logging.getLogger("opentelemetry").setLevel(logging.ERROR)  # one line for each dropped span
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    start = provider.get_tracer("bench").start_as_current_span
    return lambda attributes: start("call", attributes=attributes), provider.force_flush


def workload(count: int) -> list[Attributes]:
    """Eight attributes with 1.2 KB of text, different in each span."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(2000)]
    text = " ".join(rng.choices(words, k=50_000))
    return [
        {
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.response.id": f"reply-{number}",
            "gen_ai.usage.input_tokens": rng.randrange(5000),
            "gen_ai.usage.output_tokens": rng.randrange(500),
            "gen_ai.input.messages": text[(at := rng.randrange(len(text) - 1200)) : at + 900],
            "gen_ai.output.messages": text[at + 900 : at + 1200],
        }
        for number in range(count)
    ]


def measure(contender: Callable[[str, str], Recorder], url: str, count: int, rate: float) -> Cost:
    load = workload(count)
    with tempfile.TemporaryDirectory() as folder:
        span, flush = contender(url, folder)
        for attributes in load[:WARM_UP]:
            with span(attributes):
                pass
        flush()
        samples = []
        began, cpu = time.perf_counter(), time.process_time()
        with span({}):
            for number, attributes in enumerate(load):
                if number % 3 == 0 and (ahead := began + number / rate - time.perf_counter()) > 0:
                    time.sleep(ahead)
                start = time.perf_counter()
                with span(attributes):
                    pass
                samples.append((time.perf_counter() - start) * 1e6)
        flush()
        cpu = (time.process_time() - cpu) / count * 1e6
    return Cost(statistics.median(samples), statistics.quantiles(samples, n=100)[-1], cpu)


def in_new_process(*arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    count, rounds, burst = (6_000, 1, 20_000) if quick else (15_000, 3, 100_000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = Server(folder).start()
        stack.callback(server.kill)

        def stored() -> int:
            return int(server.get("/api/v1/stats")["spans"])

        def run(contender: Callable[..., Recorder], count: int, rate: float) -> tuple[Cost, int]:
            """The cost above that of an empty loop, and how many spans never arrived."""
            before = stored()
            floor = in_new_process(nothing, server.url, count, rate)
            cost = in_new_process(contender, server.url, count, rate)
            net = cost._replace(
                caller_p50=cost.caller_p50 - floor.caller_p50,
                total_cpu=cost.total_cpu - floor.total_cpu,
            )
            return net, min(count, WARM_UP) + count + 1 - (stored() - before)

        runs = [(run(pilothouse, count, RATE), run(otel_sdk, count, RATE)) for _ in range(rounds)]
        ours, sdk = (
            Cost(*map(statistics.median, zip(*(cost for cost, _ in side), strict=True)))
            for side in zip(*runs, strict=True)
        )
        for name, cost in ("Pilothouse", ours), ("OTel SDK", sdk):
            figure(f"{name}, {RATE:,} spans/s: caller p50", cost.caller_p50, "µs")
            figure(f"{name}, {RATE:,} spans/s: caller p99", cost.caller_p99, "µs")
            figure(f"{name}, {RATE:,} spans/s: total CPU", cost.total_cpu, "µs")
        figure("Caller's cost, of the SDK's", ours.caller_p50 / sdk.caller_p50, "x", at_most=0.25)
        figure("Total CPU, of the SDK's", ours.total_cpu / sdk.total_cpu, "x", at_most=0.5)

        # At a low rate, few spans share the cost of a frame.
        for name, contender in ("Pilothouse", pilothouse), ("OTel SDK", otel_sdk):
            figure(f"{name}, 300 spans/s: total CPU", run(contender, 600, 300)[0].total_cpu, "µs")
            cost, lost = run(contender, burst, math.inf)
            figure(f"{name}, burst of {burst:,}: total CPU", cost.total_cpu, "µs")
            target = 0 if contender is pilothouse else None
            figure(f"{name}, burst of {burst:,}: lost", lost, "spans", at_most=target)


if __name__ == "__main__":
    main()
