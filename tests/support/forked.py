"""The `pilothouse` command in a process of its own, forked from one that has done its imports.

Those are most of a server's start, and the tests start hundreds.
"""

import multiprocessing
import os
import signal
import subprocess
import sys

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "alembic.command",
        "genai_prices.data",
        "pilothouse.cli.main",
        "pilothouse.server.run",
        "pilothouse.store.postgres.database",
        "pytest",
        "sqlalchemy.dialects.postgresql.psycopg",
        "uvicorn.protocols.http.httptools_impl",
        "uvicorn.protocols.websockets.websockets_sansio_impl",
    ]
)


def _run(arguments, output, env):
    from pilothouse.cli.main import main

    multiprocessing.current_process().daemon = False  # It may have children of its own.
    os.environ.clear()
    os.environ.update(env)
    file = os.open(output, os.O_WRONLY | os.O_APPEND)
    for stream in sys.stdout, sys.stderr:
        os.dup2(file, stream.fileno())
    sys.argv[1:] = arguments
    main()


class Forked:
    """It has as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, output, env):
        words = [*map(str, arguments)]
        self._process = _forks.Process(target=_run, args=(words, output, env), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("pilothouse", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
