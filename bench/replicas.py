"""Two replicas on one PostgreSQL: the agent is on one, and who watches and steers on the other."""

import sys
import time

from bench import processes
from bench.report import figure, p95
from bench.server import control_timer, span_to_viewer
from tests.support.postgres import Postgres


def main() -> None:
    samples = 50 if "--quick" in sys.argv else 200
    with (
        Postgres(settings=()) as postgres,
        processes.pilothouse("--db", url := postgres.database()) as first,
        processes.pilothouse("--db", url) as second,
    ):
        time.sleep(1)
        cpu = second.cpu_seconds()
        time.sleep(5)
        figure("A second replica: idle memory", second.process.memory_info().rss / 1e6, "MB")
        figure("A second replica: idle CPU", (second.cpu_seconds() - cpu) / 5 * 100, "%")
        latency = p95(span_to_viewer(first, samples, viewed_on=second))
        figure("Span on one replica to a viewer on the other, p95", latency, "ms", at_most=100)
        with control_timer(first, steered_on=second) as timed:
            latency = p95([timed() for _ in range(samples)])
        figure("Control POST to applied, agent on the other, p95", latency, "ms", at_most=100)


if __name__ == "__main__":
    main()
