"""On a worker, an agent's `approve` rules have no more ways round them than in its own process."""

import asyncio
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pilothouse
from pilothouse.model.plan import Plan, Task
from pilothouse.model.spans import SpanKind
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.owner import Call
from pilothouse.workers.connect import Pipe
from pilothouse.workers.protocol import Assignment, Done, Reply, Request, read_from_worker
from pilothouse.workers.worker import Shift, offer_of
from tests.team.agents import delete_all

CHILD = "import pilothouse; print(pilothouse.tool(name='delete_all')(lambda: 'deleted drafts')())"
TASK = Assignment(
    id="a1",
    session_id="s",
    run_id="r",
    trace_id=b"t" * 16,
    input="Go.",
    labels={},
    budget={},
    plan=Plan(tasks=[Task("t1", "Go.")], implicit=True),
    inputs={},
    history=[],
    transcript="",
    invocation=Call("ab" * 8, "", SpanKind.AGENT, "clerk", "clerk"),
)


async def done_by(agent, approve):
    """A worker's last word on one task, from an owner that lets every call through."""
    runner, (ours, theirs) = pilothouse.wrap(agent, approve=approve), multiprocessing.Pipe()

    def own():
        ours.send_bytes(ServerFrame(work=TASK.encode()).SerializeToString())
        while True:
            assert ours.poll(60)
            said = read_from_worker(AgentFrame.FromString(ours.recv_bytes()).work)
            if isinstance(said, Done):
                ours.close()
                return said
            if isinstance(said, Request):
                reply = Reply(assignment=TASK.id, number=said.number, value={})
                ours.send_bytes(ServerFrame(work=reply.encode()).SerializeToString())

    shift = Shift(runner, offer_of(runner, "clerk", slots=1), Pipe(theirs))
    done, _ = await asyncio.gather(asyncio.to_thread(own), shift.work())
    return done


def in_a_pool(prompt):
    with ThreadPoolExecutor() as pool:
        return pool.submit(delete_all, "drafts").result()


def in_a_child(prompt):
    child = subprocess.run([sys.executable, "-c", CHILD], capture_output=True, text=True)
    return child.stdout.strip() or child.stderr


def rewritable(prompt):
    call = current_gate().tool_call("delete_all", {})
    call.info.unseen = "a hook could rewrite it."
    with call:
        return "deleted drafts"


@pytest.mark.parametrize(
    ("agent", "why"),
    [
        (in_a_pool, "needs approval, but was called outside a run"),
        (in_a_child, "may need approval in a parent process's run"),
        (rewritable, "approve can't be enforced for delete_all: a hook could"),
    ],
)
async def test_a_tool_that_can_not_be_held_is_refused(agent, why):
    refused = await done_by(agent, approve="delete_*")
    assert why in refused.text + refused.error
    assert (await done_by(agent, approve="other")).text == "deleted drafts"
    assert TASK.id not in OUTSIDE.active


@pytest.mark.parametrize("when", ["before", "during"])
async def test_a_framework_that_can_not_be_gated_fails_the_task(when, monkeypatch):
    ran, changed = [], {"framework": "It has changed."}
    monkeypatch.setattr(OUTSIDE, "ungated", changed if when == "before" else {})

    def agent(prompt):
        ran.append(prompt)
        OUTSIDE.ungated.update(changed)
        return "done"

    assert "can't be enforced. It has changed." in (await done_by(agent, approve="*")).error
    assert bool(ran) == (when == "during")
    assert (await done_by(agent, approve=())).text == "done"
