"""The session list, the palette, the settings, and what holds for every page."""

import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import pilothouse
from tests.console.sessions import start_run
from tests.support.browser import CONSOLE, accessibility_faults
from tests.support.server import Server


def titles(page):
    return page.get_by_role("table", name="Sessions").get_by_role("link")


@pytest.fixture(scope="module")
def three_sessions(server):
    """The oldest waits for a person, then one completed and one failed."""

    async def asker(prompt):
        return await pilothouse.ask_human("Which year?")

    async def breaker(prompt):
        raise ValueError("No such ledger")

    waiting = start_run(server, asker, "Close the books", "books")
    server.wait_for_session("books", status="waiting")
    start_run(server, lambda prompt: "Rain", "Forecast for Bergen", "weather").result(30)
    start_run(server, breaker, "Audit the ledger", "audit").result(30)
    server.wait_for_session("audit", status="failed")
    server.wait_until_indexed()
    yield
    server.control("books", "cancel")
    waiting.result(30)


def test_a_new_server_shows_lines_that_work_as_pasted(page, tmp_path):
    with Server(tmp_path) as empty:
        page.goto(empty.url)
        expect(page.get_by_text(f'server_addr="{empty.url}"')).to_be_visible()
        expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={empty.url}")).to_be_visible()
        assert accessibility_faults(page) == []

        pasted = [sys.executable, "-c", page.locator("pre").first.inner_text()]
        with subprocess.Popen(pasted, stdout=subprocess.PIPE, text=True) as program:
            try:
                titles(page).click()
                page.get_by_label("Your answer").fill("May")
                page.keyboard.press("Enter")
                assert program.communicate(timeout=30)[0] == "May\n"
            finally:
                program.kill()
        page.get_by_role("button", name="Delete this session").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        expect(page.get_by_text("Nothing on the horizon yet")).to_be_visible()
        assert empty.sessions() == []


@pytest.mark.usefixtures("three_sessions")
def test_sessions_that_need_a_person_come_first_and_filters_narrow_them(page):
    page.goto("/")
    expect(titles(page)).to_have_text(
        ["Close the books", "Audit the ledger", "Forecast for Bergen"]
    )
    assert accessibility_faults(page) == []

    page.get_by_role("button", name="Failed").click()
    expect(titles(page)).to_have_text(["Audit the ledger"])
    page.get_by_role("searchbox").fill("bergen")
    page.get_by_role("button", name="Clear the filters").click()
    page.keyboard.press("/")
    page.keyboard.type("bergen")
    expect(titles(page)).to_have_text(["Forecast for Bergen"])
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("/sessions/weather$"))
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("bergen")


@pytest.mark.usefixtures("three_sessions")
def test_the_palette_finds_sessions_and_runs_commands(page):
    page.goto("/inbox")
    expect(page.get_by_role("form")).to_be_visible()
    page.keyboard.press("Control+k")
    page.keyboard.type("ledger")
    expect(page.get_by_role("option")).to_contain_text(["Audit the ledger"])
    assert accessibility_faults(page) == []
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Audit the ledger")

    page.keyboard.press("Control+k")
    page.keyboard.type("show the keys")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Keys")).to_contain_text("Next failure")
    assert accessibility_faults(page) == []
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


def test_settings_show_the_server_and_are_remembered(page, server):
    page.goto("/settings")
    expect(page.get_by_text(server.get("/api/v1/server")["version"], exact=True)).to_be_visible()
    expect(page.get_by_text(re.compile(r"^[\d.]+ [kM]B$"))).to_be_visible()
    assert accessibility_faults(page) == []

    page.get_by_role("button", name="Dark").click()
    page.get_by_role("button", name="Off").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.keyboard.press("i")
    expect(page).to_have_url(re.compile("/settings$"))
    page.get_by_role("button", name="On", exact=True).click()
    page.keyboard.press("i")
    expect(page).to_have_url(re.compile("/inbox$"))


def test_unknown_addresses_say_so(page):
    page.goto("/sessions/nobody")
    expect(page.get_by_text("No such session")).to_be_visible()
    page.goto("/nowhere")
    expect(page.get_by_text("No such page")).to_be_visible()


def test_the_generated_types_match_the_api():
    env = os.environ | {"PYTHON": sys.executable}
    command = ["node", "scripts/types.js", "--check"]
    checked = subprocess.run(command, cwd=CONSOLE, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("font", ["sans", "serif", "mono"])
def test_a_character_that_no_font_has_is_not_invisible(page, font):
    """Or a person could approve arguments with more in them than they saw."""
    page.goto("/settings")
    heading = page.get_by_role("heading", level=1)
    show = """async (element, [font, text]) => {
      Object.assign(element.style, { fontFamily: `var(--${font})`, width: "9em", height: "2em" });
      element.textContent = text;
      element.getBoundingClientRect();
      await document.fonts.ready;
    }"""
    heading.evaluate(show, [font, "a"])
    without = heading.screenshot()
    heading.evaluate(show, [font, "a \u0378"])  # Unicode leaves it unassigned.
    assert heading.screenshot() != without
