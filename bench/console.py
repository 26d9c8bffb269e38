"""The console in Chromium: how soon a session is drawn, and what a frame costs under load."""

import argparse
import bisect
import gzip
import itertools
import json
import statistics
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import Browser, Page

from bench.report import figure, p95
from tests.console.sessions import busy_team, send, send_many, step
from tests.support.browser import chromium
from tests.support.server import Server

RATE = 1000
SCRIPT = {"FunctionCall", "RunMicrotasks", "EventDispatch", "FireAnimationFrame", "TimerFire"}

# From the click until the browser has shown the frame that holds every span.
OPEN = """([link, spans]) => new Promise((resolve) => {
  const start = performance.now();
  const wanted = `canvas[aria-label^="Timeline of ${spans.toLocaleString("en")} spans"]`;
  const look = () => document.querySelector(wanted)
    ? setTimeout(() => resolve(performance.now() - start))
    : requestAnimationFrame(look);
  link.click();
  look();
})"""

# Each frame zooms or pans, from the whole session down to single calls and back.
EXPLORE = """(frames) => new Promise((resolve) => {
  const canvas = document.querySelector(".chart canvas");
  const { left, top, width } = canvas.getBoundingClientRect();
  let frame = 0;
  const move = () => {
    console.timeStamp("frame");
    const wheel = frame % 2
      ? { deltaX: frame % 120 < 60 ? 25 : -25 }
      : { deltaY: frame % 240 < 120 ? -14 : 14, ctrlKey: true };
    const at = { clientX: left + width * 0.7, clientY: top + 80 };
    canvas.dispatchEvent(new WheelEvent("wheel", { ...wheel, ...at, cancelable: true }));
    if (++frame < frames) requestAnimationFrame(move);
    else resolve();
  };
  requestAnimationFrame(move);
})"""


def first_load_script(page: Page, url: str) -> float:
    """Kilobytes, gzipped, of all the script that opening a session loads."""
    scripts = []
    page.on("response", lambda reply: reply.url.endswith(".js") and scripts.append(reply))
    page.goto(url, wait_until="networkidle")
    return sum(len(gzip.compress(reply.body())) for reply in scripts) / 1000


def time_to_draw(page: Page, url: str, session: str, spans: int) -> float:
    samples = []
    for _ in range(5):
        page.goto(f"{url}/sessions")
        link = page.wait_for_selector(f"a[href='/sessions/{session}']")
        samples.append(page.evaluate(OPEN, [link, spans]))
    return statistics.median(samples)


def stream(server: Server, origin: int, first: int, stop: threading.Event) -> None:
    send(server, [step("large", first, "run", 0, None, kind="agent", origin=origin)])
    spans = busy_team("large", origin, RATE, first + 1)
    due = time.monotonic()
    while not stop.wait(max(0, (due := due + 0.05) - time.monotonic())):
        send(server, list(itertools.islice(spans, RATE // 20)))


def script_per_frame(browser: Browser, page: Page, frames: int) -> tuple[list[float], list[float]]:
    """Milliseconds of script between one frame and the next: by the clock, and of CPU."""
    browser.start_tracing(page=page, categories=["devtools.timeline", "v8.execute"])
    page.evaluate(EXPLORE, frames)
    events = sorted(
        json.loads(browser.stop_tracing())["traceEvents"],
        key=lambda event: (event["ts"], -event.get("dur", 0)),
    )
    marks = [
        e for e in events if e["name"] == "TimeStamp" and e["args"]["data"]["message"] == "frame"
    ]
    starts = [mark["ts"] for mark in marks]
    wall, cpu = [0.0] * len(marks), [0.0] * len(marks)
    counted_until = 0
    for event in events:
        ours = (event["pid"], event["tid"]) == (marks[0]["pid"], marks[0]["tid"])
        if ours and event["name"] in SCRIPT and event["ts"] >= counted_until and "dur" in event:
            counted_until = event["ts"] + event["dur"]
            frame = bisect.bisect(starts, counted_until) - 1
            wall[frame] += event["dur"] / 1000
            cpu[frame] += event.get("tdur", 0) / 1000
    # The last also holds what ran before the first frame and after the end.
    return wall[:-1], cpu[:-1]


def shown_spans(page: Page) -> int:
    label = page.get_attribute(".chart canvas", "aria-label") or ""
    return int(label.split()[2].replace(",", ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20,000 spans, and fewer frames")
    quick = parser.parse_args().quick
    large, frames = (20_000, 240) if quick else (100_000, 960)

    with tempfile.TemporaryDirectory() as data, Server(Path(data)) as server, chromium() as browser:
        send_many(server, busy_team("small", rate=10), 1000)
        origin = time.time_ns() - large * 10**9 // RATE
        send_many(server, busy_team("large", origin, RATE), large)
        server.wait_until_indexed()

        page = browser.new_page(viewport={"width": 1440, "height": 900})
        size = first_load_script(page, f"{server.url}/sessions/small")
        figure("Console: first-load script, gzipped", size, "KB", at_most=250)
        for session, spans, limit in [("small", 1000, 300), ("large", large, 2000)]:
            taken = time_to_draw(page, server.url, session, spans)
            figure(f"Console: click to {spans:,} spans drawn, median", taken, "ms", at_most=limit)

        stop = threading.Event()
        sender = threading.Thread(
            target=stream, args=(server, time.time_ns(), large + 1, stop), daemon=True
        )
        sender.start()
        while shown_spans(page) == large and sender.is_alive():
            page.wait_for_timeout(50)
        before, started = shown_spans(page), time.monotonic()
        wall, cpu = script_per_frame(browser, page, frames)
        arrived = (shown_spans(page) - before) / (time.monotonic() - started)
        heap = page.context.new_cdp_session(page).send("Runtime.getHeapUsage")
        stop.set()
        sender.join()

        figure("Console: spans arriving while it pans and zooms", arrived, "/s")
        figure("Console: script per frame, p95", p95(wall), "ms", at_most=16)
        figure("Console: script per frame, p95 of CPU time", p95(cpu), "ms")
        figure("Console: script per frame, median", statistics.median(wall), "ms")
        used = heap["usedSize"] + heap["backingStorageSize"]
        figure("Console: heap with its buffers, not collected first", used / 1e6, "MB", at_most=200)


if __name__ == "__main__":
    main()
