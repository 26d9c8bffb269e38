"""A person scores a task, through the API and in the console."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import pilothouse
from tests.support.browser import chromium, watch_faults
from tests.support.server import Server, session_path
from tests.support.waiting import until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def run(server, session_id, assignee="writer"):
    """A finished run, as the path of its task's score."""
    task = pilothouse.Task("a/b", "Draft it", assignee_agent_id=assignee)
    runner = pilothouse.wrap(
        lambda prompt: "done", planner=pilothouse.StaticPlanner(pilothouse.Plan(tasks=[task]))
    )
    client = pilothouse.Client(server_addr=server.addr)
    outcome = pilothouse.observe(runner, client=client).run_sync("Go", session_id=session_id)
    client.close()
    server.wait_for_session(session_id, status="completed")
    return session_path(session_id, f"/runs/{quote(outcome.session.run_id)}/tasks/a%2Fb/score")


def score(server, path, correct):
    return server.request("PUT", path, {"correct": correct})


def scores(server, session_id):
    items = server.get(session_path(session_id, "/scores"))["items"]
    return [(item["task_id"], item["correct"]) for item in items]


def test_each_run_keeps_its_own_latest_score(server):
    first, second = run(server, "latest"), run(server, "latest")
    for path, correct in ((first, False), (first, True), (second, False)):
        score(server, path, correct).ok()
    assert scores(server, "latest") == [("a/b", True), ("a/b", False)]
    score(server, first, None).ok()
    assert scores(server, "latest") == [("a/b", False)]


def test_a_wrong_task_run_or_value_is_refused(server):
    path = run(server, "wrong")
    unknown = score(server, path.replace("a%2Fb", "a%2Fc"), True)
    assert (unknown.status, "no task 'a/c'" in unknown.json()["detail"]) == (404, True)
    assert score(server, run(server, "other").replace("other", "wrong"), True).status == 404
    assert score(server, path, "no").status == 422
    assert scores(server, "wrong") == []


def test_a_score_goes_with_its_session_through_export_delete_and_import(server):
    path = run(server, "moved")
    score(server, path, True).ok()
    before = server.get(session_path("moved", "/scores"))
    export = server.request("GET", session_path("moved", "/export")).body
    server.request("DELETE", session_path("moved")).ok()
    server.request("POST", "/api/v1/import", export).ok()
    assert server.get(session_path("moved", "/scores")) == before
    score(server, path, False).ok()
    server.request("POST", "/api/v1/import", export).ok()
    assert scores(server, "moved") == [("a/b", False)]


def test_insights_count_it_for_the_tasks_agent(server):
    def counted():
        groups = server.get("/api/v1/insights", by="agent")["groups"]
        return [group["figures"]["scores"] for group in groups if group["name"] == "poet"]

    path = run(server, "counted", "poet")
    for correct in (True, False):
        score(server, path, correct).ok()
        wanted = [{"task_outcome_correct": {"mean": int(correct), "count": 1}}]
        until(lambda wanted=wanted: counted() == wanted, 60)
    score(server, path, None).ok()
    until(lambda: counted() == [{}], 60)


def test_the_tasks_panel_sets_and_clears_it(server):
    run(server, "panel")
    with chromium() as browser:
        page = browser.new_page()
        faults = watch_faults(page)
        page.goto(f"{server.url}/sessions/panel")
        page.get_by_role("button", name="Draft it").first.click()
        button = page.get_by_role("button", name="Incorrect")
        for pressed, stored in (("true", [("a/b", False)]), ("false", [])):
            button.click()
            expect(button).to_have_attribute("aria-pressed", pressed, timeout=30_000)
            assert scores(server, "panel") == stored
    assert faults == []
