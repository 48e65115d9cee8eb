"""The system's Chromium, driven by Playwright."""

import contextlib

from tests.support.processes import require

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextlib.contextmanager
def chromium():
    """Yield a headless Playwright `Browser`; tests usually take the `browser` or `page` fixture.

    Playwright keeps an asyncio loop in the calling thread, so do not hold this open across
    modules, nor in a module that also has Trio tests.
    """
    from playwright.sync_api import sync_playwright  # slow to import, and few tests need it

    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()
