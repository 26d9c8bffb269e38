import asyncio
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pilothouse
from pilothouse import CallableAdapter, LLMPlanner, PassthroughPlanner, UsageError
from pilothouse.runtime.planning.asking import find_object
from pilothouse.testing import ScriptedModel
from tests.support.mock_model import MockModel
from tests.support.runs import Rig, plan, statuses
from tests.support.waiting import eventually

GOALS = '{"goals": [{"summary": "A report exists"}]}'


def tasks(*specs):
    """`tasks("a", "b:a")`: b depends on a."""
    split = [spec.split(":") for spec in specs]
    listed = [{"id": name, "title": name, "depends_on": parents} for name, *parents in split]
    return json.dumps({"summary": "s", "tasks": listed})


async def fails_b(task, session, tools):
    if task.id == "b":
        raise OSError("site down")
    return task.id


@pytest.mark.parametrize(
    "wrapper",
    [
        "%s",
        "```json\n%s\n```",
        'Sure {name}! Use {"x": 1}, like so:\r\n```\r\n%s\r\n``` Hope that helps :}',
        '<think>Perhaps {"tasks": []}</think>%s',
    ],
)
async def test_replies_are_read_through_fences_and_prose(wrapper):
    with ScriptedModel(wrapper % GOALS, wrapper % tasks("a", "c:a")) as model:
        outcome = await pilothouse.run(fails_b, "write it", call_llm=model, model="m")
    assert statuses(outcome) == {"a": "completed", "c": "completed"}
    assert outcome.session.goals[0].summary == "A report exists"
    assert outcome.session.usage.model_calls == 2


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (tasks("a", "c:a")[:-20], "cut short"),
        ("I would rather not.", "no JSON object"),
        (tasks("a:c", "c:a"), "cycle"),
        (tasks("a:z"), "unknown task 'z'"),
        (tasks(), "no tasks"),
        ('{"tasks": [{"id": "a", "title": "a", "assignee": "nobody"}]}', "not one of the agents"),
        ('{"tasks": [{"id": "...", "title": "..."}]}', 'needs a "title"'),
    ],
)
async def test_a_poor_reply_is_sent_back_with_the_reason(reply, reason):
    with ScriptedModel(reply, tasks("a")) as model:
        agent = CallableAdapter(fails_b, ["x", "y"])
        outcome = await pilothouse.run(agent, "go", planner=LLMPlanner(model))
    assert statuses(outcome) == {"a": "completed"}
    assert reason in model.requests[1].messages[1]["content"]


async def test_with_no_usable_reply_the_request_is_run_as_it_stands(caplog):
    with ScriptedModel(*["no"] * 3, OSError("bad key")) as model:
        outcome = await pilothouse.run(str.upper, "go", call_llm=model)
    assert outcome.output == "GO"
    assert "3 attempts" in caplog.text
    assert "bad key" in caplog.text


@pytest.mark.parametrize("call_llm", [lambda *_: time.sleep(5), lambda *_: asyncio.sleep(60)])
async def test_a_model_that_hangs_does_not_hang_the_run(call_llm, caplog):
    outcome = await pilothouse.run(str.upper, "go", planner=LLMPlanner(call_llm, timeout=0.02))
    assert outcome.output == "GO"
    assert "TimeoutError" in caplog.text


async def test_a_revision_keeps_finished_work_and_records_its_diff_and_cause():
    first = tasks("a", "b:a", "c:b", "d:b")
    with ScriptedModel(first, tasks("b:a", "c:b"), tasks("b2:a", "c:b2")) as model:
        rig = Rig(fails_b, planner=LLMPlanner(model, system_prompt="mine", refine_prompt="again"))
        outcome = await rig.start()
    assert statuses(outcome) == {
        "a": "completed",
        "b": "failed",
        "b2": "completed",
        "c": "completed",
    }
    assert (outcome.success, outcome.output) == (True, "c")
    event = next(event for event in rig.events if event.HasField("plan_revised"))
    revised = event.plan_revised
    assert (revised.added, revised.removed, revised.changed) == (["b2"], ["d"], ["c"])
    assert event.cause_id == rig.of("drift_detected")[0].id
    assert [r.messages[0]["content"] for r in model.requests] == ["mine", "again", "again"]
    assert "site down" in model.requests[1].messages[1]["content"]
    assert "needs a new id" in model.requests[2].messages[1]["content"]


async def test_the_old_plan_stays_when_no_revision_is_usable():
    with ScriptedModel(tasks("b", "c:b", "d"), "?", "?", "?") as model:
        rig = Rig(fails_b, planner=LLMPlanner(model))
        outcome = await rig.start()
    assert statuses(outcome) == {"b": "failed", "c": "cancelled", "d": "completed"}
    assert [drift.kind for drift in rig.of("drift_detected")] == ["task_failed", "revision_failed"]


async def test_dropping_the_rest_of_the_plan_does_not_make_a_failure_a_success():
    with ScriptedModel(tasks("b", "c:b"), tasks()) as model:
        assert not (await pilothouse.run(fails_b, "go", planner=LLMPlanner(model))).success


async def test_a_steer_lets_the_planner_revise_and_the_agent_still_hears_it():
    heard = []

    async def agent(task, session, tools):
        async with pilothouse.model_call("m") as call:
            heard.append(call.guidance)
        if task.id == "a":
            receipts.append(rig.send("steer", id="s", note="Add a chart."))

    with ScriptedModel(tasks("a", "c:a"), tasks("chart:a", "c:chart")) as model:
        rig, receipts = Rig(agent, planner=LLMPlanner(model)), []
        assert list(statuses(await rig.start())) == ["a", "chart", "c"]
    assert heard == [[], ["Add a chart."], []]
    assert [e.cause_id for e in rig.events if e.HasField("plan_revised")] == ["s"]
    assert receipts[0].state == "applied"


class Endless(PassthroughPlanner):
    async def refine(self, session, agents, cause):
        return plan(f"try{session.plan.revision_index}")


async def test_replanning_is_bounded():
    outcome = await pilothouse.run(lambda prompt: 1 / 0, "go", planner=Endless())
    assert (outcome.success, outcome.session.invocations) == (False, 11)


async def test_a_revision_cannot_get_round_an_approval():
    rig = Rig(fails_b, planner=Endless(plan("b>pay", pay={"approval": True})), attended=False)
    assert statuses(await rig.start()) == {"b": "failed", "try0": "cancelled"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "b", "\ud83e"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["tasks", "goals", "id", "title", "summary", "depends_on", "edges"]),
            inner,
        )
    ),
)


@settings(max_examples=150)
@given(JSON, JSON, st.text())
def test_no_reply_can_break_a_run(goals, listed, prose):
    reply = prose + json.dumps({"goals": goals, "tasks": listed})

    async def call_llm(*prompts):
        return reply

    assert asyncio.run(pilothouse.run(str.upper, "go", call_llm=call_llm)).success


@pytest.mark.parametrize(
    "reply", ['{"a":' * 150_000, "{" * 900_000, "x" * 1_000_001], ids=["deep", "open", "long"]
)
def test_a_degenerate_reply_is_refused(reply):
    with pytest.raises(ValueError, match=r"JSON|longer"):
        find_object(reply, "tasks")


def test_an_unknown_provider_is_named():
    with pytest.raises(UsageError, match="nobody:model"):
        pilothouse.wrap(str.upper, model="nobody:model")


async def test_a_models_name_is_enough_for_a_local_openai_compatible_server(monkeypatch):
    with MockModel() as local:
        local.script("", GOALS, tasks("a", "c:a"))
        monkeypatch.setenv("OPENAI_BASE_URL", f"{local.url}/v1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        outcome = await pilothouse.run(fails_b, "go", model="openai:tiny")
    assert list(statuses(outcome)) == ["a", "c"]
    assert (outcome.session.usage.model_calls, outcome.session.usage.tokens) == (2, 220)


@pytest.mark.parametrize("added", ["c", "c:a:b"])
async def test_a_task_that_restarts_while_the_planner_thinks_is_not_dropped(added):
    replies, began = [GOALS, tasks("a", "b"), tasks(added)], {}

    async def call_llm(system, prompt, model):
        if len(replies) == 1:
            assert prompt.count('"running"') == 2
            await eventually(lambda: all(t.status == "pending" for t in began["a"].plan.tasks))
        return replies.pop(0)

    async def agent(task, session, tools):
        if task.id != "c" and task.id not in began:
            began[task.id] = session
            await asyncio.Event().wait()

    rig = Rig(agent, call_llm=call_llm, executor=pilothouse.ParallelDAGExecutor())
    running = rig.start()
    await eventually(lambda: len(began) == 2)
    rig.send("steer", note="Do c too.", interrupt=True)
    assert statuses(await running) == dict.fromkeys("abc", "completed")
