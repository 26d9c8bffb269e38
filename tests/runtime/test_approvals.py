import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import pilothouse
from pilothouse import NoAnswer, ParallelDAGExecutor, SequentialExecutor, ToolRejected
from pilothouse.runtime.gate import current_gate
from pilothouse.sinks import replay
from tests.support.runs import Rig, plan, statuses
from tests.support.waiting import eventually


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @pilothouse.tool(approval=True)
    async def send(to, subject="hi"):
        sent.append((to, subject))
        return to

    return send


async def test_parallel_requests_each_get_their_own_answer(send, sent):
    results = []

    async def agent(prompt):
        calls = send("ann"), send("ann"), send(to="bob", subject="bill")
        results.extend(await asyncio.gather(*calls, return_exceptions=True))

    rig = Rig(agent)
    running = rig.start()
    await rig.answer("approve", 3, arguments={"to": "cat"})
    await eventually(lambda: sent)
    assert replay(rig.events).status == "waiting"
    await rig.answer("reject", 2, author="ada", note="a duplicate")
    await rig.answer("approve", 1)
    await running
    assert sent == [("cat", "bill"), ("ann", "hi")]
    assert (results[0], results[2]) == ("ann", "cat")
    assert str(results[1]) == "send was not run: ada said no: a duplicate."
    assert rig.of("tool_started")[0].arguments == '{"to":"cat","subject":"bill"}'


async def test_an_approval_is_used_once(send, sent):
    async def agent(prompt):
        await send("ann")
        await send("ann")

    rig = Rig(agent, approval_timeout=0.3)
    running = rig.start()
    first, again = await rig.answer("approve"), await rig.answer("approve")
    outcome = await running
    late = await rig.answer("approve", 2)
    assert [first.state, again.state, late.state] == ["applied", "failed", "expired"]
    assert len(sent) == 1
    assert "nobody answered in time" in outcome.reason


async def test_an_edit_of_an_unknown_field_fails_and_leaves_the_request_open(send, sent):
    rig = Rig(lambda prompt: send("ann"))
    running = rig.start()
    edit = await rig.answer("approve", arguments={"subjet": "x"})
    assert (edit.state, "Did you mean 'subject'?" in edit.detail) == ("failed", True)
    await rig.answer("approve")
    await running
    assert sent == [("ann", "hi")]


async def test_arguments_that_change_during_the_wait_are_refused(send, sent):
    recipients = ["ann"]
    rig = Rig(lambda prompt: send(recipients))
    running = rig.start()
    await rig.seen("approval_requested")
    recipients.append("everyone")
    await rig.answer("approve")
    assert "changed" in (await running).reason
    assert not sent


async def test_edits_reach_methods_and_keyword_arguments():
    class Mailer:
        @pilothouse.tool(approval=True)
        def send(self, to, /, *copies, **headers):
            return f"{to} {list(copies)} {headers}"

    rig = Rig(lambda prompt: Mailer().send("ann", "bob", tone="dry"))
    running = rig.start()
    await rig.answer("approve", arguments={"to": "cat", "tone": "warm"})
    assert (await running).output == "cat ['bob'] {'tone': 'warm'}"
    assert rig.of("approval_requested")[0].arguments == '{"to":"ann","copies":["bob"],"tone":"dry"}'


@pytest.mark.parametrize(
    ("approve", "held"),
    [
        ("delete_*", True),
        (["read_*"], False),
        (lambda tool, arguments: arguments["path"] == "/", True),
        ([lambda tool, arguments: False], False),
        (lambda tool, arguments: arguments["missing"], True),
    ],
)
async def test_with_nobody_to_ask_a_held_tool_never_runs(approve, held):
    ran = []

    @pilothouse.tool
    def delete_file(path):
        ran.append(path)

    outcome = await Rig(lambda prompt: delete_file("/"), approve=approve, attended=False).start()
    assert (ran == [], "ToolRejected" in outcome.reason) == (held, held)


async def test_a_request_is_withdrawn_when_its_run_ends(send, sent):
    rig = Rig(lambda prompt: send("ann"))
    running = rig.start()
    await rig.seen("approval_requested")
    rig.send("cancel")
    assert not (await running).session.pending_approvals
    assert rig.of("approval_resolved")[0].decision == "withdrawn"
    assert not sent


async def test_an_approved_tool_still_waits_out_a_pause(send, sent):
    rig = Rig(lambda prompt: send("ann"))
    running = rig.start()
    await rig.seen("approval_requested")
    rig.send("pause")
    await rig.answer("approve")
    await asyncio.sleep(0.02)
    assert not sent
    rig.send("resume")
    assert (await running).success


async def test_waiting_does_not_use_up_a_timeout(send):
    rig = Rig(lambda prompt: send("ann"), executor=SequentialExecutor(timeout=0.5))
    running = rig.start()
    await rig.seen("approval_requested")
    await asyncio.sleep(0.6)
    await rig.answer("approve")
    assert (await running).success


async def test_outside_a_run_only_a_tool_that_needs_approval_is_refused(send, sent):
    async with pilothouse.agent("a"), pilothouse.model_call("m") as call:
        assert call.guidance == []
        assert pilothouse.tool(abs)(-2) == 2
        with pytest.raises(ToolRejected, match="copy_context"):
            await send("ann")
    with pytest.raises(NoAnswer):
        await pilothouse.ask_human("Anyone?")
    assert not sent


async def test_a_thread_pool_is_no_way_round_the_policy():
    ran = []

    @pilothouse.tool
    def delete_all():
        ran.append("deleted")

    def agent(prompt):
        with ThreadPoolExecutor() as pool:
            assert isinstance(pool.submit(delete_all).exception(), ToolRejected)
            pool.submit(contextvars.copy_context().run, delete_all).result()

    rig = Rig(agent, approve="delete_*")
    running = rig.start()
    await rig.answer("approve")
    assert (await running).success
    assert ran == ["deleted"]


async def test_a_run_inside_a_run_answers_to_the_outer_policy():
    ran = []

    @pilothouse.tool
    def delete_all(path):
        ran.append(path)

    inner = pilothouse.wrap(lambda prompt: delete_all("/"))
    rig = Rig(lambda prompt: inner.run(prompt), approve="delete_*")
    running = rig.start()
    await rig.answer("approve", arguments={"path": "/tmp"})
    assert (await running).session.usage.tool_calls == 1
    assert ran == ["/tmp"]
    assert all(span.parent_id in (b"", *rig.spans) for span in rig.spans.values())


async def test_a_decorated_tool_inside_a_frameworks_call_is_asked_and_counted_once(send, sent):
    async def agent(prompt):
        async with current_gate().tool_call("send", {"to": "ann"}) as call:
            await send(**call.arguments)

    for approve in ((), "send"):
        rig = Rig(agent, approve=approve)
        running = rig.start()
        await rig.answer("approve")
        assert (await running).session.usage.tool_calls == 1
        assert len(rig.of("approval_requested")) == 1
    assert len(sent) == 2


async def test_task_approval_holds_only_that_task():
    ran = []
    tasks = plan("a>b", "c>d", "e", a={"approval": True}, c={"approval": True})
    rig = Rig(lambda task, session, tools: ran.append(task.id), tasks)
    running = rig.start()
    await eventually(lambda: ran == ["e"])
    await rig.answer("reject", 2)
    await rig.answer("approve", 1)
    outcome = await running
    assert ran == ["e", "a", "b"]
    assert (statuses(outcome)["d"], outcome.success) == ("cancelled", False)


@pytest.mark.parametrize("ask", [pilothouse.ask_human, pilothouse.ask_human_sync])
async def test_answers_reach_the_agents_that_asked(ask):
    def agent(task, session, tools):
        return ask(f"{task.id}?")

    waiting = []
    rig = Rig(agent, plan("a", "b"), executor=ParallelDAGExecutor(), on_waiting=waiting.append)
    running = rig.start()
    await eventually(lambda: len(waiting) == 2)
    for request in reversed(waiting):
        rig.send("approve", approval_id=request.id, answer=request.prompt.upper())
    assert (await running).session.completed_outputs == {"a": "A?", "b": "B?"}


async def test_a_declined_question_raises():
    rig = Rig(pilothouse.ask_human)
    running = rig.start()
    await rig.answer("reject", note="not now")
    assert (
        "NoAnswer: The question got no answer: a person said no: not now" in (await running).reason
    )


@pytest.mark.parametrize("sync", [True, False])
async def test_on_waiting_can_answer(sync):
    def answer(request):
        rig.send("approve", approval_id=request.id, answer=request.kind)

    async def answer_async(request):
        answer(request)

    async def agent(prompt):  # the sync question blocks the event loop
        return pilothouse.ask_human_sync("?") if sync else await pilothouse.ask_human("?")

    rig = Rig(agent, on_waiting=answer if sync else answer_async, approval_timeout=20)
    assert (await rig.start()).output == "question"
