"""Reading and dismissing a finding, and marking a session."""

from playwright.sync_api import expect

import pilothouse
from tests.support.browser import accessibility_faults
from tests.support.server import session_path


def test_a_finding_is_shown_live_and_dismissed_and_the_session_is_marked(page, server):
    client = pilothouse.Client(name="shop", session_id="loop", server_addr=server.addr)
    with client.span("restock", kind="agent", agent="clerk"):
        page.goto("/sessions/loop")
        expect(page.get_by_role("button", name="Good")).to_be_visible()
        for _ in range(3):
            with client.span("<b>stock</b>", kind="tool") as span:
                span.record(input={"id": 7}, output="none left")
        finding = page.get_by_role("article", name="tool loop")
        expect(finding).to_contain_text("<b>stock</b> was called 3 times")
    client.close()
    assert accessibility_faults(page) == []

    bad = page.get_by_role("button", name="Bad")
    bad.click()
    expect(bad).to_have_attribute("aria-pressed", "true")
    assert server.get(session_path("loop", "/mark"))["mark"] == "bad"
    bad.click()
    expect(bad).to_have_attribute("aria-pressed", "false")

    finding.get_by_role("button", name="#2").click()
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("none left")
    expect(page.get_by_text("1 drift finding")).to_be_visible()
    finding.get_by_role("button", name="Dismiss").click()
    expect(finding).to_contain_text("dismissed")
    expect(page.get_by_text("1 drift finding")).to_be_hidden()
