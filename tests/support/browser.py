"""A page in Chromium that reaches only one server."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import program

PATIENCE_MS = 120_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def browser_page(url):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(PATIENCE_MS)
        yield page
