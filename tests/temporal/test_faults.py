"""Real processes, killed and frozen."""

import signal
import sys
from contextlib import ExitStack

import pytest

from pilothouse import TemporalExecutor
from tests.support.server import session_path
from tests.support.temporal import Process, Temporal
from tests.support.waiting import until


class Scene:
    def __init__(self, folder, temporal, server, stack):
        self.folder, self.id, self.temporal, self.server = folder, str(folder), temporal, server
        self._stack, self.workers = stack, {}
        (folder / "log").touch()

    def worker(self):
        worker = self._stack.enter_context(self.temporal.worker("tests.temporal.team:clerk"))
        self.workers[worker.process.pid] = worker
        return worker

    def launch(self, *chains):
        arguments = self.temporal.address, self.server.addr, self.folder, *chains
        launcher = Process(sys.executable, "-m", "tests.temporal.team", *arguments)
        return self._stack.enter_context(launcher)

    def hold(self, *steps):
        for step in steps:
            (self.folder / f"hold-{step}").touch()

    def release(self, step):
        (self.folder / f"hold-{step}").unlink()

    def did(self, step):
        """The worker of each time that a task came to a step."""
        lines = [line.split() for line in (self.folder / "log").read_text().splitlines()]
        return [self.workers[int(pid)] for task, name, pid in lines if f"{task}-{name}" == step]

    def reached(self, step):
        return until(lambda: self.did(step), 60)[0]

    def approval(self):
        return until(self.server.approvals, 60)[0]

    def control(self, kind, state="applied", **fields):
        control = self.server.control(self.id, kind, **fields)
        return self.server.wait_for_receipt(control, state)

    def ended(self, status="completed"):
        session = self.server.wait_for_session(self.id, 60, status=status)
        sequences = [event["sequence"] for event in self.server.events(self.id)]
        assert sequences == list(range(len(sequences)))
        return session

    def recovered(self, times=1):
        path = session_path(self.id, "/interventions")
        until(
            lambda: [i["kind"] for i in self.server.get(path)["items"]].count("recovery") == times,
            60,
        )


@pytest.fixture
def scene(tmp_path, temporal, server):
    with ExitStack() as stack:
        yield Scene(tmp_path, temporal, server, stack)


def test_a_killed_workers_tasks_finish_elsewhere_and_repeat_no_tool_unasked(scene):
    scene.hold("pay1-charge", "pay2-think", "read-think")
    first, launcher = scene.worker(), scene.launch("pay1", "pay2", "read")
    for step in ("pay1-charge", "pay2-think", "read-think"):
        scene.reached(step)
    first.kill()
    second = scene.worker()
    for step in ("pay1-charge", "pay2-think", "read-think"):
        scene.release(step)

    until(lambda: len(scene.server.approvals()) >= 2, 60)
    asked = {a["arguments"].get("task"): a for a in scene.server.approvals()}
    assert "Outcome unknown" in asked["pay1"]["prompt"]
    assert "already ran charge" in asked["pay2"]["prompt"]
    assert scene.did("pay1-charge") == scene.did("pay2-charge") == [first]
    for task in ("pay1", "pay2"):
        scene.server.answer(asked[task]).ok()
    budget = until(lambda: [a for a in scene.server.approvals() if a["kind"] == "budget"])
    scene.server.answer(budget[0]).ok()  # The calls that were lost count too.

    scene.ended()
    launcher.wait_for("Outcome: True")
    assert scene.did("pay1-charge") == scene.did("read-start") == [first, second]
    assert "lost" in {span["status"] for span in scene.server.spans(scene.id)}


async def test_a_run_outlives_its_launcher_and_keeps_its_controls_and_limits(scene):
    scene.hold("pay-charge", "next-start")
    worker, launcher = scene.worker(), scene.launch("first>pay>next>post")
    scene.reached("pay-charge")
    scene.control("pause", "delivered")
    launcher.kill()
    scene.recovered()
    scene.server.wait_for_session(scene.id, status="paused")
    scene.release("pay-charge")
    scene.control("resume")

    scene.reached("next-start")
    steer = scene.control("steer", "delivered", note="In French.")
    scene.release("next-start")
    scene.server.wait_for_receipt(steer)
    for kind in ("tool", "budget"):
        request = scene.approval()
        assert request["kind"] == kind
        scene.server.answer(request).ok()

    outcome = await TemporalExecutor(scene.temporal.address).outcome(scene.id)
    assert (outcome.success, outcome.output) == (True, "first pay next In French. post")
    assert scene.did("pay-start") == scene.did("pay-charge") == [worker]
    assert not outcome.session.uncertain_calls
    session = scene.ended()
    assert (session["llm_calls"], session["tool_calls"]) == (4, 2)
    assert not {"running", "waiting"} & {span["status"] for span in scene.server.spans(scene.id)}
    assert "French" not in str(scene.server.events(scene.id)[-1])


def test_a_frozen_launcher_is_replaced_and_so_is_the_worker_that_replaced_it(scene):
    scene.hold("b-start")
    first, launcher = scene.worker(), scene.launch("a>b>c")
    scene.reached("b-start")
    launcher.process.send_signal(signal.SIGSTOP)
    first.wait_for("Taking over")
    scene.recovered()
    launcher.process.send_signal(signal.SIGCONT)
    launcher.wait_for("taken over by a worker")
    first.process.terminate()
    assert first.process.wait(60) == 0
    second = scene.worker()
    scene.release("b-start")

    launcher.wait_for("Outcome: True a b c")
    scene.ended()
    assert [scene.did(f"{task}-start") for task in "abc"] == [[first], [first, second], [second]]


def test_a_run_waits_out_a_restart_of_temporal(tmp_path, server):
    with Temporal(tmp_path / "temporal.db") as temporal, ExitStack() as stack:
        scene = Scene(tmp_path, temporal, server, stack)
        scene.hold("a-think")
        _, launcher = scene.worker(), scene.launch("a>b")
        scene.reached("a-think")
        temporal.kill()
        launcher.wait_for("does not answer")
        scene.release("a-think")
        temporal.start()
        launcher.wait_for("Outcome: True a b")
        scene.ended()
