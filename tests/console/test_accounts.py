"""The first account; then two people at once, behind TLS and under a path prefix."""

import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import pilothouse
from tests.support.accounts import PASSWORD, command
from tests.support.browser import accessibility_faults, watch_faults
from tests.support.server import Server
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import free_port


@pytest.fixture
def public_url(tmp_path, monkeypatch):
    port, host = free_port(), "127.0.0.2"
    url = f"https://localhost:{port}/ops/pilot"
    server = Server(tmp_path, "--host", host, "--public-url", f"{url}/", host=host)
    assert command(server, "account", "add", "ada", "--role", "admin").returncode == 0
    with server, tls_proxy(tmp_path, port, server) as certificate:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        yield url


@pytest.fixture
def visit(browser):
    """Opens an address in a browser of its own, and signs in."""

    def visit(url, name):
        size = {"width": 1280, "height": 800}
        context = browser.new_context(ignore_https_errors=True, viewport=size)
        page = stack.enter_context(context).new_page()
        faults.append(watch_faults(page))
        page.goto(url)
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        return page

    faults = []
    with ExitStack() as stack:
        yield visit
    assert not any(faults)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_the_first_account_a_new_password_and_signing_out(page):
    page.goto("/team")
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Make the first account").click()
    button(page, "Change password").click()
    page.get_by_label("Current password").fill(PASSWORD)
    page.get_by_label("New password", exact=True).fill("another long one")
    button(page, "Change").click()
    expect(page.get_by_role("region", name="Audit log")).to_contain_text("Change own password")

    button(page, "Sign out").click()
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("don't match")
    assert accessibility_faults(page) == []


def test_two_people_share_a_run(public_url, visit):
    refunded = []

    @pilothouse.tool(approval=True)
    def refund(amount):
        refunded.append(amount)

    def run():
        config = pilothouse.ClientConfig(public_url, token=secret)
        with pilothouse.watch("Refund order 7", session_id="shop/7", config=config):
            refund(40)

    ada = visit(f"{public_url}/team", "ada")
    button(ada, "Add a person").click()
    ada.get_by_label("Name", exact=True).fill("vic")
    ada.get_by_label("Password", exact=True).fill(PASSWORD)
    button(ada, "Add").click()
    button(ada, "Add a token").click()
    ada.get_by_placeholder("support-bot").fill("shop")
    button(ada, "Add").click()
    secret = ada.locator("dialog pre").inner_text()
    [cookie] = ada.context.cookies()
    assert (cookie["secure"], cookie["path"]) == (True, "/ops/pilot")

    session = f"{public_url}/sessions/shop%2F7"
    running = threading.Thread(target=run, daemon=True)
    running.start()
    vic = visit(session, "vic")
    expect(button(vic, "Approve")).to_be_disabled()
    expect(button(vic, "Pause")).to_be_disabled()
    ada.goto(session)
    expect(ada.get_by_text("Also here: vic")).to_be_visible()
    expect(vic.get_by_text("Also here: ada")).to_be_visible()

    ada.get_by_role("link", name="Team").click()
    ada.get_by_label("Role of vic").select_option("operator")
    button(vic, "Approve").click()
    running.join(30)
    assert refunded == [40]

    ada.goto(f"{session}?select=moment.1800000000000")
    ada.get_by_label("Note on this moment").fill("Why so much?")
    ada.keyboard.press("Enter")
    button(vic, "Reply").click()
    vic.get_by_label("Your reply").fill("Two items.")
    vic.keyboard.press("Enter")
    expect(ada.get_by_role("article", name="Note by vic")).to_contain_text("Two items.")

    ada.get_by_role("link", name="Team").click()
    expect(ada.get_by_role("row").filter(has_text="refund · approve")).to_contain_text("vic")
    assert accessibility_faults(ada) == []
    button(ada, "Remove vic").click()
    button(ada, "Remove").click()
    expect(button(vic, "Sign in")).to_be_visible()
