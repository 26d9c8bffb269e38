"""Each control, from its HTTP route to the agent."""

import asyncio

import pytest

import pilothouse
from pilothouse.testing import Reply, ScriptedModel
from tests.support.runs import plan
from tests.support.waiting import eventually, free_port


@pytest.fixture
def start(server):
    async def start(agent, **options):
        runner = pilothouse.observe(pilothouse.wrap(agent, **options), server_addr=server.addr)
        running = asyncio.create_task(runner.run("go", session_id="s/1"))
        await eventually(lambda: server.session("s/1"))
        return running

    return start


async def send(server, kind, state="applied", **fields):
    """Send a control twice, as a retrying caller would, and wait for its receipt."""
    for _ in range(2):
        control = server.control("s/1", kind, id=f"the {kind}", **fields)
    await eventually(lambda: server.receipt(control)["state"] == state)


async def status(server, wanted):
    await eventually(lambda: (server.session("s/1") or {}).get("status") == wanted)


async def test_pause_steer_resume_and_cancel(server, start):
    heard = []

    async def agent(task, session, tools):
        while True:
            async with pilothouse.model_call("m") as call:
                heard.append(call.guidance)
            await asyncio.sleep(0.01)

    running = await start(agent)
    await send(server, "pause")
    await status(server, "paused")
    calls = len(heard)
    await send(server, "steer", "delivered", note="Turn left.")
    assert len(heard) == calls
    await send(server, "resume")
    await send(server, "steer", note="Turn left.")
    assert [notes for notes in heard if notes] == [["Turn left."]]
    await send(server, "cancel")
    assert (await running).cause == "cancelled"
    await status(server, "cancelled")


async def test_interrupt(server, start):
    model = ScriptedModel(Reply(seconds=60), "redone")
    running = await start(model.complete)
    await eventually(lambda: model.requests)
    await send(server, "steer", note="Stop, do this.", interrupt=True)
    assert (await running).raw.text == "redone"
    assert model.requests[1].guidance == ["Stop, do this."]


async def test_rewind(server, start):
    ran = []

    async def agent(task, session, tools):
        ran.append(task.id)
        await asyncio.sleep(60 if ran == ["a", "b", "c"] else 0)

    running = await start(agent, planner=pilothouse.StaticPlanner(plan("a>b>c")))
    await eventually(lambda: len(ran) == 3)
    await send(server, "rewind_to", task_id="b")
    assert (await running).success
    assert "".join(ran) == "abcbc"


async def test_an_approval_outlives_the_server_and_runs_its_tool_once(server, start):
    sent = []

    @pilothouse.tool(approval=True)
    def send_email(to, body):
        sent.append((to, body))

    secret = "sk-proj-" + "a1B2c3D4e5" * 5
    running = await start(lambda prompt: send_email("ann", secret))
    (approval,) = await eventually(server.approvals)
    assert secret not in str(approval)
    await asyncio.to_thread(server.restart)
    assert server.approvals() == [approval]
    assert [server.answer(approval, arguments={"to": "bob"}).status for _ in range(2)] == [200, 200]
    assert server.answer(approval, "reject").status == 409
    assert (await running).success
    assert sent == [("bob", secret)]


async def test_a_rejection_a_question_and_a_top_up(server, start):
    async def agent(prompt):
        with pytest.raises(pilothouse.ToolRejected, match="too risky"):
            pilothouse.tool(name="delete_all")(print)()
        site = await pilothouse.ask_human("Which site?")
        return [pilothouse.tool(str.upper)(site), pilothouse.tool(str.title)(site)]

    running = await start(
        lambda prompt: asyncio.run(agent(prompt)),
        approve="delete_*",
        budget=pilothouse.Budget(tool_calls=1),
    )
    for kind, answer in (
        ("tool", {"decision": "reject", "note": "too risky"}),
        ("question", {"answer": "docs"}),
        ("budget", {"top_up": {"tool_calls": 1}}),
    ):
        (request,) = await eventually(lambda: [a for a in server.approvals() if a["kind"] == kind])  # noqa: B023
        assert server.answer(request, **answer).status == 200
    assert (await running).raw == ["DOCS", "Docs"]


async def test_a_resumed_run_is_whole_on_a_server_that_never_saw_its_start(server, tmp_path):
    journal = tmp_path / "log.jsonl"
    tasks = pilothouse.StaticPlanner(plan("a>b"))
    sinks = [pilothouse.JSONLPersistenceSink(journal)]
    await pilothouse.run(str.upper, "go", session_id="s/1", planner=tasks, sinks=sinks)
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:6]))
    runner = pilothouse.observe(pilothouse.wrap(str.upper), server_addr=server.addr)
    assert (await runner.resume(journal)).success
    await status(server, "completed")


def test_watch_shows_its_labels_and_calls(server):
    with pilothouse.watch("task 17", server_addr=server.addr, labels={"set": "dev"}) as run:
        ScriptedModel(Reply("hi", input_tokens=120, output_tokens=40)).complete_sync("hello")
        run.score("correct", 1)
    expected = {"title": "task 17", "llm_calls": 1, "input_tokens": 120, "output_tokens": 40}
    session = server.wait_for_session(run.session.id, status="completed", **expected)
    assert session["labels"]["set"] == "dev"


async def test_observing_twice_is_harmless_and_no_server_is_one_log_line(caplog):
    sink, address = pilothouse.InMemorySink(), f"127.0.0.1:{free_port()}"
    runner = pilothouse.wrap(str.upper, sinks=[sink])
    assert pilothouse.observe(pilothouse.observe(runner, server_addr=address)) is runner
    pilothouse.observe(runner, server_addr=f"http://{address}/", name="another")
    assert (len(runner.sinks), runner.sinks[0]) == (2, sink)
    assert (await runner.run("go")).output == "GO"
    await runner.close()
    (line,) = await eventually(lambda: caplog.messages)
    assert "pilothouse serve" in line


async def test_with_the_server_down_a_request_waits_and_the_log_says_why(server, caplog):
    server.kill()
    runner = pilothouse.observe(pilothouse.wrap(pilothouse.ask_human), server_addr=server.addr)
    running = asyncio.create_task(runner.run("Anyone?"))
    await eventually(lambda: "waiting for a person" in caplog.text)
    await asyncio.to_thread(server.start)
    (question,) = await eventually(server.approvals)
    server.answer(question, answer="Yes.")
    assert (await running).output == "Yes."


def test_a_control_id_belongs_to_its_session(server):
    for session_id in "ab":
        with pytest.raises(pilothouse.RunStopped):  # noqa: SIM117
            with pilothouse.watch("t", session_id=session_id, server_addr=server.addr):
                server.wait_for_session(session_id)
                server.wait_for_receipt(server.control(session_id, "cancel", id="1"), "delivered")
