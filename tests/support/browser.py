"""A page in Chromium that reaches only this machine."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import program

PATIENCE_MS = 120_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# Playwright's own routing would turn the cache off, and each page would load the whole UI again.
LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@contextmanager
def browser_page():
    with sync_playwright() as driver:
        options = [*QUIET, *LOOPBACK_ONLY, "--disable-gpu"]
        browser = driver.chromium.launch(executable_path=program("chromium"), args=options)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        yield page
