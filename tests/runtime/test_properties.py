"""Whatever the plan, the failures and the controls, a run ends, keeps the rules and replays."""

import asyncio
import contextlib
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

import pilothouse
from pilothouse import ParallelDAGExecutor, PassthroughPlanner, Plan, Task, TaskEdge
from pilothouse.model.plan import SATISFIED, TERMINAL
from pilothouse.model.reducer import apply
from pilothouse.sinks import replay
from pilothouse.sinks.readers import open_journal
from tests.support.runs import Rig

ACTS = ("return", "return", "raise", "tool", "held", "model", "complete", "fail", "block", "more")
CONTROLS = ("pause", "resume", "steer", "interrupt", "rewind_to", "approve", "reject", "cancel")
IDS = "abcdefg"


@st.composite
def plans(draw):
    ids = draw(st.permutations(IDS[: draw(st.integers(1, len(IDS)))]))
    options = {"priority": st.integers(0, 2), "retries": st.integers(0, 1), "approval": RARELY}
    tasks = [Task(i, i, **draw(st.fixed_dictionaries(options))) for i in sorted(ids)]
    pairs = [(a, b) for index, a in enumerate(ids) for b in ids[index + 1 :]]
    return Plan(tasks=tasks, edges=[TaskEdge(*pair) for pair in pairs if draw(RARELY)])


RARELY = st.sampled_from([False, False, False, True])
SCENARIOS = st.fixed_dictionaries(
    {
        "plan": plans(),
        "acts": st.lists(st.tuples(st.sampled_from(ACTS), st.integers(0, 4)), max_size=12),
        "controls": st.lists(
            st.tuples(st.integers(0, 6), st.sampled_from(CONTROLS), st.sampled_from(IDS)),
            max_size=8,
        ),
        "slots": st.integers(1, 3),
        "replans": st.booleans(),
    }
)


class Retrying(PassthroughPlanner):
    """Replaces a failed task, and moves its dependants over."""

    async def refine(self, session, agents, cause):
        await asyncio.sleep(0)
        old, new = cause.task_id, f"{cause.task_id}'"
        if cause.kind != "task_failed":
            return None
        edges = [
            TaskEdge(*(new if end == old else end for end in (e.from_task_id, e.to_task_id)))
            for e in session.plan.edges
        ]
        return Plan(tasks=[*session.plan.tasks, Task(new, new)], edges=edges)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def rig_for(scenario, effects):
    acts = list(scenario["acts"])

    async def agent(task, session, tools):
        act, delay = acts.pop() if acts else ("return", 0)
        report = {tool.name: tool for tool in tools}
        if act == "complete":
            await report["report_task_completed"](summary="done")
        elif act == "fail":
            await report["report_task_failed"](reason="no")
        elif act == "block":
            await report["report_task_blocked"](blocker="no")
        elif act == "more":
            await report["report_new_work_discovered"](title=f"more {delay}")
        await turns(delay)
        if act == "raise":
            raise ValueError("no")
        if act == "model":
            async with pilothouse.model_call("m") as call:
                await turns(1 + len(call.guidance))
        if act in ("tool", "held"):

            @pilothouse.tool(approval=act == "held", idempotent=True)
            async def effect():
                effects[act] += 1
                await turns(delay)

            with contextlib.suppress(pilothouse.ToolRejected):
                await effect()
        return task.id

    planner = (Retrying if scenario["replans"] else PassthroughPlanner)(scenario["plan"])
    return Rig(agent, planner=planner, executor=ParallelDAGExecutor(scenario["slots"]))


async def operate(rig, running, controls):
    receipts = []

    def answer(kind):
        for request_id in list(replay(rig.events).pending_approvals)[:1]:
            receipts.append(rig.send(kind, approval_id=request_id))

    for delay, kind, task_id in controls:
        await turns(delay)
        if kind in ("approve", "reject"):
            answer(kind)
        else:
            fields = {"note": "n", "task_id": task_id, "interrupt": kind == "interrupt"}
            receipts.append(rig.send("steer" if kind == "interrupt" else kind, **fields))
    async with asyncio.timeout(20):
        while not running.done():
            if replay(rig.events).paused:
                rig.send("resume")
            answer("approve")
            await asyncio.sleep(0)
    return receipts


def check_rules(events, slots):
    assert [event.sequence for event in events] == list(range(len(events)))
    session = pilothouse.Session()
    for event in events:
        assert not session.finished
        before = {task.id: task.status for task in session.plan.tasks}
        if event.HasField("task_started"):
            task_id = event.task_started.task_id
            assert before[task_id] == "pending"
            assert all(before[parent] in SATISFIED for parent in session.graph.parents[task_id])
            assert list(before.values()).count("running") < slots
        if event.HasField("task_started") or event.HasField("tool_started"):
            assert not session.paused and not session.stop_cause
        apply(session, event)
        for task_id, status in before.items():
            if status in TERMINAL and task_id not in event.tasks_rewound.task_ids:
                assert session.graph.tasks[task_id].status is status
    assert session.finished
    assert all(task.status in TERMINAL for task in session.plan.tasks)
    assert session.stop_cause not in ("error", "planning"), session.reason
    if session.stop_cause != "cancelled":
        assert (session.stop_cause is None) == (not session.unmet())
    return session


@settings(max_examples=400)
@given(SCENARIOS)
def test_any_run_ends_keeps_the_rules_and_replays(scenario):
    async def play():
        effects = Counter()
        rig = rig_for(scenario, effects)
        running = rig.start()
        receipts = await operate(rig, running, scenario["controls"])
        assert check_rules(rig.events, scenario["slots"]) == running.result().session
        assert all(receipt.state.final for receipt in receipts)
        assert all(span.end_ns for span in rig.spans.values())
        approved = {r.id for r in rig.of("approval_resolved") if r.decision == "approved"}
        assert effects["held"] <= sum(
            r.id in approved for r in rig.of("approval_requested") if r.tool
        )

    asyncio.run(play())


@settings(max_examples=150)
@given(scenario=SCENARIOS, cut=st.floats(0, 1))
def test_any_run_can_be_resumed_from_any_event(scenario, cut, tmp_path_factory):
    async def play():
        first, second = rig_for(scenario, Counter()), rig_for(scenario, Counter())
        await operate(first, first.start(), scenario["controls"])
        journal = open_journal(tmp_path_factory.mktemp("resume") / "log.jsonl")
        kept = first.events[: 1 + int(cut * (len(first.events) - 1))]
        for event in kept:
            journal.write(event)
        await journal.close()
        second.events += kept
        running = asyncio.create_task(second.runner.resume(journal.path))
        await operate(second, running, [])
        events = journal.read(kept[0].run_id)
        assert check_rules(events, scenario["slots"]) == running.result().session

    asyncio.run(play())
