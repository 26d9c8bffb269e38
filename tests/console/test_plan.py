"""The plan view, on real runs."""

import asyncio
from dataclasses import replace

from playwright.sync_api import expect

from pilothouse import InvocationResult, StaticPlanner, Task, TaskEdge
from tests.console.sessions import send, start_run, step
from tests.support.browser import accessibility_faults
from tests.support.runs import plan
from tests.support.waiting import until


class Obliging(StaticPlanner):
    """Puts whatever it is told in place of the task `old`."""

    async def refine(self, session, agents, drift):
        plan = session.plan
        tasks = [task for task in plan.tasks if task.id != "old"] + [Task("new", drift.detail)]
        edges = [edge for edge in plan.edges if edge.to_task_id != "old"]
        return replace(plan, tasks=tasks, edges=[*edges, TaskEdge("slow", "new")])


def held_at(task_id, started):
    async def agent(task, session, tools):
        started.append(task.id)
        if task.id == task_id:
            await asyncio.Event().wait()
        return InvocationResult(task.id, "done")

    return agent


def test_a_revision_shows_live_with_its_diff_and_cause_and_a_task_is_rewound(page, server):
    started = []
    planner = Obliging(plan("first>slow>old"))
    outcome = start_run(server, held_at("slow", started), "Go", "revised", planner=planner)
    page.set_viewport_size({"width": 1024, "height": 768})
    page.goto("/sessions/revised?view=plan")
    graph = page.get_by_role("group", name="Task graph")
    expect(graph.get_by_role("button", name="Running slow")).to_be_visible()

    server.control("revised", "steer", note="<b>Check twice</b>")
    expect(graph.get_by_role("button", name="<b>Check twice</b>")).to_contain_text("Added")
    expect(graph.get_by_role("button", name="old")).to_contain_text("Removed")
    expect(page.get_by_role("region", name="Revision")).to_contain_text("Steer by")
    assert accessibility_faults(page) == []
    page.keyboard.press(",")
    expect(graph.get_by_role("button")).to_have_count(3)

    page.keyboard.press("j")
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("first")
    page.keyboard.press("r")
    page.get_by_role("dialog").get_by_role("button", name="Rewind").click()
    until(lambda: started.count("first") == 2)

    page.get_by_role("button", name="Planned and actual").click()
    rows = page.get_by_role("group", name="Planned and actual").get_by_role("button")
    expect(rows).to_contain_text(["2 attempts", "slow", "Removed in revision 1", "Added in"])
    assert accessibility_faults(page) == []
    server.control("revised", "cancel")
    outcome.result(30)


def test_a_thousand_tasks_open_on_the_one_that_runs(page, server):
    chain = ">".join(f"t{n}" for n in range(1000))
    started, planner = [], StaticPlanner(plan(chain))
    outcome = start_run(server, held_at("t700", started), "Go", "big", planner=planner)
    until(lambda: "t700" in started)
    page.emulate_media(reduced_motion="reduce")  # With no GPU, animation starves a busy machine.
    page.goto("/sessions/big?view=plan")
    graph = page.get_by_role("group", name="Task graph")
    expect(graph.get_by_role("button", name="Running t700")).to_be_in_viewport()
    expect(page.get_by_text("of 1,000 tasks nearest")).to_be_visible()
    page.get_by_role("button", name="Planned and actual").click()
    page.keyboard.press("k")
    rows = page.get_by_role("group", name="Planned and actual").get_by_role("button")
    expect(rows.filter(has_text="t999")).to_be_in_viewport()
    assert rows.count() < 60
    server.control("big", "cancel")
    outcome.result(30)


def test_telemetry_alone_says_why_it_has_no_plan(page, server):
    send(server, [step("plain", 1, "search", 0, 1)])
    page.goto("/sessions/plain?view=plan")
    expect(page.get_by_text("only sends telemetry, which holds no plan")).to_be_visible()
