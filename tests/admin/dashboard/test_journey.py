"""From an idea to a promotion and the next test, in a browser and with no shell."""

import asyncio
import re
from pathlib import Path

import pytest
import yaml
from playwright.async_api import expect

from tests.admin.dashboard.visits import UI, enter, press
from tests.harness import ADMIN_TOKEN, eventually

README = Path(__file__).parents[3] / "README.md"
KIND, KINDER = "You help our customers. Be kind to {{who}}.", "You help our customers. Be very kind."


@pytest.fixture
async def gateway(serve, provider, monkeypatch):
    """On the README's config, with its test removed."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("ABGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[1])
    del config["ai"]["experiments"]["ab_tests"], config["ai"]["models"]["chat"]
    provider.respond = lambda received: "So sorry!" if "kind" in (received.system or "") else "No."
    return await serve(config)


async def rate_answers(gateway, count):
    async def one(number):
        answer = await gateway.chat(f"Question {number}", model="small", request_id=f"r{number}")
        label = "thumbs_up" if b"sorry" in answer.content_read else "thumbs_down"
        await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": label})

    await asyncio.gather(*map(one, range(count)))


@pytest.mark.parametrize("width", [1280, 360])
async def test_a_version_a_try_an_eval_a_test_a_promotion_and_the_next_test(page, gateway, provider, width):
    async def go(name):
        await press(page, name)
        assert await page.evaluate("document.documentElement.scrollWidth") == width, page.url

    await page.set_viewport_size({"width": width, "height": 740})
    await enter(page, gateway, "/prompts")
    await go("Edit support")
    await page.get_by_label("Your draft").fill(KIND)
    await page.get_by_role("textbox", name="who", exact=True).fill("everyone")
    await page.get_by_label("Message 1").fill("My parcel is lost")
    await go("Try both")
    await expect(page.locator("#answers pre")).to_have_text(["So sorry!", "No."])

    await page.get_by_label("A good answer contains").first.fill("sorry")
    await go("Run the eval")
    await expect(page.locator("#answers .figure")).to_have_text(["100.0%", "0.0%"], timeout=20_000)

    await page.get_by_label("Reason").fill("Customers found us curt")
    await go("Save the version")
    await go("Start a test with it")
    await page.get_by_label("Exposure").fill("100")
    await go("Review")
    await go("Start the test")

    await rate_answers(gateway, 200)
    await page.reload()
    await go("Promote challenger")
    await go("Promote")
    await gateway.chat(model="small")
    assert provider.received[-1].system == "You help our customers. Be kind to everyone."

    await go("Prompts")
    await go("Edit support")
    await expect(page.get_by_label("Your draft")).to_have_value(KIND)
    await expect(page.get_by_role("button", name="Start afresh")).to_be_hidden()  # that draft was saved
    await page.get_by_label("Your draft").fill(KINDER)
    await go("Save the version")
    await go("Start a test with it")
    await go("Review")
    await expect(page.locator(".split").last).to_contain_text("90% control small with support/v3")
    await go("Start the test")
    assert [test["name"] for test in (await gateway.admin("GET", "/ab-tests"))["ab_tests"]] == ["support-v4"]


async def test_typed_text_outlasts_a_refresh_and_a_sign_in_that_has_ended(page, gateway, provider):
    async def is_all_there():
        await expect(page.get_by_label("Your draft")).to_have_value(KIND)
        await expect(page.get_by_role("textbox", name="who", exact=True)).to_have_value("everyone")
        await expect(page.get_by_label("Message 1")).to_have_value("Hello")

    await enter(page, gateway, "/playground?prompt_name=support")
    await page.get_by_label("Your draft").fill(KIND)
    await page.get_by_role("textbox", name="who", exact=True).fill("everyone")
    await page.get_by_label("Message 1").fill("Hello")
    await page.reload()
    await is_all_there()

    await page.context.clear_cookies()
    await press(page, "Try both")
    await page.get_by_label("Token").fill(ADMIN_TOKEN)
    await press(page, "Sign in")
    await is_all_there()

    await press(page, "Try both")
    await page.reload()
    await is_all_there()
    assert len(provider.received) == 2  # a refresh pays for nothing

    await press(page, "Start afresh")
    await expect(page.get_by_label("Your draft")).to_have_value("You help our customers.")


async def test_several_messages_and_a_captured_request_are_tried_with_the_draft_so_far(page, serve, provider):
    gateway = await serve(test={"capture": {}})
    await gateway.chat("Captured", request_id="seen")

    async def its_version():
        record = await gateway.admin("GET", "/requests/seen")
        return record["captures"] and record["assignments"][0]["prompt_version"].partition("/")[2]

    await enter(page, gateway, f"/playground?prompt_name=greeting&version={await eventually(its_version)}")
    await page.get_by_label("Message 1").fill("First")
    await page.get_by_text("More messages").click()
    await page.get_by_label("Message 3").fill("Third")
    await page.goto(f"{gateway.url}{UI}/request?id=seen")
    await press(page, "Try it in the playground")
    await press(page, "Try both")

    said = [f"You said: {text}" for text in ("Captured", "First", "Third") for _ in range(2)]
    await expect(page.locator("#answers pre")).to_have_text(said)
    await expect(page.get_by_label("Message 3")).to_have_value("Third")
