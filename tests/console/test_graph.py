"""Who called whom, as a graph and as a sequence."""

from playwright.sync_api import expect

from tests.console.sessions import busy_team, send, send_many, step
from tests.support.browser import accessibility_faults


def test_agents_are_lit_while_they_work_and_share_the_selection(page, server):
    s, odd = "team", "<i>scout</i>"
    lead = step(s, 1, "lead", 0, None, kind="agent", agent="lead")
    send(server, [lead, step(s, 2, odd, 1, None, parent=1, kind="agent", agent=odd)])
    page.goto(f"/sessions/{s}?view=graph")
    graph = page.get_by_role("group", name="Call graph")
    scout = graph.get_by_role("button", name=odd)
    expect(scout.get_by_role("img", name="Running")).to_be_visible()
    expect(page.get_by_role("list", name="Calls")).to_contain_text(f"lead called {odd} 1 time")

    failed = step(s, 3, "search", 2, 3, parent=2, agent=odd, error="Down")
    send(server, [failed, step(s, 2, odd, 1, 4, parent=1, kind="agent", agent=odd)])
    expect(scout).to_contain_text("1 call · 3.0 s")
    expect(scout.get_by_role("img", name="Running")).to_be_hidden()
    graph.get_by_role("button", name="search").click()
    inspector = page.get_by_role("complementary", name="Inspector")
    expect(inspector).to_contain_text("Failures")
    assert accessibility_faults(page) == []

    page.get_by_role("button", name="Sequence").click()
    rows = page.get_by_role("group", name="Sequence").locator("button[data-kind]")
    expect(rows).to_contain_text(["calls lead", f"calls {odd}", "search", "returns to lead"])
    for _ in range(3):
        page.keyboard.press("j")
    expect(inspector).to_contain_text("Down")
    assert accessibility_faults(page) == []


def test_a_long_sequence_scrolls_to_its_end(page, server):
    send_many(server, busy_team("long"), 5000)
    send(server, [step("long", 10**6, "the last call", 99, 100)])
    page.goto("/sessions/long?view=graph&graph=sequence")
    sequence = page.get_by_role("group", name="Sequence")
    expect(sequence.locator("button[data-kind]").first).to_be_visible()
    sequence.press("End")
    expect(sequence.get_by_text("the last call")).to_be_in_viewport()
    assert sequence.get_by_role("button").count() < 70
