"""Runs the benchmarks one after another, each in a process of its own. Name some to run only those.

`bench.drift` is not among them, since it needs a folder of recorded runs. Nor is `bench.soak`.
"""

import subprocess
import sys

ALL = [
    "runtime",
    "server",
    "client",
    "frameworks",
    "ingest",
    "ingest_forms",
    "console",
    "flow",
    "insights",
    "growth",
    "team",
    "relay",
    "postgres",
    "replicas",
    "temporal",
]

names = [name for name in sys.argv[1:] if not name.startswith("-")] or ALL
failed = []
for name in names:
    print(f"\n{name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"bench.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
