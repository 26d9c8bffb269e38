"""Servers to measure, each a process of its own with a temporary data folder."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Running:
    port: int
    folder: Path
    process: psutil.Process
    ready_seconds: float

    @property
    def addr(self) -> str:
        return f"127.0.0.1:{self.port}"

    def fetch(self, path: str, body: object = None, **headers: str) -> bytes:
        """A body that is not bytes is sent as JSON. Raises unless the reply is a success."""
        return _fetch(self.port, path, body, headers)

    def json(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body))

    def cpu_seconds(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    def settle(self) -> float:
        """Wait until the work behind its replies is done too, and give its CPU seconds."""
        before, now = -1.0, self.cpu_seconds()
        while now - before > 0.03:
            time.sleep(1)
            before, now = now, self.cpu_seconds()
        return now

    def peak_megabytes(self) -> float:
        """On Linux. Elsewhere, what it uses now."""
        with suppress(OSError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
        return self.process.memory_info().rss / 1e6

    def disk_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def pilothouse(*options: str) -> Generator[Running]:
    command = [sys.executable, "-m", "pilothouse", "serve", "--no-browser", "--data", "."]
    with started([*command, *options], "/readyz", {}) as running:
        yield running


@contextmanager
def mlflow(venv: Path) -> Generator[Running]:
    """At its leanest, which is also its fastest: one worker and no job runner."""
    settings = {
        "PATH": f"{venv.absolute() / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = ["mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    with started([*command, "--backend-store-uri", "sqlite:///m.db"], "/health", settings) as up:
        yield up


@contextmanager
def started(command: Sequence[str], probe: str, env: dict[str, str]) -> Generator[Running]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env=os.environ | env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while not _answers(port, probe):
                if process.poll() is not None or time.perf_counter() - began > 300:
                    output.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{output.read().decode()}")
                time.sleep(0.01)
            ready = time.perf_counter() - began
            yield Running(port, Path(folder), psutil.Process(process.pid), ready)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(port: int, path: str) -> bool:
    try:
        _fetch(port, path, None, {})
    except OSError:
        return False
    return True


def _fetch(port: int, path: str, body: object, headers: dict[str, str]) -> bytes:
    if body is not None and not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        reply = response.read()
    finally:
        connection.close()
    if response.status >= 300:
        raise OSError(f"{path} answered {response.status}: {reply[:200]!r}")
    return reply
