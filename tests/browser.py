"""Headless Chromium, for the report's and the dashboard's tests."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
async def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        give_up = pytest.fail if os.environ.get("ABGATE_REQUIRE_ALL_TESTS") else pytest.skip
        give_up("needs chromium or google-chrome on PATH")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser):
    """Its test fails on a script's error, and on whatever the Content-Security-Policy refuses."""
    opened, complaints = await browser.new_page(), []
    opened.on("console", lambda message: complaints.append(message.text))
    opened.on("pageerror", lambda error: complaints.append(str(error)))
    yield opened
    unexpected = [each for each in complaints if "status of 401" not in each]  # the sign-in page's own
    assert not unexpected, unexpected
