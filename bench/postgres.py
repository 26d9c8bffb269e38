"""Ingest and reads on PostgreSQL, beside SQLite. PostgreSQL has its default settings."""

import argparse
import statistics
from contextlib import ExitStack

import psutil

from bench import processes
from bench.ingest import catch_up, interleaved, median_ms, renamed, send
from bench.otlp_load import Generator, batches
from bench.report import figure
from tests.support.postgres import Postgres, sql

READS = {
    "Timeline of a 10,000-span session": "/long/timeline",
    "Its call graph": "/long/graph",
    "Session list": "",
    "  by a tool and a model": "?tool=read_db&model=gpt-4o",
    "  search, a word in every session": "?q=the",
    "  search, a phrase": "?q=%22the+class+attribute%22",
    "  search, a word in none": "?q=zyzzyva",
}


def cpu_seconds(postgres: Postgres) -> float:
    """With that of its processes which have ended."""
    main = psutil.Process(postgres.process.pid)
    return sum(main.cpu_times()[:4]) + sum(sum(each.cpu_times()[:2]) for each in main.children())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Two rounds, not five.")
    rounds = 2 if parser.parse_args().quick else 5
    base = list(batches(interleaved(1)))
    loads = [renamed(base, copy) for copy in range(1, rounds + 1)]
    spans = rounds * sum(batch.spans for batch in base)

    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(settings=()))
        url = postgres.database(migrated=False)
        servers = {
            "SQLite": stack.enter_context(processes.pilothouse()),
            "PostgreSQL": stack.enter_context(processes.pilothouse("--db", url)),
        }
        rates: dict[str, list[float]] = {name: [] for name in servers}
        cpu = dict.fromkeys(servers, 0.0)
        for server in servers.values():
            send(server, list(batches(Generator(99).trace("long", 10_000))))
            catch_up(server)
        # They take turns, so that a slow moment of the machine costs both.
        for load in loads:
            for name, server in servers.items():
                before = server.cpu_seconds() + cpu_seconds(postgres)
                rates[name].append(send(server, load))
                cpu[name] += server.cpu_seconds() + cpu_seconds(postgres) - before
                catch_up(server)
        rate = {name: statistics.median(each) for name, each in rates.items()}
        for name in servers:
            figure(f"{name}: ingest, median of {rounds} rounds", rate[name], "spans/s")
            figure("  CPU of the server and the database", cpu[name] / spans * 1e6, "µs/span")
        figure(
            "PostgreSQL, times SQLite's rate",
            rate["PostgreSQL"] / rate["SQLite"],
            "x",
            at_least=0.7,
        )

        for name, server in servers.items():
            stored = server.json("/api/v1/stats")["spans"]
            print(f"{name}, with {stored:,} spans")
            for label, path in READS.items():
                took = median_ms(lambda at=server, path=path: at.fetch(f"/api/v1/sessions{path}"))
                figure(f"  {label}", took, "ms")
            used = server.json("/api/v1/server")["storage_bytes"]
            figure("  Size as --max-size counts it", used / stored, "B/span")
        ((files,),) = sql(url, "SELECT pg_database_size(current_database())")
        figure("  Size on disk, without the write-ahead log", files / stored, "B/span")


if __name__ == "__main__":
    main()
