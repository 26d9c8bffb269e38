"""`wrap("http://…")`, and the console's controls across the relay."""

import asyncio

import pytest

import pilothouse
from pilothouse import ControlChannel, ControlKind, ControlMessage, RunStopped
from pilothouse.adapters.a2a import RemoteAgent
from pilothouse.model.errors import UsageError
from tests.support.relay import Sender, failure, sdk_request
from tests.support.server import session_path
from tests.support.waiting import eventually, free_port

every_kind = pytest.mark.parametrize("kind", ["1.0", "0.3", "1.0-poll", "0.3-poll"])


@pytest.fixture
async def client(mounted, tmp_path):
    config = pilothouse.ClientConfig(mounted.addr, spool_dir=tmp_path)
    with pilothouse.Client(config=config) as running:
        yield running


def in_thread(function, *arguments, **options):
    return asyncio.ensure_future(asyncio.to_thread(function, *arguments, **options))


@pytest.mark.parametrize("kind", ["1.0", "0.3", "1.0-poll", "0.3-poll", "nested"])
async def test_a_url_is_an_agent(peers, context, kind):
    runner = pilothouse.wrap(f"{peers.url}/{kind}")
    outcome = await runner.run("hello", session_id=context)
    assert (outcome.success, outcome.output) == (True, "echo: hello")
    assert peers.agent.texts(context) == ["hello"]
    assert (await runner.run("reply")).output == "no task"
    failed = await runner.run("fail")
    assert not failed.success and "Out of paint." in failed.reason


async def test_a_dead_agent_fails_the_run():
    outcome = await pilothouse.run(f"http://127.0.0.1:{free_port()}", "hello")
    assert not outcome.success and "can't be reached" in outcome.reason


@pytest.mark.parametrize("limit", [{"approve": ["*"]}, {"budget": pilothouse.Budget(cost_usd=1)}])
def test_a_limit_that_cannot_be_kept_is_refused(peers, limit):
    with pytest.raises(UsageError, match="does not show"):
        pilothouse.wrap(peers.url, **limit)


async def test_a_steer_is_in_the_message(peers, context):
    channel = ControlChannel()
    receipt = channel.send_sync(ControlMessage(ControlKind.STEER, note="Be brief."))
    await pilothouse.run(f"{peers.url}/1.0", "hello", session_id=context, control=channel)
    assert "Be brief." in peers.agent.texts(context)[0] and receipt.state == "applied"


@every_kind
async def test_a_question_lands_in_the_inbox(mounted, peers, client, context, kind):
    runner = pilothouse.observe(pilothouse.wrap(f"{peers.url}/{kind}"), client=client)
    running = asyncio.create_task(runner.run("ask", session_id=context))
    (asked,) = await eventually(
        lambda: [a for a in mounted.approvals() if a["session_id"] == context]
    )
    assert (asked["kind"], asked["prompt"]) == ("question", "Which colour?")
    mounted.answer(asked, answer="blue").ok()
    assert (await running).output == "echo: blue"


async def test_a_question_that_nobody_answers_cancels_the_task(peers, context):
    outcome = await pilothouse.run(f"{peers.url}/1.0", "ask", session_id=context)
    assert not outcome.success and context in peers.agent.cancelled


@every_kind
async def test_a_cancel_reaches_the_agent(peers, context, kind):
    channel = ControlChannel()
    runner = pilothouse.wrap(f"{peers.url}/{kind}", control=channel)
    running = asyncio.create_task(runner.run("wait", session_id=context))
    await eventually(lambda: peers.agent.texts(context))
    await channel.send(ControlMessage(ControlKind.CANCEL))
    assert (await running).cause == "cancelled" and context in peers.agent.cancelled


async def test_through_the_relay_a_run_is_one_trace(mounted, boss, client, context):
    agent = RemoteAgent(f"{mounted.url}/a2a/v1.0", token=boss.token)
    runner = pilothouse.observe(pilothouse.wrap(agent), client=client)
    assert (await runner.run("hello", session_id=context)).output == "echo: hello"
    await eventually(lambda: mounted.session(context))
    await eventually(lambda: {"a2a.task", "a2a.client.send"} <= names(mounted, context))
    details = [mounted.span(context, span["span_id"]) for span in mounted.spans(context)]
    assert len({span["trace_id"] for span in details}) == 1

    refused = await pilothouse.run(f"{mounted.url}/a2a/v1.0", "hello")
    assert not refused.success and "token" in refused.reason


def names(server, session_id):
    return {span["name"] for span in server.spans(session_id)}


def forwards(server, session_id):
    return [s["status"] for s in server.spans(session_id) if s["name"] == "a2a.relay.forward"]


async def pause(server, session_id):
    await eventually(lambda: server.session(session_id))
    await in_thread(server.wait_for_receipt, server.control(session_id, "pause"))


async def test_a_pause_holds_only_that_sessions_messages(mounted, peers, boss, client, context):
    async with pilothouse.watch("team", session_id=context, client=client):
        await pause(mounted, context)
        held = in_thread(boss.send, "v1.0", "held", context)
        async with await boss.client("v1.0") as sdk:
            given_up = asyncio.ensure_future(anext(sdk.send_message(sdk_request("gone", context))))
            await eventually(lambda: len(forwards(mounted, context)) == 2)
            given_up.cancel()
        await eventually(lambda: "cancelled" in forwards(mounted, context))
        assert "task" in boss.send("v1.0", "elsewhere")["result"]
        assert not held.done() and peers.agent.texts(context) == []
        mounted.control(context, "resume")
        assert "task" in (await held)["result"]
    assert peers.agent.texts(context) == ["held"]


async def test_a_cancel_stops_every_remote_task_of_the_session(
    mounted, peers, boss, client, context
):
    legacy = {"role": "user", "messageId": "m", "contextId": context}
    legacy["parts"] = [{"kind": "text", "text": "wait"}]
    other = Sender(mounted, f"other-{context}", "orchestrator")
    spared = other.send("v1.0", "wait", f"{context}-spared", wait=False)["result"]["task"]
    with pytest.raises(RunStopped):
        async with pilothouse.watch("team", session_id=context, client=client):
            other.call(
                "v0.3", "message/send", {"message": legacy, "configuration": {"blocking": False}}
            )
            blocking = in_thread(boss.send, "v1.0", "wait", context)
            await eventually(lambda: len(peers.agent.texts(context)) == 2)
            await pause(mounted, context)
            held = in_thread(boss.send, "v1.0", "held", context)
            await eventually(lambda: len(forwards(mounted, context)) == 3)
            mounted.control(context, "cancel")
            await asyncio.Event().wait()

    await eventually(lambda: peers.agent.cancelled.count(context) == 2)
    assert failure(await held) == (-32013, None)
    assert "COMPLETED" not in str(await blocking)
    assert peers.agent.texts(context) == ["wait", "wait"]
    assert "WORKING" in str(other.call("v1.0", "GetTask", {"id": spared["id"]}))
    peers.agent.release.add(f"{context}-spared")


async def test_a_cancel_finds_the_task_of_a_sender_that_hung_up(
    mounted, peers, boss, client, context
):
    async with await boss.client("v1.0", streaming=False) as sdk:
        with pytest.raises(RunStopped):
            async with pilothouse.watch("team", session_id=context, client=client):
                sending = asyncio.ensure_future(
                    anext(sdk.send_message(sdk_request("wait", context)))
                )
                await eventually(lambda: mounted.session(context) and peers.agent.texts(context))
                sending.cancel()
                await eventually(lambda: "a2a.task" in names(mounted, context))
                mounted.control(context, "cancel")
                await asyncio.Event().wait()
    await eventually(lambda: context in peers.agent.cancelled)


async def test_a_session_with_no_run_is_paused_and_cancelled_by_the_relay(
    mounted, peers, boss, context
):
    path = session_path(context)
    task = boss.send("v1.0", "wait", context, wait=False)["result"]["task"]
    await pause(mounted, context)
    shown = mounted.session(context)
    assert (shown["status"], shown["uncontrollable"]) == ("paused", None)
    steer = mounted.request("POST", f"{path}/controls", {"kind": "steer", "note": "Left."})
    assert (steer.status, steer.json()["detail"]) == (409, shown["unsteerable"])

    held = in_thread(boss.send, "v1.0", "first", context)
    await eventually(lambda: "running" in forwards(mounted, context))
    assert peers.agent.texts(context) == ["wait"]
    mounted.control(context, "resume")
    assert "COMPLETED" in str(await held)

    await pause(mounted, context)
    held = in_thread(boss.send, "v1.0", "second", context)
    await eventually(lambda: len(forwards(mounted, context)) == 3)
    await in_thread(mounted.wait_for_receipt, mounted.control(context, "cancel"))
    assert failure(await held) == (-32013, None)
    assert "CANCELED" in str(boss.call("v1.0", "GetTask", {"id": task["id"]}))
    assert peers.agent.texts(context) == ["wait", "first"]
    mounted.wait_for_session(context, status="cancelled")

    controls, export = mounted.get(f"{path}/controls"), mounted.request("GET", f"{path}/export")
    assert mounted.request("DELETE", path).status == 204
    assert mounted.request("POST", "/api/v1/import", export.body).status == 200
    assert mounted.get(f"{path}/controls") == controls


@pytest.mark.one_database
async def test_a_cancel_that_a_peer_does_not_obey_says_so(mounted, peers, boss, context):
    Sender(mounted, context, "worker", f"{peers.url}/bad/stubborn")
    boss.send(context, "hi", context)
    await eventually(lambda: mounted.session(context))
    cancel = mounted.control(context, "cancel")
    await in_thread(mounted.wait_for_receipt, cancel, "failed")
    assert mounted.receipt(cancel)["detail"] == f"Not cancelled at {context}."


async def test_an_exchange_ends_its_session_though_its_sender_is_traced_elsewhere(
    mounted, boss, context
):
    boss.send("v1.0", "hello", context, traceparent=f"00-{context}-{'1' * 16}-01")
    mounted.wait_for_session(context, status="completed")


async def test_an_alert_rule_pauses_a_session_that_has_no_run(mounted, peers, boss, context):
    Sender(mounted, context, "worker", f"{peers.url}/1.0/")
    rule = {"name": context, "agent": context, "when": "failure", "action": "pause"}
    mounted.post("/api/v1/alerts/rules", rule)
    boss.send(context, "fail", context)
    mounted.wait_for_session(context, status="paused")
    held = in_thread(boss.send, context, "held", context)
    await eventually(lambda: "running" in forwards(mounted, context))
    assert peers.agent.texts(context) == ["fail"]
    mounted.control(context, "resume")
    assert "COMPLETED" in str(await held)
