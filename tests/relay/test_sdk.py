"""The official SDK's client and server, unchanged, with the relay between them."""

import pytest
from a2a.client import A2AClientError
from a2a.helpers import get_artifact_text
from a2a.types import (
    CancelTaskRequest,
    GetExtendedAgentCardRequest,
    GetTaskRequest,
    ListTasksRequest,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotCancelableError

from tests.support.relay import Sender, sdk_request
from tests.support.waiting import eventually

both = pytest.mark.parametrize("target", ["v1.0", "v0.3"])


def text(task):
    return get_artifact_text(task.artifacts[0], delimiter="")


@both
def test_a_card_points_back_at_the_relay(mounted, peers, target):
    reply = mounted.request("GET", f"/a2a/{target}/.well-known/agent-card.json")
    (interface,) = reply.ok()["supportedInterfaces"]
    assert interface["url"] == f"{mounted.url}/a2a/{target}"
    assert interface["protocolVersion"] == target[1:]
    assert peers.url.encode() not in reply.body


@both
async def test_an_extended_card_points_back_too(mounted, boss, target):
    async with await boss.client(target) as client:
        card = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
    assert [each.url for each in card.supported_interfaces] == [f"{mounted.url}/a2a/{target}"]


@both
async def test_send_and_get(mounted, boss, target, context):
    async with await boss.client(target, streaming=False) as client:
        (reply,) = [each async for each in client.send_message(sdk_request("héllo", context))]
        assert text(reply.task) == "echo: héllo"
        for _ in range(3):
            task = await client.get_task(GetTaskRequest(id=reply.task.id))
            assert task.status.state == TaskState.TASK_STATE_COMPLETED

    # The reads left no spans.
    session = mounted.wait_for_session(context, status="completed", span_count=2)
    assert (session["agents"], session["title"]) == (["boss", target], "héllo")
    forward, work = mounted.spans(context)
    assert (forward["name"], work["name"]) == ("a2a.relay.forward", "a2a.task")
    attributes = mounted.span(context, work["span_id"])["attributes"]
    assert attributes["output.value"] == "echo: héllo"
    assert (attributes["o2r.task.id"], attributes["o2r.task.state"]) == (task.id, "completed")
    assert (attributes["user.id"], attributes["agent.role"]) == ("boss", "worker")


@both
async def test_a_stream_is_not_buffered(mounted, peers, boss, target, context):
    async with await boss.client(target) as client:
        chunks = []
        async for event in client.send_message(sdk_request("wait", context)):
            if event.HasField("artifact_update"):
                chunks.append(get_artifact_text(event.artifact_update.artifact))
                if len(chunks) == 1:
                    mounted.wait_for_session(context, status="running", span_count=2)
                    peers.agent.release.add(context)
    assert chunks == ["echo: ", "wait"]
    mounted.wait_for_session(context, status="completed")


@both
async def test_subscribe_and_cancel(peers, boss, target, context):
    async with (
        await boss.client(target, streaming=False, polling=True) as client,
        await boss.client(target) as watcher,
    ):
        (reply,) = [each async for each in client.send_message(sdk_request("wait", context))]
        events = watcher.subscribe(SubscribeToTaskRequest(id=reply.task.id))
        assert (await anext(events)).task.id == reply.task.id
        task = await client.cancel_task(CancelTaskRequest(id=reply.task.id))
        assert task.status.state == TaskState.TASK_STATE_CANCELED
        assert context in peers.agent.cancelled
        last = [event async for event in events][-1]
        assert last.status_update.status.state == TaskState.TASK_STATE_CANCELED


@both
async def test_a_question_is_answered_in_the_same_task(boss, target, context):
    async with await boss.client(target, streaming=False) as client:
        (asked,) = [each async for each in client.send_message(sdk_request("ask", context))]
        assert asked.task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        answer = sdk_request("blue", "", task_id=asked.task.id)
        (done,) = [each async for each in client.send_message(answer)]
    assert (done.task.id, text(done.task)) == (asked.task.id, "echo: blue")


async def test_the_peers_own_error_passes_through(boss, context):
    task = boss.send("v1.0", "hi", context)["result"]["task"]
    async with await boss.client("v1.0") as client:
        with pytest.raises(TaskNotCancelableError):
            await client.cancel_task(CancelTaskRequest(id=task["id"]))


async def test_a_list_holds_and_counts_only_the_senders_tasks(mounted, boss, context):
    other = Sender(mounted, f"lister-{context}", "orchestrator")
    mine = set()
    for _ in range(3):
        boss.send("v1.0", "theirs", context)
        mine.add(other.send("v1.0", "mine", context)["result"]["task"]["id"])
    async with await other.client("v1.0") as client:
        first = await client.list_tasks(ListTasksRequest(page_size=2))
        rest = await client.list_tasks(ListTasksRequest(page_token=first.next_page_token))
    assert (len(first.tasks), first.total_size, rest.next_page_token) == (2, 3, "")
    assert {task.id for task in (*first.tasks, *rest.tasks)} == mine


@both
async def test_a_refusal_reaches_a_streaming_client(mounted, target, context):
    rogue = Sender(mounted, f"rogue-{context}", "worker")
    async with await rogue.client(target) as client:
        with pytest.raises(A2AClientError, match="may not call"):
            await anext(client.send_message(sdk_request("psst", context)))


async def test_a_sender_that_leaves_ends_its_span(mounted, peers, boss, context):
    async with await boss.client("v1.0") as client:
        events = client.send_message(sdk_request("wait", context))
        await anext(events)
        await events.aclose()
    await eventually(lambda: (mounted.session(context) or {}).get("status") == "cancelled")
    peers.agent.release.add(context)
