"""Two hosts on PostgreSQL, behind a proxy that ends TLS and takes turns between them."""

import ssl
import subprocess
from itertools import cycle
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.admin.dashboard.visits import ADMINS, NO_TEST, UI, enter, press


@pytest.fixture
async def hosts(serve, postgres):
    store = postgres.new_database()
    return [await serve(store=store, admins=ADMINS, **NO_TEST) for _ in range(2)]


@pytest.fixture
def certificate(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run(
        [*command.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    return context


@pytest.fixture
async def proxy(hosts, certificate, aiohttp_server):
    """Like a plain nginx, it sends its own Host and says nothing of the scheme."""
    turns = {"GET": cycle(hosts), "POST": cycle(hosts)}

    async def forward(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        address, body = next(turns[request.method]).url + request.raw_path, await request.read()
        async with session.request(
            request.method, address, headers=headers, data=body, allow_redirects=False
        ) as got:
            kept = [pair for pair in got.headers.items() if pair[0].lower() != "transfer-encoding"]
            return web.Response(status=got.status, headers=kept, body=await got.read())

    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", forward)
        server = await aiohttp_server(app, ssl=certificate)
        yield SimpleNamespace(url=f"https://127.0.0.1:{server.port}")


async def test_one_sign_in_and_one_catalog_hold_on_both_hosts(browser, proxy, hosts, provider):
    page = await browser.new_page(ignore_https_errors=True)
    await enter(page, proxy, "/playground?prompt_name=greeting", token="token-of-the-operator")
    (cookie,) = await page.context.cookies()
    assert (cookie["secure"], page.url) == (True, f"{proxy.url}{UI}/playground?prompt_name=greeting")

    await page.get_by_label("Your draft").fill("Answer warmly.")
    for button in ("Save the version", "Start a test with it", "Review", "Start the test"):
        await press(page, button)
    await page.goto(f"{proxy.url}{UI}/change?experiment=greeting-v3&action=promote&variant=challenger")
    await press(page, "Promote")

    for host in hosts:
        await host.chat()
        assert provider.received[-1].system == "Answer warmly."
        assert {event["actor"] for event in (await host.admin("GET", "/events"))["events"]} == {"otto"}

    await press(page, "Sign out")
    await expect(page.locator("h1")).to_have_text("Sign in")
    for host in hosts:
        copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        assert (await host.request("GET", UI, headers=copied)).status == 401
