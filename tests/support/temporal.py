"""A real Temporal dev server, and workers for it: in this process, or as the command."""

import asyncio
import contextlib
import os
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from pilothouse import TemporalExecutor, wrap
from tests.support.command import command_line
from tests.support.programs import need
from tests.support.runs import Rig
from tests.support.waiting import eventually, free_port, until

ROOT = Path(__file__).parents[2]


class Process:
    """One that is killed at the end of the `with`."""

    def __init__(self, *command, env=None, cwd=ROOT):
        self._output = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        self._command, self._env, self._cwd = command, env or {}, cwd
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        if "PYTEST_CURRENT_TEST" in os.environ or any(error):
            print(self.output[-5000:], end="")
        self._output.close()

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def start(self):
        # Whatever Temporal the developer has set up is left alone.
        env = {name: value for name, value in os.environ.items() if "TEMPORAL" not in name}
        env.pop("PILOTHOUSE_SERVER", None)
        self.process = subprocess.Popen(
            list(map(str, self._command)),
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=env | {"TEMPORAL_CONFIG_FILE": os.devnull} | self._env,
            cwd=self._cwd,
        )

    def kill(self):
        """`kill -9`."""
        self.process.kill()
        self.process.wait()

    def wait_for(self, words):
        until(lambda: words in self.output or self.process.poll() is not None, 60)
        assert words in self.output, self.output
        return self


class Temporal(Process):
    """`settings` are dynamic configuration. With a `database`, it can be killed and started."""

    def __init__(self, database=None, **settings):
        self.host, self.port = "127.0.0.1", free_port()
        self.address = f"127.0.0.1:{self.port}"
        options = ["--headless", "--ip", "127.0.0.1", "--port", self.port, "--disable-config-file"]
        options += ["--namespace", "encoded"]
        options += ["--db-filename", database] if database else []
        for name, value in settings.items():
            options += ["--dynamic-config-value", f"{name}={value}"]
        quiet = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        super().__init__(need("temporal"), "server", "start-dev", *options, env=quiet)

    def start(self):
        started = self.output.count("Temporal Server:")
        super().start()
        try:
            until(lambda: self.output.count("Temporal Server:") > started and self._listens(), 60)
        except BaseException:
            self.__exit__()
            raise

    def worker(self, target, *options, **process):
        """The command. Call `wait_for("On call")` if it matters that it is."""
        command = command_line("worker", target, "--temporal", self.address, *options)
        return Process(*command, **process)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.asynccontextmanager
async def working(address, agent, *assignees, slots=10, **options):
    """A worker in this process, so that its agent can share variables with the test."""
    from pilothouse.workers.temporal.cluster import Cluster
    from pilothouse.workers.temporal.worker import TemporalWorker
    from pilothouse.workers.worker import offer_of

    runner = wrap(agent, **options)
    offer = offer_of(runner, ":agent", slots=slots)
    cluster = Cluster(address) if isinstance(address, str) else address
    worker = TemporalWorker(cluster, runner, offer, {runner.name, *assignees})
    on_call = threading.Event()
    serving = asyncio.create_task(worker.serve(on_call.set))
    try:
        await eventually(lambda: on_call.is_set() or serving.done(), 60)
        yield
    finally:
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving


class TemporalRig(Rig):
    """A `Rig` whose executor, whichever it is given, has become a `TemporalExecutor`."""

    def __init__(self, address, agent, tasks=None, *, executor=None, temporal=None, **options):
        limits = vars(executor) if executor else {"max_concurrency": 1}
        self.executor = TemporalExecutor(address, **limits | {"lost_after": 30} | (temporal or {}))
        super().__init__(agent, tasks, executor=self.executor, **options)
        assignees = {task.assignee_agent_id for task in tasks.tasks} - {""} if tasks else ()
        self._reporting = options.get("drift_self_reporting", False)
        self._worker = address, agent, *assignees

    def start(self, text="go", **options):
        """The agent has the test's event loop, and may block it, so the launcher has another."""

        async def run():
            async with working(*self._worker, drift_self_reporting=self._reporting):
                return await in_thread(self.runner.run(text, **options))

        return asyncio.create_task(run())


async def in_thread(work):
    """Await a coroutine that has an event loop of its own. A cancel is passed on."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    ended = asyncio.create_task(asyncio.to_thread(run))
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        loop.call_soon_threadsafe(task.cancel)
        await ended
    return task.result()


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server
