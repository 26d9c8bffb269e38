import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watch_faults
from tests.support.server import Server

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running in this thread, so it can't outlive its module.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for each module, whose tests keep to sessions of their own."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def page(browser, server):
    """Its paths lead to `server`. An uncaught error or a policy breach fails the test."""
    size = {"width": 1280, "height": 900}
    with browser.new_context(base_url=server.url, viewport=size) as context:
        page = context.new_page()
        faults = watch_faults(page)
        yield page
    assert faults == []
