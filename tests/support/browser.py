"""Real Chromium, for the console's tests and benchmark."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CONSOLE = Path(__file__).parents[2] / "console"

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    """The one on PATH, else Playwright's own."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


def watch_faults(page):
    """A list that gathers the page's uncaught errors and breaches of its security policy."""
    faults = []

    def logged(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", logged)
    return faults


def accessibility_faults(page):
    """What axe finds wrong with the page as it stands, in the light theme and the dark."""
    page.evaluate((CONSOLE / "node_modules/axe-core/axe.min.js").read_text() + ";0")
    faults = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        faults += [
            f"{scheme}: {violation['id']}: {node['html'][:120]}: {node['failureSummary']}"
            for violation in found["violations"]
            for node in violation["nodes"]
        ]
    return faults
