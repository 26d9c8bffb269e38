"""How long insights take to count a million spans, and to answer once they have."""

import argparse
import itertools
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import processes
from bench.ingest import catch_up, median_ms, renamed, send
from bench.otlp_load import Batch, Generator, batches
from bench.processes import Running
from bench.report import figure

ROUND, DAYS = 20_000, 30
PERIODS = {"hour": 1, "24 hours": 24, "7 days": 168, "30 days": 24 * DAYS}


def month(rounds: int) -> Iterator[list[Batch]]:
    """Rounds that end at even steps up to now. Each batch has a prompt and a customer."""
    spans = list(Generator(1).spans(ROUND))
    load, last = list(batches(spans)), max(span.end_time_unix_nano for span in spans)
    customers = itertools.count()
    for copy in range(rounds):
        shift = time.time_ns() - last - copy * DAYS * 86_400 * 10**9 // rounds
        yield [_moved(batch, shift, next(customers)) for batch in renamed(load, copy)]


def _moved(batch: Batch, shift: int, customer: int) -> Batch:
    request = ExportTraceServiceRequest.FromString(batch.body)
    [sender] = request.resource_spans
    for key, value in (("prompt", "AB"[customer % 2]), ("customer", str(customer))):
        sender.resource.attributes.add(key=key).value.string_value = value
    for span in sender.scope_spans[0].spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    return Batch(request.SerializeToString(), batch.spans)


def answers(server: Running, stored: int) -> None:
    for by in ("agent", "tool", "model", "label:prompt", "label:customer"):
        times = {}
        for name, hours in PERIODS.items():
            since = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
            path = "/api/v1/insights?" + urlencode({"by": by, "since": since})
            times[name] = median_ms(partial(server.fetch, path))
        worst = max(times, key=times.__getitem__)
        figure(f"Insights by {by}, {stored:,} spans, {worst}", times[worst], "ms", at_most=200)
    csv = partial(server.fetch, "/api/v1/insights/sessions.csv")
    figure("Insights: every session as CSV", median_ms(csv, 1), "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Store 100,000 spans.")
    rounds = 5 if parser.parse_args().quick else 50
    with processes.pilothouse() as server:
        for load in month(rounds):
            send(server, load)
        began = time.perf_counter()
        while server.json("/api/v1/insights?limit=1&since=2200-01-01")["behind"]:
            time.sleep(0.5)
        figure("Insights: all counted, after the last span", time.perf_counter() - began, "s")
        catch_up(server)
        listed = server.json("/api/v1/sessions?limit=100000")["items"]
        calls = sum(session["llm_calls"] + session["tool_calls"] for session in listed)
        counted = server.json("/api/v1/insights")["overall"]["figures"]["calls"]
        figure("Insights: calls that differ from sessions'", abs(counted - calls), "", at_most=0)
        answers(server, rounds * ROUND)


if __name__ == "__main__":
    main()
