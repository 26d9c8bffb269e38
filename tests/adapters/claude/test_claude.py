"""What is particular to the Claude Agent SDK, on the CLI that it bundles."""

import asyncio
import os
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from claude_agent_sdk import (
    ClaudeSDKClient,
    HookMatcher,
    ResultMessage,
    StreamEvent,
)

import pilothouse
from pilothouse import ParallelDAGExecutor, StopCause
from pilothouse.adapters.claude import ClaudeAgentSDKAdapter
from pilothouse.model.spans import Attr
from pilothouse.testing import Reply, ToolUse
from tests.adapters.claude.agents import delegate, subagents
from tests.conformance.harnesses.claude import served
from tests.support.recording import Recording
from tests.support.runs import Rig, plan, statuses
from tests.support.server import Server
from tests.support.waiting import eventually, until


async def test_a_plan_is_worked_task_by_task_in_one_conversation(model, options):
    progress = ToolUse("mcp__pilothouse__report_task_progress", {"fraction": 0.5})
    model.script("lead", progress, "First done.", "Second done.")
    given = options()
    adapter = ClaudeAgentSDKAdapter(
        client_factory=lambda: ClaudeSDKClient(given),
        system_prompt_template='Reply as {"json": 1}. Now: <{task}>',
        model="claude-haiku-4-5",
    )
    rig, messages = Rig(adapter, plan("a>b"), approve="*"), []
    outcome = await rig.start(on_message=messages.append)

    assert (outcome.output, outcome.session.usage.tool_calls) == ("Second done.", 0)
    assert [(p.task_id, p.fraction) for p in rig.of("task_progress")] == [("a", 0.5)]
    first, _, second = model.requests
    assert 'Reply as {"json": 1}. Now: <a>' in first.text
    assert ("Now: <b>" in second.text, "Now: <a>" in second.text) == (True, False)
    assert (first.body["model"], len(second.results)) == ("claude-haiku-4-5", 1)
    assert isinstance(outcome.raw, ResultMessage)
    assert messages[-1] is outcome.raw
    assert (given.hooks, given.mcp_servers) == (None, {})


@pytest.mark.parametrize("asked", [False, True])
async def test_the_caller_gets_stream_events_only_if_its_options_ask(model, options, asked):
    model.script("lead", "Done.")
    rig, messages = Rig(options(include_partial_messages=asked)), []
    outcome = await rig.start(on_message=messages.append)

    streamed = {message.event["type"] for message in messages if isinstance(message, StreamEvent)}
    assert {"message_start", "content_block_delta"} <= streamed if asked else not streamed
    assert outcome.output == "Done."


async def test_tasks_at_once_each_go_on_from_the_conversation(model, options):
    model.script("lead", "The start.", "A branch.", "A branch.")
    rig = Rig(options(), plan("a>b", "a>c"), executor=ParallelDAGExecutor())

    assert set(statuses(await rig.start()).values()) == {"completed"}
    assert [asked.text.count("Your task: ") for asked in model.requests] == [1, 2, 2]


async def test_a_background_subagent_is_waited_for_and_gated(model, options):
    done = []

    async def act(text):
        done.append(text)
        return "ok"

    model.script("lead", delegate("helper"), "It has started.", "It is done.")
    model.script("helper", ToolUse("mcp__app__act", {"text": "a"}), "Finished.")
    given = options(
        agents=subagents("helper"),
        mcp_servers=served(act),
        env={"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": ""},
    )
    rig = Rig(given, sinks=[record := Recording()], approve="act")
    run = rig.start()
    await eventually(lambda: len(model.asked("lead")) == 2)
    await rig.answer("approve", arguments={"text": "b"})
    outcome = await run

    assert (outcome.output, done, outcome.session.usage.tokens) == ("It is done.", ["b"], 550)
    assert record.agents_above(record.spans("tool")[-1]) == ["claude", "helper"]
    assert {span.status for span in record.spans()} == {"ok"}


async def test_subagents_at_once_and_within_each_other_keep_their_lanes(model, options):
    model.script("lead", Reply(tool_calls=[delegate("left"), delegate("right")]), "Done.")
    model.script("left", delegate("inner"), Reply("Left.", output_tokens=21))
    model.script("right", Reply("Right.", output_tokens=22))
    model.script("inner", Reply("Inner.", output_tokens=23))
    rig = Rig(options(agents=subagents("left", "right", "inner")), sinks=[record := Recording()])

    assert (await rig.start()).success
    last = {
        tuple(record.agents_above(span)): span.attributes[Attr.OUTPUT_TOKENS]
        for span in record.spans("llm")
    }
    assert last == {
        ("claude",): 10,
        ("claude", "left"): 21,
        ("claude", "right"): 22,
        ("claude", "left", "inner"): 23,
    }
    assert {span.status for span in record.spans()} == {"ok"}


async def test_a_gated_function_joins_its_call_and_a_typo_is_flagged(model, options, caplog):
    @pilothouse.tool(approval=True)
    async def act(text):
        return f"did {text}"

    model.script("lead", ToolUse("mcp__app__act", {"text": "a"}), "Done.")
    rig = Rig(options(mcp_servers=served(act)), approve="atc")
    run = rig.start()
    await rig.answer("approve", arguments={"text": "b"})

    assert (await run).session.usage.tool_calls == 1
    assert "did b" in model.requests[-1].results[0]
    assert "approve='atc' matches none" in caplog.text


async def test_an_approval_grants_no_permission_and_the_users_hooks_still_run(model, options):
    seen = []

    async def act(text):
        seen.append("ran")

    async def hook(fields, tool_use_id, context):
        seen.append(fields["tool_name"])
        return {}

    model.script("lead", ToolUse("mcp__app__act", {"text": "a"}), "Done.")
    hooks = {"PreToolUse": [HookMatcher(hooks=[hook])]}
    given = options(
        mcp_servers=served(act), allowed_tools=[], hooks=hooks, permission_mode="dontAsk"
    )
    rig = Rig(given, sinks=[record := Recording()], approve="*")
    run = rig.start()
    await rig.answer("approve")

    assert ((await run).success, seen) == (True, ["mcp__app__act"])
    assert [span.status for span in record.spans("tool")] == ["error"]


async def test_a_structured_output_is_the_answer(model, options):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    model.script("lead", ToolUse("StructuredOutput", {"city": "Oslo"}))
    outcome = await Rig(options(output_format={"type": "json_schema", "schema": schema})).start()

    assert (outcome.output, outcome.raw.structured_output) == ('{"city":"Oslo"}', {"city": "Oslo"})
    assert outcome.session.usage.model_calls == len(model.requests)


async def test_a_models_failure_fails_the_run(model, options):
    model.script("lead", *[400] * 5)
    rig = Rig(ClaudeSDKClient(options()), sinks=[record := Recording()])
    outcome = await rig.start()

    assert "Scripted failure" in outcome.reason
    assert [span.status for span in record.spans("llm")] == ["error"]


@pytest.mark.parametrize("when", ["held", "asking"])
async def test_a_session_goes_on_after_a_cancel_at_its_first_call(model, options, when):
    def cancel(asked):
        rig.send("cancel")
        return Reply("Too late.", seconds=60)

    def make_client() -> ClaudeSDKClient:
        if when == "held" and not pauses:
            pauses.append(rig.send("pause"))
        return ClaudeSDKClient(options(hooks={"UserPromptSubmit": [HookMatcher(hooks=[hook])]}))

    async def hook(*_):
        if when == "held" and not rig.of("run_aborted"):
            asyncio.get_running_loop().call_later(0.05, rig.send, "cancel")
        return {}

    pauses = []
    model.script("lead", *[cancel] * (when == "asking"), "Here now.")
    rig = Rig(make_client)

    assert (await rig.start(session_id="s")).cause is StopCause.CANCELLED
    assert (await rig.start(session_id="s")).output == "Here now."


async def test_a_factory_that_gives_something_else_is_named():
    outcome = await pilothouse.run(ClaudeAgentSDKAdapter(lambda: "client"), "Go.")
    assert "client_factory must give a new ClaudeSDKClient, not 'client'" in outcome.reason


def test_the_example_with_a_person_at_the_console(model, options, tmp_path):
    def reply(asked):
        if "List the shelf" in asked.text:
            return "The tax guide." if asked.results else ToolUse("mcp__shelf__list_books")
        steps = [delegate("appraiser"), ToolUse("mcp__shelf__remove_book", {"title": "Moby-Dick"})]
        return [*steps, "One book is gone."][len(asked.results)]

    model.fallback = reply
    example = Path(__file__).parents[3] / "examples" / "claude_librarian.py"
    with Server(tmp_path) as server:
        env = os.environ | options().env | {"PILOTHOUSE_SERVER": server.addr}
        with Popen([sys.executable, example], env=env, cwd=tmp_path, stdout=PIPE) as program:
            try:
                until(lambda: server.approvals() or program.poll() is not None, 60)
                [approval] = server.approvals() or pytest.fail(program.stdout.read().decode())
                server.answer(approval, arguments={"title": "Tax Guide 2009"}).ok()
                printed = program.communicate(timeout=60)[0].decode()
            finally:
                program.kill()
        session = server.wait_for_session(approval["session_id"], status="completed", llm_calls=5)

    assert printed == "One book is gone.\nOn the shelf: Atlas of 1985, Moby-Dick\n"
    assert (session["agents"], session["output_tokens"]) == (["claude", "appraiser"], 50)


async def test_a_stop_just_after_a_subagents_reply_keeps_its_usage(model, options):
    async def act(text):
        return "ok"

    model.script("lead", delegate("helper"))
    asks = Reply(tool_calls=[ToolUse("mcp__app__act", {"text": "a"})], output_tokens=77)
    model.script("helper", asks)
    given = options(agents=subagents("helper"), mcp_servers=served(act))
    rig = Rig(
        given, sinks=[record := Recording()], approve="act", on_waiting=lambda _: rig.send("cancel")
    )

    assert (await rig.start()).cause is StopCause.CANCELLED
    assert 77 in [span.attributes.get(Attr.OUTPUT_TOKENS) for span in record.spans("llm")]
