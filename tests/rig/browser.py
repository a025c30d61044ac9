"""Headless Chromium, driven from a thread while the daemon runs in this one."""

import trio
from playwright.sync_api import sync_playwright

from tests.rig.extras import program


async def browse(steps):
    """`steps` takes a page. A dialog fails the test, and no request leaves this machine."""

    def run():
        dialogs = []
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program("chromium"))
            page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
            page.on("dialog", dialogs.append)
            page.context.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
            steps(page)
            browser.close()
        assert dialogs == []

    await trio.to_thread.run_sync(run)
