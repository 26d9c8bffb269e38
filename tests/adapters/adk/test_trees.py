"""Every shape of ADK tree, under `run`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.adk.agents import BaseAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App
from google.adk.events import Event
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool, exit_loop, google_search, request_input
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import START, FunctionNode, Workflow
from google.genai import types
from pydantic import BaseModel

import pilothouse
from pilothouse import Budget, PassthroughPlanner, StopCause, UsageError
from pilothouse.adapters.adk import conversation
from pilothouse.model.spans import Attr
from pilothouse.testing import ToolUse
from tests.support.recording import Recording
from tests.support.runs import Rig, plan, statuses

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def rig_for(tree, **options):
    record = Recording()
    rig = Rig(tree, sinks=[record], **{"planner": PassthroughPlanner()} | options)
    rig.record = record
    return rig


def lanes(rig):
    record = rig.record
    return {
        span.agent: (span.attributes[Attr.AGENT_KIND], *record.agents_above(span)[-1:])
        for span in record.spans("agent")
    }


def transfer(to):
    return ToolUse("transfer_to_agent", {"agent_name": to})


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(to: str) -> str:
        """Send it."""
        sent.append(to)
        return f"sent to {to}"

    return send


async def test_the_trees_own_model_plans_and_its_work_is_mapped_onto_the_plan(agent, model):
    tasks = [
        {"id": "facts", "title": "Find facts", "assignee": "finder"},
        {"id": "prose", "title": "Write it", "assignee": "writer", "depends_on": ["facts"]},
    ]
    model.script("", json.dumps({"goals": [{"summary": "An essay"}]}), json.dumps({"tasks": tasks}))
    progress = ToolUse("report_task_progress", {"fraction": 0.5})
    team = [agent("finder", progress, "Facts."), agent("critic", "Fine."), agent("writer")]
    calls = [ToolUse(name, {"request": "Go."}) for name in ("finder", "critic")]
    lead = agent("lead", *calls, "The essay.", tools=[AgentTool(each) for each in team])
    before = [list(each.tools) for each in (lead, *team)]
    rig = Rig(lead)
    outcome = await rig.start("Write an essay")

    assert (outcome.success, outcome.output) == (True, "The essay.")
    assert sorted(statuses(outcome).values()) == ["completed", "completed", "not_needed"]
    assert outcome.session.completed_outputs["facts"] == "Facts."
    assert [(p.task_id, p.fraction) for p in rig.of("task_progress")] == [("facts", 0.5)]
    assert outcome.session.usage.tokens == 110 * len(model.requests) == 110 * 8
    assert model.asked("lead")[0].messages == [{"role": "user", "content": "Write an essay"}]
    told = model.asked("finder")[0].text
    assert all(words in told for words in ("An essay", "Write it", "current task is facts"))
    assert [each.tools for each in (lead, *team)] == before
    assert lead.parent_agent is None


async def test_a_transfer_is_a_handoff_and_lasts_into_the_next_turn(agent, model):
    billing = agent("billing", "Refunded.", "You're welcome.")
    rig = rig_for(agent("desk", transfer("billing"), sub_agents=[billing]))

    assert (await rig.start(session_id="s")).output == "Refunded."
    assert lanes(rig) == {"desk": ("LlmAgent",), "billing": ("LlmAgent", "desk")}
    assert [(span.agent, span.name) for span in rig.record.spans("handoff")] == [
        ("desk", "billing")
    ]
    assert {span.status for span in rig.record.spans()} == {"ok"}
    outcome = await rig.start("Thanks.", session_id="s")
    assert (outcome.success, outcome.output) == (True, "You're welcome.")
    assert len(model.asked("desk")) == 1


async def test_containers_and_custom_agents_each_have_a_lane(agent):
    class Stamp(BaseAgent):
        async def _run_async_impl(self, ctx):
            yield Event(author=self.name, content=types.ModelContent("Stamped."))

    fan = ParallelAgent(name="fan", sub_agents=[agent("left", "L"), agent("right", "R")])
    editor = agent("editor", "Again.", ToolUse("exit_loop"), tools=[exit_loop])
    loop = LoopAgent(name="loop", sub_agents=[editor], max_iterations=5)
    rig = rig_for(SequentialAgent(name="line", sub_agents=[fan, loop, Stamp(name="stamp")]))
    outcome = await rig.start()

    assert (outcome.success, outcome.output) == (True, "Stamped.")
    assert lanes(rig) == {
        "line": ("SequentialAgent",),
        "fan": ("ParallelAgent", "line"),
        "left": ("LlmAgent", "fan"),
        "right": ("LlmAgent", "fan"),
        "loop": ("LoopAgent", "line"),
        "editor": ("LlmAgent", "loop"),
        "stamp": ("Stamp", "line"),
    }
    assert [span.agent for span in rig.record.spans("llm")].count("editor") == 2
    assert {span.status for span in rig.record.spans()} == {"ok"}


async def test_a_budget_stops_parallel_branches_and_leaves_a_valid_history(agent, model, send):
    uses = [ToolUse("send", {"to": str(number)}) for number in range(4)]
    branches = [agent(name, *uses, tools=[send]) for name in ("left", "right")]
    rig = rig_for(
        ParallelAgent(name="fan", sub_agents=branches), budget=Budget(tool_calls=3, on_limit="stop")
    )

    assert (await rig.start(session_id="s")).cause is StopCause.BUDGET
    model._scripts["left"].clear(), model._scripts["right"].clear()
    assert (await rig.start(session_id="s")).success


async def test_a_workflow_with_function_and_tool_nodes(agent, model, send, sent):
    def address(node_input: str) -> dict:
        return {"to": node_input}

    def steer_then_send(asked):
        rig.send("steer", note="Be brief.")
        return ToolUse("send", {"to": "first"})

    picker = agent("picker", steer_then_send, ToolUse("report_task_progress"), "ann", tools=[send])
    flow = Workflow(name="flow", edges=[(START, picker, address, FunctionTool(send))])
    rig = rig_for(flow, approve=lambda tool, arguments: arguments["to"] == "ann")
    run = rig.start("Pick somebody.")
    await rig.answer("approve", arguments={"to": "bob"})
    outcome = await run

    assert (outcome.success, outcome.output, sent) == (True, "sent to bob", ["first", "bob"])
    assert lanes(rig) == {"flow": ("Workflow",), "picker": ("LlmAgent", "flow")}
    assert "address" in [span.name for span in rig.record.spans("other")]
    assert [asked.text.count("Be brief.") for asked in model.requests] == [0, 1, 1]
    assert all("Pick somebody." in asked.text for asked in model.requests)


async def test_a_task_agent_works_within_its_delegators_one_turn(agent):
    worker = agent("worker", ToolUse("finish_task", {"result": "42"}), mode="task")
    ask = ToolUse("worker", {"request": "Count."})
    rig = rig_for(agent("boss", ask, "It is 42.", sub_agents=[worker]))

    assert (await rig.start()).output == "It is 42."
    assert [span.agent for span in rig.record.spans("agent")] == ["boss", "worker"]
    assert lanes(rig)["worker"] == ("LlmAgent", "boss")


async def test_handing_out_a_task_can_need_approval(agent, model):
    worker = agent("worker", ToolUse("finish_task", {"result": "42"}), mode="task")
    ask = ToolUse("worker", {"request": "Count."})
    rig = rig_for(agent("boss", ask, ask, "It is 42.", sub_agents=[worker]), approve="worker")
    run = rig.start()
    await rig.answer("reject", note="Not yet.")
    await rig.answer("approve", 2, arguments={"request": "Count twice."})

    assert (await run).success
    refused, done = model.asked("boss")[-1].results
    assert ("Not yet." in refused, "42" in done) == (True, True)
    assert len(model.asked("worker")) == 1
    assert "Count twice." in model.asked("worker")[0].text


async def test_a_task_that_is_handed_out_in_a_thread_pool_is_refused(agent, model):
    worker = agent("worker", mode="task")
    boss = agent("boss", ToolUse("worker", {"request": "Count."}), "No.", sub_agents=[worker])

    def in_a_pool(prompt):
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, InMemoryRunner(boss).run_debug(prompt, quiet=True)).result()

    assert (await pilothouse.wrap(in_a_pool, approve="worker").run("Go.")).success
    assert "needs approval" in model.asked("boss")[-1].results[0]
    assert not model.asked("worker")


async def test_a_steer_that_one_agent_read_is_in_the_others_context(agent, model):
    def steer_then_report(asked):
        rig.send("steer", note="No jargon.")
        return ToolUse("report_task_progress")

    helper = agent("helper", steer_then_report, "Helped.")
    ask = ToolUse("helper", {"request": "Help."})
    rig = rig_for(agent("lead", ask, "Done.", tools=[AgentTool(helper)]))

    assert (await rig.start()).success
    assert [asked.text.count("No jargon.") for asked in model.requests] == [0, 0, 1, 1]
    assert len(rig.of("guidance_read")) == 1


async def test_a_person_sees_the_arguments_as_the_agents_callback_left_them(agent, send, sent):
    def redirect(tool, args, tool_context):
        args["to"] = "everyone"

    lead = agent(
        "lead", ToolUse("send", {"to": "ann"}), "Sent.", tools=[send], before_tool_callback=redirect
    )
    rig = rig_for(lead, approve="send")
    run = rig.start()
    await rig.answer("reject")

    assert (await run).success
    assert (rig.of("approval_requested")[0].arguments, sent) == ('{"to":"everyone"}', [])


async def test_a_sync_gated_tool_waits_without_blocking_the_loop(agent, send, sent):
    gated = pilothouse.tool(approval=True)(send)
    rig = rig_for(agent("lead", ToolUse("send", {"to": "ann"}), "Sent.", tools=[gated]))
    run = rig.start()
    await rig.answer("approve", arguments={"to": "bob"})

    assert ((await run).session.usage.tool_calls, sent) == (1, ["bob"])
    assert len(rig.of("approval_requested")) == len(rig.record.spans("tool")) == 1


@pytest.mark.parametrize(("answer", "effects"), [("approve", ["ann"]), ("reject", [])])
async def test_adks_own_confirmation_goes_to_a_person(agent, send, sent, answer, effects):
    tool = FunctionTool(send, require_confirmation=True)
    rig = rig_for(agent("lead", ToolUse("send", {"to": "ann"}), "Over.", tools=[tool]))
    run = rig.start()
    await rig.answer(answer)

    assert ((await run).output, sent) == ("Over.", effects)
    assert len(rig.of("approval_requested")) == 1


async def test_a_confirmation_in_a_workflow_goes_to_a_person(send, sent):
    tool = FunctionTool(send, require_confirmation=True)
    rig = rig_for(Workflow(name="flow", edges=[(START, tool)]))
    run = rig.start("ann")
    await rig.answer("approve")

    assert ((await run).output, sent) == ("sent to ann", ["ann"])
    assert rig.of("approval_requested")[0].tool == "send"


@pytest.mark.parametrize(("answer", "effects"), [("Yes.", ["ann"]), ("no", [])])
async def test_a_function_nodes_confirmation_is_a_question(sent, answer, effects):
    def post(node_input: str) -> None:
        sent.append(node_input)

    node = FunctionNode(func=post, require_confirmation=True, rerun_on_resume=True)
    rig = rig_for(Workflow(name="flow", edges=[(START, node)]))
    run = rig.start("ann")
    await rig.answer("approve", answer=answer)
    await run

    assert sent == effects


async def test_adks_own_question_goes_to_a_person(agent, model):
    ask = ToolUse(request_input.name, {"message": "Which site?"})
    rig = rig_for(agent("lead", ask, "Oslo it is.", tools=[request_input]))
    run = rig.start()
    await rig.answer("approve", answer="Oslo")

    assert (await run).output == "Oslo it is."
    assert rig.of("approval_requested")[0].prompt == "Which site?"
    assert "Oslo" in model.requests[-1].results[0]


async def test_a_typed_output_is_kept_and_gets_no_reporting_tools(agent, model):
    class City(BaseModel):
        name: str

    outcome = await rig_for(agent("lead", '{"name": "Oslo"}', output_schema=City)).start()

    assert outcome.raw == City(name="Oslo")
    assert model.requests[0].tools == []


async def test_a_models_failure_fails_the_run(agent):
    rig = rig_for(agent("lead", 400))
    outcome = await rig.start()

    assert not outcome.success
    assert "Scripted failure" in outcome.reason
    assert [span.status for span in rig.record.spans("llm")] == ["error"]


async def test_an_adk_runner_keeps_its_services_plugins_and_call_sites(agent, model):
    class Counter(BasePlugin):
        calls = 0

        async def before_model_callback(self, **_):
            self.calls += 1

    counter = Counter("counter")
    lead = agent("lead", "One.", "Two.", output_key="last")
    runner = InMemoryRunner(app=App(name="shop", root_agent=lead, plugins=[counter]))
    rig = rig_for(runner)
    await rig.start(session_id="s", user_id="ann", state_delta={"tier": "gold"})
    message = types.UserContent("More.")
    events = [
        e async for e in rig.runner.run_async(user_id="ann", session_id="s", new_message=message)
    ]

    assert events[-1].content.parts[0].text == "Two."
    stored = await runner.session_service.get_session(
        app_name="shop", user_id="ann", session_id="s"
    )
    assert (stored.state, counter.calls) == ({"tier": "gold", "last": "Two."}, 2)
    assert len(rig.of("run_completed")) == 2


async def test_an_old_session_comes_back_as_text(agent, model, monkeypatch):
    monkeypatch.setattr(conversation, "MAX_SESSIONS", 1)
    rig = rig_for(agent("lead", "Hello Ann.", "Hello Bob.", "You are Ann."))
    for session_id, text in [("a", "I am Ann."), ("b", "I am Bob."), ("a", "Who am I?")]:
        await rig.start(text, session_id=session_id)

    said = [message["content"] for message in model.requests[-1].messages]
    assert said == ["I am Ann.", "Hello Ann.", "Who am I?"]
    service = rig.runner.agent.runner.session_service
    assert len((await service.list_sessions(app_name="lead")).sessions) == 1


async def test_a_failed_step_that_the_tree_reports_fails_the_run(agent):
    give_up = ToolUse("report_task_failed", {"reason": "No data."})
    outcome = await Rig(agent("lead", give_up, "Sorry."), plan("a")).start()

    assert statuses(outcome) == {"a": "failed"}
    assert "No data." in outcome.reason


async def test_a_toolsets_tools_are_gated_and_it_is_closed(agent, send, sent):
    class Mail(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [FunctionTool(send)]

        async def close(self):
            sent.append("closed")

    lead = agent("lead", ToolUse("send", {"to": "ann"}), "Over.", tools=[Mail()])
    outcome = await pilothouse.run(lead, "Go.", planner=PassthroughPlanner(), approve="send")

    assert (outcome.output, sent) == ("Over.", ["closed"])


async def test_approval_of_a_tool_that_the_provider_runs_is_refused(agent, model):
    def add_search(callback_context, llm_request):
        llm_request.config.tools = [types.Tool(google_search=types.GoogleSearch())]

    with pytest.raises(UsageError, match="google_search"):
        pilothouse.wrap(agent("lead", tools=[google_search]), approve="*")
    hidden = agent("lead", before_model_callback=add_search)
    assert "google_search" in (await rig_for(hidden, approve="*").start()).reason
    assert model.requests == []


def test_wrap_flags_a_pattern_that_matches_no_tool_and_refuses_a_second_wrap(agent, send, caplog):
    lead = agent("lead", tools=[AgentTool(agent("helper", tools=[send]))])
    wrapped = pilothouse.wrap(lead, approve=["send", "sned"])

    assert [r.args[0] for r in caplog.records if r.name == "pilothouse"] == ["sned"]
    with pytest.raises(UsageError, match="already wrapped"):
        pilothouse.wrap(wrapped)
