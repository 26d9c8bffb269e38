"""The timeline and the inspector, on sessions that only send OpenTelemetry."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from tests.console.sessions import send, step
from tests.support import traces
from tests.support.browser import accessibility_faults
from tests.support.waiting import until

PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

# The places on the timeline, as [x, y], that have the colour of a token.
COLOURED = """(token) => {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${token})`;
  const wanted = getComputedStyle(probe).color.match(/\\d+/g).map(Number);
  probe.remove();
  const canvas = document.querySelector(".chart canvas");
  if (!canvas) return [];
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const found = [];
  for (let at = 0; at < data.length / 4 && found.length < 5000; at++) {
    if (wanted.every((value, n) => data[4 * at + n] === value)) {
      found.push([at % width, Math.floor(at / width)]);
    }
  }
  return found;
}"""

# Gathers in `drawn` each text that a canvas is given.
RECORD_TEXT = """{
  window.drawn = new Set();
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    drawn.add(text);
    fillText.call(this, text, ...place);
  };
}"""


def coloured(page, token):
    return until(lambda: page.evaluate(COLOURED, token))


def click_colour(page, token):
    points = coloured(page, token)
    x, y = points[len(points) // 2]
    page.locator(".chart canvas").click(position={"x": x, "y": y})


def inspector(page):
    return page.get_by_role("complementary", name="Inspector")


def steps(page):
    return page.get_by_role("listbox", name="Steps").get_by_role("option")


@pytest.fixture(scope="module")
def trip(server):
    spans = [
        step("trip", 1, "guide", 0, 10, kind="agent", agent="guide"),
        step("trip", 2, "find_flights", 1, 3, parent=1, agent="guide", error="No seats left"),
        step("trip", 3, "find_hotels", 1, 8, parent=1, agent="guide"),
        step("trip", 4, "gpt-4o", 8, 10, parent=1, kind="llm", agent="writer"),
    ]
    send(server, spans)
    return "/sessions/trip"


def test_a_click_selects_a_bar_and_the_address_keeps_it(page, trip):
    page.goto(trip)
    expect(page.get_by_role("img", name="Timeline of 4 spans in 2 lanes")).to_be_visible()
    click_colour(page, "bad-fill")
    expect(inspector(page)).to_contain_text("No seats left")
    page.reload()
    expect(inspector(page).get_by_role("heading", name="find_flights")).to_be_visible()
    expect(steps(page).and_(page.locator("[aria-selected=true]"))).to_contain_text("find_flights")
    assert accessibility_faults(page) == []


@pytest.mark.parametrize("message", ["No seats", "LookupError: No seats"])
def test_an_error_gives_its_type_once(page, server, message):
    session, attrs = f"typed-{len(message)}", {"error.type": "LookupError"}
    send(server, [step(session, 1, "find_flights", 0, 1, error=message, attrs=attrs)])
    page.goto(f"/sessions/{session}")
    click_colour(page, "bad-fill")
    expect(inspector(page).get_by_role("heading", name="find_flights")).to_be_visible()
    expect(inspector(page).locator(".callout")).to_have_text("LookupError No seats")


def test_idle_time_covers_no_part_of_a_label_on_the_axis(page, server):
    """The work stops just after 0:10, so that label would run into the gap."""
    send(server, [step("lull", 1, "before", 0, 10.05), step("lull", 2, "after", 70, 71)])
    page.add_init_script(RECORD_TEXT)
    page.goto("/sessions/lull")
    until(lambda: page.evaluate("drawn.has('0:08')"))
    assert "0:10" not in page.evaluate("[...drawn]")


def test_enter_goes_to_a_match_even_before_the_search_has_been_drawn(page, trip):
    page.goto(trip)
    field = page.get_by_role("searchbox", name="Find a step")
    field.evaluate("""async (field) => {
      field.focus();
      document.execCommand("insertText", false, "hotels");
      await null;
      field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    }""")
    until(lambda: page.evaluate("location.search.includes('select=')"))
    expect(inspector(page).get_by_role("heading").first).to_have_text("find_hotels")


def test_the_pointer_hovers_zooms_pans_and_jumps(page, trip):
    def failure_starts():
        return min(x for x, _ in coloured(page, "bad-fill"))

    page.goto(trip)
    fitted = failure_starts()
    box = page.locator(".chart canvas").bounding_box()
    x, y = box["x"] + fitted + 40, box["y"] + coloured(page, "bad-fill")[0][1] + 5
    page.mouse.move(x, y)
    expect(page.get_by_role("tooltip")).to_contain_text("find_flights2.0 s")

    page.mouse.wheel(0, -100)
    zoomed = until(lambda: (now := failure_starts()) < fitted - 10 and now)
    page.mouse.down()
    page.mouse.move(x + 60, y)
    page.mouse.up()
    until(lambda: failure_starts() == pytest.approx(zoomed + 60, abs=2))
    assert "select=" not in page.url

    minimap = page.locator(".minimap canvas")
    minimap.click(position={"x": minimap.bounding_box()["width"] - 5, "y": 10})
    until(lambda: not page.evaluate(COLOURED, "bad-fill"))


def test_controls_say_why_they_are_off(page, server, trip):
    page.goto(trip)
    reason = server.session("trip")["uncontrollable"]
    expect(page.get_by_role("textbox", name="Steer")).to_have_attribute("placeholder", reason)
    for name in ("Steer", "Pause", "Cancel"):
        expect(page.get_by_role("button", name=name, exact=True)).to_be_disabled()


def test_keys_select_find_zoom_and_show_the_critical_path(page, trip):
    page.goto(trip)
    expect(steps(page)).to_have_count(4)
    for key, name in [("j", "guide"), ("e", "find_flights"), ("]", "gpt-4o")]:
        page.keyboard.press(key)
        expect(inspector(page).get_by_role("heading", name=name, exact=True)).to_be_visible()

    page.keyboard.press("z")
    until(lambda: not page.evaluate(COLOURED, "bad-fill"))
    page.keyboard.press("f")
    assert coloured(page, "bad-fill")

    page.keyboard.press("c")
    expect(steps(page)).to_contain_text(["guide", "find_hotels", "gpt-4o"])
    expect(steps(page)).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("hotels")
    expect(steps(page)).to_have_count(1)
    page.keyboard.press("Enter")
    expect(inspector(page).get_by_role("heading", name="find_hotels")).to_be_visible()


def test_idle_time_is_collapsed_until_asked(page, server):
    spans = [step("idle", 1, "before", 0, 2), step("idle", 2, "after", 3600, 3602, kind="llm")]
    send(server, spans)
    page.goto("/sessions/idle")
    assert len(coloured(page, "kind-llm")) > 1000
    page.get_by_role("button", name="Collapse idle time").click()
    until(lambda: len(page.evaluate(COLOURED, "kind-llm")) < 100)


def test_one_failure_among_thousands_stays_in_sight(page, server):
    errors = {3000: "The one"}
    send(server, [step("many", n, "poll", n, n + 1, error=errors.get(n)) for n in range(1, 5001)])
    page.goto("/sessions/many")
    expect(page.get_by_role("img", name="Timeline of 5,000 spans")).to_be_visible()
    click_colour(page, "bad-fill")
    expect(inspector(page)).to_contain_text("The one")


def test_a_deep_chain_opens_on_its_innermost_span(page, server):
    chain = [step("deep", n, f"level {n}", n, 3000 - n, parent=n - 1) for n in range(1, 1001)]
    send(server, chain)
    page.goto(f"/sessions/deep?select=span.{(1000).to_bytes(8).hex()}")
    expect(inspector(page).get_by_role("heading", name="level 1000")).to_be_visible()
    chart = page.locator(".chart")
    until(lambda: chart.evaluate("chart => chart.scrollTop / chart.scrollHeight") > 0.95)


def test_a_running_bar_grows_and_a_dropped_page_catches_up(page, server):
    now = time.time_ns()
    send(server, [step("live", 1, "download", 0, None, origin=now)])
    page.goto("/sessions/live")
    expect(page.get_by_role("region", name="Now")).to_contain_text("download")
    strip = page.get_by_role("region", name="Now").inner_text()
    expect(page.get_by_role("region", name="Now")).not_to_have_text(strip, use_inner_text=True)

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    server.start()
    send(
        server,
        [
            step("live", 1, "download", 0, 1, origin=now),
            step("live", 2, "unpack", 1, 2, origin=now),
        ],
    )
    expect(steps(page)).to_contain_text(["download", "unpack"])
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("region", name="Now")).to_have_count(0)


def test_a_page_that_slept_resumes_from_its_cursor(page, server):
    send(server, [step("nap", 1, "before", 0, 1)])
    page.goto("/sessions/nap")
    expect(steps(page)).to_have_count(1)
    with page.expect_websocket(lambda socket: "cursor=" in socket.url):
        page.clock.set_system_time(time.time() + 3600)
    send(server, [step("nap", 2, "after", 1, 2)])
    expect(steps(page)).to_contain_text(["before", "after"])


def test_a_model_call_reads_as_a_conversation_and_stays_text(page, server):
    remote = f"{server.url}/elsewhere.png"
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in (PIXEL, remote)]
    call = {"type": "function", "function": {"name": "book", "arguments": '{"seat": "4A"}'}}
    attrs = {
        "gen_ai.input.messages": json.dumps(
            [{"role": "user", "content": [{"type": "text", "text": MARKUP}, *pictures]}]
        ),
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "content": "On it", "tool_calls": [call]}]
        ),
        "pilothouse.reasoning": "A window seat is wanted",
        "gen_ai.usage.input_tokens": 1200,
        "gen_ai.usage.output_tokens": 30,
    }
    send(server, [step("talk", 1, MARKUP, 0, 1, kind="llm", attrs=attrs)])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto("/sessions/talk")
    steps(page).click()

    panel = inspector(page)
    for text in (MARKUP, "A window seat is wanted", "seat: 4A", "1,200 in, 30 out", remote):
        expect(panel).to_contain_text(text)
    assert until(lambda: panel.locator("img").evaluate("image => image.naturalWidth")) == 1
    expect(page.locator("b")).to_have_count(0)
    assert remote not in requested

    panel.get_by_text("Raw attributes").click()
    expect(panel).to_contain_text("gen_ai.usage.input_tokens: 1200")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    panel.get_by_role("button", name="Copy the output").click()
    assert "On it" in until(lambda: page.evaluate("navigator.clipboard.readText()"))
    assert accessibility_faults(page) == []


def test_a_real_trace_shows_its_agents_and_calls(page, server):
    for body, _ in traces.bodies("pydantic-ai"):
        server.send_traces(body)
    expected = traces.expected("pydantic-ai")
    page.goto(f"/sessions/{expected['session_id']}?find=tool")
    expect(
        page.get_by_role("img", name=re.compile(f"in {len(expected['agents'])} lanes"))
    ).to_be_visible()
    expect(steps(page)).to_contain_text([call["name"] for call in expected["tool_calls"]])
    tokens = expected["input_tokens"] + expected["output_tokens"]
    expect(page.locator(".gauges")).to_contain_text(f"{tokens:,}")
