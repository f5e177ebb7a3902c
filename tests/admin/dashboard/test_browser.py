"""The dashboard, used as an operator uses it."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.admin.dashboard.visits import EVALS, MARKUP, UI, enter, press, rate
from tests.harness import V2


@pytest.fixture
async def gateway(serve):
    return await serve(evals=EVALS, test={"capture": {"sample": 1}})


async def test_an_operator_signs_in_sets_and_clears_an_override_and_signs_out(page, gateway, provider):
    await enter(page, gateway, "/prompts")
    assert (page.url, await page.evaluate("document.cookie")) == (f"{gateway.url}{UI}/prompts", "")
    await press(page, "greeting")
    assert await page.locator("del, ins").all_inner_texts() == ["formally", "briefly"]
    await press(page, "Switch to v2")
    await press(page, "Set the override")
    await expect(page.locator("h1")).to_have_text("v2 is in effect, in place of v1")
    await gateway.chat(model="helper")
    assert provider.received[-1].system == V2
    await press(page, "Clear the override")
    await press(page, "Clear the override")
    await expect(page.locator("h1")).to_have_text("v1 is in effect")
    await press(page, "Sign out")
    await expect(page.locator("h1")).to_have_text("Sign in")


async def test_a_promotion_and_its_rollback_are_confirmed_first_even_without_javascript(browser, gateway):
    page = await browser.new_page(java_script_enabled=False)
    await enter(page, gateway, "/test?name=tone")
    await press(page, "Promote treatment")
    assert "Neither live traffic nor the evals" in await page.inner_text("main")
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] is None
    await press(page, "Promote")
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] == "treatment"
    await press(page, "Roll back")
    await press(page, "Roll back")
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] is None


async def test_a_run_is_watched_to_its_end_and_a_model_s_markup_stays_text(page, gateway, provider):
    go_on = asyncio.Event()

    async def answer(received):
        await go_on.wait()
        return f"right {MARKUP}" if received.system == V2 else "wrong"

    provider.respond = answer
    await enter(page, gateway, "/evals")
    await press(page, "Run")
    await expect(page.locator("#progress")).to_contain_text("0 of 24 answers")
    go_on.set()
    await expect(page.get_by_text("Finished")).to_be_visible(timeout=20_000)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download CSV").last.click()
    assert (await download.value).suggested_filename == "run-1-sums-treatment.csv"
    await press(page, "Compare case by case")
    await expect(page.locator("h1")).to_contain_text("treatment is better")
    await expect(page.locator(".case pre").nth(1)).to_have_text(f"right {MARKUP}")
    assert await page.locator("img").count() == 0


async def test_a_refresh_brings_a_comment_as_text_and_keeps_focus_and_scroll(page, gateway, provider):
    provider.respond = lambda received: MARKUP
    await page.clock.install()
    await page.set_viewport_size({"width": 360, "height": 500})
    await rate(gateway, 3)
    await enter(page, gateway, "/test?name=tone")
    focused = page.get_by_role("link", name="rated-1")
    await focused.focus()
    await page.get_by_role("heading", name="Variants").scroll_into_view_if_needed()
    place = await page.locator("#variants").bounding_box()

    await gateway.chat(request_id="new")
    await gateway.admin("POST", "/feedback", {"request_id": "new", "label": MARKUP, "comment": MARKUP})
    await page.clock.fast_forward(5000)
    await expect(page.locator("#feedback .text")).to_have_text(MARKUP, timeout=15_000)
    await expect(focused).to_be_focused()
    assert (await page.locator("#variants").bounding_box())["y"] == pytest.approx(place["y"], abs=1)
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    refreshed = await page.inner_text("main")
    await page.reload()
    assert await page.inner_text("main") == refreshed

    await press(page, "new")
    await expect(page.locator("pre").last).to_have_text(MARKUP)
    assert await page.locator("img").count() == 0


async def test_a_page_says_so_when_it_can_no_longer_refresh(page, gateway):
    await page.clock.install()
    await enter(page, gateway)
    await page.context.clear_cookies()
    await page.clock.fast_forward(5000)
    await expect(page.get_by_role("status")).to_contain_text("Your sign-in has ended", timeout=15_000)
    await expect(page.locator("h1")).to_have_text("Tests")
