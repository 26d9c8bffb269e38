"""The trajectory of the demo's run, and notes."""

import pytest
from playwright.sync_api import expect

from tests.console.sessions import send, start_run, step
from tests.console.test_controls import until_steered
from tests.support import traces
from tests.support.browser import accessibility_faults
from tests.support.server import Server
from tests.support.waiting import until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), "--speed", 30, command="demo") as running:
        yield running


def inspector(page):
    return page.get_by_role("complementary", name="Inspector")


def test_it_opens_on_the_latest_and_leads_from_cause_to_effect(page, server):
    [request] = until(server.approvals, 60)
    page.goto(f"/sessions/{request['session_id']}?view=trajectory")
    story = page.get_by_role("list", name="Interventions")
    latest = story.get_by_role("button", pressed=True)
    expect(latest).to_contain_text("Approval of send_report")
    server.answer(request, "reject", note="<b>Not yet</b>").ok()
    expect(latest).to_contain_text("Rejected")
    expect(story).to_contain_text(": <b>Not yet</b>")

    story.get_by_role("button", name="Failing loop").click()
    expect(inspector(page).get_by_role("button", name="fetch_trace")).to_have_count(3)
    expect(inspector(page)).to_contain_text("Read by investigator")
    assert accessibility_faults(page) == []

    story.get_by_role("button", name="Task failed").click()
    page.keyboard.press("j")
    expect(latest).to_contain_text("Plan revision 1")
    inspector(page).get_by_role("button", name="Show the diff").click()
    expect(page.get_by_role("list", name="Changes")).to_contain_text("Read the code change")


def test_a_note_is_written_by_key_and_sent_as_one_steer(page, server):
    outcome = start_run(server, until_steered, "Write", "noted")
    until(lambda: (server.session("noted") or {}).get("llm_calls"))
    page.goto(f"/sessions/noted?select=span.{server.spans('noted')[0]['span_id']}")
    expect(page.get_by_role("textbox", name="Note on this span")).to_be_visible()
    page.keyboard.press("n")
    page.keyboard.type("<b>Shorter</b>\n")
    note = page.get_by_role("article", name="Note by")
    expect(note).to_contain_text("<b>Shorter</b>")
    assert accessibility_faults(page) == []

    note.get_by_role("button", name="Send as a steer").click()
    assert "<b>Shorter</b>" in outcome.result(30).output
    expect(note).to_contain_text("Sent as a steer: applied")
    page.get_by_role("button", name="Trajectory").click()
    story = page.get_by_role("list", name="Interventions")
    expect(story.get_by_text("<b>Shorter</b>")).to_have_count(1)


def test_a_note_on_a_moment_of_plain_telemetry_is_found_from_the_overview(page, server):
    send(server, [step("plain", 1, "search", 0, 4)])
    page.goto("/sessions/plain?view=trajectory")
    expect(page.get_by_text("No drift was found")).to_be_visible()
    page.goto(f"/sessions/plain?select=moment.{traces.START // 10**6 + 2000}")
    expect(inspector(page)).to_contain_text("search")
    page.get_by_role("textbox", name="Note on this moment").fill("Slow here")
    page.get_by_role("button", name="Add note").click()
    note = page.get_by_role("article", name="Note by")
    expect(note).to_be_visible()
    page.get_by_role("button", name="Clear the selection").click()
    expect(note).to_contain_text("On the moment at 0:02.0")
    note.get_by_role("button", name="Delete the note").click()
    expect(note).to_be_hidden()
