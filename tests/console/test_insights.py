"""The Insights and Alerts pages."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.support.activity import receiver, turn
from tests.support.browser import accessibility_faults
from tests.support.waiting import until

RECORD_NOTIFICATIONS = """
window.notified = [];
window.Notification = new Proxy(Notification, {
  construct: (Real, [title, options]) => (notified.push(title), new Real(title, options)),
  get: (Real, name) => (name === "permission" ? "granted" : Real[name]),
});
"""


def test_prompts_are_compared_and_a_chart_leads_to_its_sessions(page, server):
    page.goto("/insights")
    expect(page.get_by_text("Nothing in this period")).to_be_visible()
    server.send_traces(turn("ann", [None] * 4, labels={"prompt": "A"}, session="good"))
    bad = turn("<b>bob</b>", [None, "Page 7 is gone"], labels={"prompt": "B"}, session="bad")
    server.send_traces(bad)
    expect(page.get_by_role("link", name="<b>bob</b>")).to_be_visible()
    expect(page.get_by_role("button", name="Error rate 16.7%")).to_be_visible()

    page.get_by_label("Compare by label").select_option("label:prompt")
    rows = page.get_by_role("table", name="By prompt").get_by_role("row")
    rows.get_by_role("button", name="Error rate").click()
    expect(rows.nth(1)).to_contain_text("B2100%50%")
    assert accessibility_faults(page) == []

    with page.expect_download() as download:
        page.get_by_role("link", name="Table as CSV").click()
    assert '"B",1,1.0,2,1,0.5' in Path(download.value.path()).read_text()

    sessions = page.locator("[aria-rowindex] a")
    page.locator(".trend rect[data-rank='1']").click()
    expect(sessions).to_have_text(["<b>bob</b>"])
    page.go_back()
    page.get_by_role("link", name="Page … is gone").click()
    expect(sessions).to_have_text(["<b>bob</b>"])


def test_a_rule_made_in_the_console_fires(page, server):
    page.add_init_script(RECORD_NOTIFICATIONS)
    page.goto("/alerts")
    dialog = page.get_by_role("dialog")
    with receiver() as hook:
        page.get_by_role("button", name="New destination").click()
        dialog.get_by_label("Name").fill("Ops")
        dialog.get_by_label("URL").fill(f"http://{hook.addr}/hook")
        dialog.get_by_role("button", name="Add").click()
        expect(dialog).to_contain_text("whsec_")
        dialog.get_by_role("button", name="Done").click()
        page.get_by_role("button", name="Test").click()
        expect(page.get_by_text("The test was delivered.")).to_be_visible()

        page.get_by_role("button", name="New rule").click()
        dialog.get_by_label("Name").fill("Failures")
        dialog.get_by_role("button", name="Also pause").click()
        dialog.get_by_label("Ops").check()
        dialog.get_by_role("button", name="Save").click()
        expect(page.get_by_text("When a run fails, pause and notify")).to_be_visible()

        page.get_by_role("link", name="Inbox").click()
        server.send_traces(turn("cy", error="<i>No disk</i>", session="broken"))
        banner = page.get_by_role("status", name="Alert")
        expect(banner).to_contain_text("Failures: A run failed. cy · <i>No disk</i> · Could not")
        until(lambda: page.evaluate("notified") == ["Failures: A run failed"])
        until(lambda: len(hook.got) == 2)
        assert json.loads(hook.got[1][2])["url"].endswith("/sessions/broken")

    # In the rule's quiet time, and with a name that a browser would take for a step up.
    server.send_traces(turn("di", error="No disk", session=".."))
    expect(banner).to_contain_text("di · No disk")
    until(lambda: len(page.evaluate("notified")) == 2)
    banner.get_by_role("button", name="Open").click()
    expect(page).to_have_url("/sessions/=..")
    page.reload()
    expect(page.get_by_role("heading", name="di", exact=True)).to_be_visible()
    expect(banner).to_be_hidden()
    page.get_by_role("link", name="Alerts").click()
    history = page.get_by_role("list", name="History")
    expect(history).to_contain_text("This session only sends telemetry")
    expect(history).to_contain_text("Sent to Ops")
    assert accessibility_faults(page) == []

    page.get_by_role("button", name="Failures").click()
    dialog.get_by_label("When").select_option("error_rate")
    dialog.get_by_label("Limit, in %").fill("7")
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_text("the error rate is above 7% over 15 min")).to_be_visible()
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).not_to_be_checked()
    [saved] = server.get("/api/v1/alerts/rules")["items"]
    assert (saved["rule"]["above"], saved["rule"]["enabled"]) == (0.07, False)
