"""A session's flow, and the grid of sessions."""

from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.console.sessions import send, step
from tests.support.browser import accessibility_faults
from tests.support.waiting import until
from tests.views import mermaid


def test_a_flow_grows_live_and_is_copied_and_downloaded(page, server):
    s, odd = "live", '<img src=x> "end"'
    send(server, [step(s, 1, odd, 0, 1, parent=9)])
    page.goto(f"/sessions/{s}?view=flow")
    flow = page.get_by_role("group", name="Flow of tool calls")
    expect(flow.get_by_role("button")).to_contain_text([odd])
    send(server, [step(s, n, "开始", n, n + 0.5, parent=9, error="Down") for n in (2, 3)])
    expect(flow.get_by_role("button", name="开始")).to_contain_text("×2")
    page.keyboard.press("k")
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("Down")
    assert accessibility_faults(page) == []

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as Mermaid").click()
    diagram = server.get(f"/api/v1/flows/{s}")["diagram"]
    until(lambda: page.evaluate("navigator.clipboard.readText()") == diagram)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as SVG").click()
    labels = mermaid.labels(ElementTree.parse(download.value.path()).getroot())
    assert any(mermaid.squeezed(odd) in label for label in labels)

    page.get_by_role("button", name="Mermaid", exact=True).click()
    picture = page.get_by_role("img", name="as Mermaid draws it")
    assert picture.evaluate("image => image.decode().then(() => image.height)") > 100


def test_the_grid_has_a_row_for_each_benchmark_and_a_box_shows_its_flow(page, server):
    for s, benchmark, error in (("a", "swap", None), ("b", "swap", "No"), ("c", "lend", None)):
        root = step(s, 1, s, 0, 3, kind="agent", attrs={"benchmark_id": benchmark}, error=error)
        send(server, [root, step(s, 2, f"tool of {s}", 1, 2, parent=1)])
    page.set_viewport_size({"width": 1024, "height": 768})
    page.goto("/flows")
    row = page.get_by_role("region", name="swap")
    expect(row).to_contain_text("1 of 2 completed")
    row.get_by_role("button", name="Failed").click()
    hero = page.get_by_role("region", name="Flow", exact=True)
    expect(hero).to_contain_text("tool of b")
    assert accessibility_faults(page) == []

    page.keyboard.press("ArrowRight")
    hero.get_by_role("button", name="tool of a").click()
    expect(page.get_by_role("complementary", name="Inspector")).to_contain_text("tool of a")
