"""From the launch form to a result."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_faults
from tests.support.server import Server
from tests.team.rig import AGENTS, ended, launch, lines


@pytest.fixture(scope="module")
def server(tmp_path_factory, pytestconfig):
    example = pytestconfig.rootpath / "examples/supervisor.py"
    hosted = ("--agent", f"{example}:graph", "--agent", f"{AGENTS}:clerk", "--slots", 1)
    with Server(tmp_path_factory.mktemp("agents"), *hosted) as running:
        yield running


def test_a_prompt_for_the_example_asks_and_gives_its_result(page, server):
    page.goto("/agents")
    page.get_by_role("button", name="Launch on supervisor").click()
    page.get_by_label("What should be done").fill("Scrape https://example.com/tides")
    page.keyboard.press("Control+Enter")
    page.get_by_role("textbox", name="answer").fill("who leads Tides")
    page.get_by_role("button", name="Answer", exact=True).click()
    expect(page.get_by_text("I searched for 'who leads Tides'. The lead").first).to_be_visible()
    said = server.get("/last_task_results")
    assert [each["agent"] for each in said] == ["WebScraper", "Search"]


def test_a_composed_plan_waits_and_is_reordered(page, server, tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"
    blocker = launch(server, f"wait {go}", assignee="clerk")
    page.goto("/agents")
    expect(page.get_by_role("row").filter(has_text="clerk")).to_contain_text(f"Runningwait {go}")
    page.get_by_role("button", name="Launch on clerk").click()
    page.get_by_role("button", name="Plan", exact=True).click()
    for number, name in enumerate(["<b>Draft</b>", "Check", "Send"], 1):
        if number > 1:
            page.get_by_role("button", name="Add a task").click()
        fields = page.get_by_role("group", name=f"Task {number}")
        fields.get_by_label("Task", exact=True).fill(name)
        fields.get_by_label("Details").fill(f"log {log} {name}")
    fields.get_by_label("<b>Draft</b>").check()
    fields.get_by_label("Priority").fill("9")
    assert accessibility_faults(page) == []
    page.get_by_role("dialog").get_by_role("button", name="Launch").click()
    page.wait_for_url("**/sessions/*")
    session_id = page.url.rpartition("/")[2]

    page.goto("/agents")
    waiting = page.get_by_role("table", name="Waiting tasks").get_by_role("link")
    expect(waiting).to_have_text(["<b>Draft</b>", "Check", "Send"])
    page.get_by_label("Priority of Check").fill("3")
    page.keyboard.press("Enter")
    expect(waiting).to_have_text(["Check", "<b>Draft</b>", "Send"])
    assert accessibility_faults(page) == []
    go.touch()
    ended(server, blocker)
    server.wait_for_session(session_id, status="completed")
    assert lines(log) == ["Check", "<b>Draft</b>", "Send"]
