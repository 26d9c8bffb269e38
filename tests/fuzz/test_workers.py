"""Whatever a worker says, the server stays well, and the run ends once the worker has left."""

import json
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from tests.fuzz import odd
from tests.fuzz.health import look_at
from tests.support.server import session_path
from tests.support.traces import START
from tests.support.waiting import until
from tests.team.rig import launch

WORDS = ["tool", "llm", "agent", "human", "handoff", "report_task_failed", "ab" * 8, "t1", "{}"]


def conversation(assignment):
    """Every kind of message, as a sound worker would send them."""
    root = assignment["invocation"]
    for number, (method, kind, name) in enumerate(
        [
            ("admit", "llm", "gpt-4o"),
            ("guidance", "llm", "gpt-4o"),
            ("admit", "tool", "pay"),
            ("report", "tool", "report_task_progress"),
            ("report", "tool", "report_new_work_discovered"),
            ("ask", "human", "ask"),
        ]
    ):
        id, given = f"{number + 1:016x}", '{"fraction": 0.5, "title": "More"}'
        call = root | {
            "id": id,
            "parent_id": root["id"],
            "kind": kind,
            "name": name,
            "input": given,
        }
        yield {"type": "request", "number": number, "method": method, "call": call}
        span = [assignment["trace_id"], id, root["id"], assignment["session_id"], name, kind, "w"]
        yield {"type": "record", "span": [*span, {"k": 1}, START, START + 1, "ok", ""]}
        result = {"output": "x", "failed": False, "tokens": {"input": 5, "output": 1}}
        yield {"type": "settle", "call_id": id, "result": result}
    yield {"type": "withdraw", "number": number, "call_id": id}
    yield {"type": "done", "text": "Done", "transcript": ""}


@odd.fuzzed(5)
def test_a_confused_worker(target, random):
    def say(message):
        socket.send(AgentFrame(work=json.dumps(message).encode()).SerializeToString())

    name = random.randbytes(6).hex()
    with connect(f"ws://{target.addr}/api/v1/agent", proxy=None) as socket:
        say({"type": "offer", "name": name})
        session_id = launch(target, "Go", assignee=name, budget={"tokens": 99})["session_id"]
        assignment = json.loads(ServerFrame.FromString(socket.recv(30)).work)
        messages = list(conversation(assignment))
        messages += random.sample(messages, 2)
        for at in random.sample(range(len(messages)), 2):
            messages[at] = odd.spoiled(random, {"it": messages[at]}, WORDS)
            messages[at] = messages[at].get("it") if isinstance(messages[at], dict) else None
        with suppress(ConnectionClosed):
            for message in filter(lambda each: isinstance(each, dict), messages):
                say(message | {"assignment": assignment["id"]})
    # It may have found more work, which would wait for another worker.
    assert (
        target.request("POST", session_path(session_id, "/controls"), {"kind": "cancel"}).status
        < 500
    )
    until(lambda: target.session(session_id)["runs"][0]["ended_ms"], 20)
    look_at(target, session_id)
