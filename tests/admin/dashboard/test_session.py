"""Who may see the dashboard, and who may use its forms."""

import re
import subprocess
import sys
from time import time

import pytest
from aiohttp import web

import abgate
from abgate.admin.dashboard import session
from abgate.admin.dashboard.site import PAGES
from abgate.admin.roles import Person
from abgate_hooks import Pipeline
from tests.admin.dashboard.visits import BEARER, UI, cookie_of, csrf_of, heading, links, read, sign_in
from tests.harness import ADMIN_TOKEN, make_config

PROMOTE = {"experiment": "tone", "variant": "treatment", "action": "promote"}


async def test_without_the_token_every_address_gives_the_same_sign_in_page(gateway):
    static = next(link for link in links(await read(gateway)) if link.endswith(".css"))
    addresses = [(page.method, f"{UI}/{page.path}") for page in PAGES] + [
        ("GET", static),
        ("PUT", f"{UI}/no"),
    ]
    pages = set()
    for method, address in addresses:
        response = await gateway.request(method, address, headers={"Cookie": "abgate_session=9.9.9"})
        assert response.status == 401
        pages.add(re.sub(r'name="next" value=".*?"', "", await response.text()))
    assert [heading(page) for page in pages] == ["Sign in"]


@pytest.mark.parametrize("token", ["", "wrong", "é"])
async def test_a_wrong_token_gives_no_cookie(gateway, token):
    response = await sign_in(gateway, token=token)
    assert (response.status, dict(response.cookies)) == (401, {})


async def test_the_cookie_is_guarded_and_opens_only_the_dashboard(gateway):
    response = await sign_in(gateway)
    cookie = response.cookies["abgate_session"]
    assert (cookie["path"], cookie["httponly"], cookie["samesite"], cookie["secure"]) == (UI, True, "Lax", "")
    assert ADMIN_TOKEN not in cookie.value
    assert (await gateway.request("GET", UI, headers=cookie_of(response))).status == 200
    for headers in (cookie_of(response), {"Authorization": f"Bearer {cookie.value}"}):
        assert (await gateway.request("GET", "/experiments/ab-tests", headers=headers)).status == 401


@pytest.mark.parametrize(
    "header", [("X-Forwarded-Proto", "https"), ("Forwarded", "proto=https"), ("Origin", "https://localhost")]
)
async def test_the_cookie_is_secure_behind_https(gateway, header):
    assert (await sign_in(gateway, headers=dict([header]))).cookies["abgate_session"]["secure"]


async def test_a_session_holds_in_another_process_until_it_expires_or_the_token_changes(
    serve, provider, monkeypatch
):
    first, second = await serve(), await serve()
    cookie = cookie_of(await sign_in(first))
    assert (await second.request("GET", UI, headers=cookie)).status == 200
    with monkeypatch.context() as later:
        later.setattr(session, "time", lambda: time() + session.LIFETIME + 1)
        assert (await second.request("GET", UI, headers=cookie)).status == 401
    await second.reload(make_config(provider.url, admin_token="another-admin-token"))
    assert (await second.request("GET", UI, headers=cookie)).status == 401


async def test_a_cookie_copied_before_signing_out_is_refused_by_every_process(serve):
    first, second = await serve(), await serve()
    copied, other = cookie_of(await sign_in(first)), cookie_of(await sign_in(first))
    form = {**PROMOTE, "csrf": await csrf_of(first, copied)}

    await first.request("POST", f"{UI}/sign-out", data=form, headers=copied)

    for gateway in (first, second):
        assert (await gateway.request("POST", f"{UI}/change", data=form, headers=copied)).status == 401
        assert (await gateway.request("GET", UI, headers=other)).status == 200
    assert await first.admin("GET", "/promotions") == {"promotions": []}


def test_an_expiry_cannot_be_moved():
    expiry, rest = session.new_cookie(ADMIN_TOKEN).split(".", 1)
    assert not session.read_cookie(f"{int(expiry) + 1}.{rest}", {ADMIN_TOKEN: Person("admin", "operator")})


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("test?name=a%2Fb", f"{UI}/test?name=a%2Fb"),
        ("events?x=%0d%0aA:b", f"{UI}/events?x=%0D%0AA%3Ab"),
        ("//elsewhere.invalid", UI),
        ("https://elsewhere.invalid/", UI),
        ("../../healthz", UI),
    ],
)
async def test_signing_in_leads_only_to_a_page_of_the_dashboard(gateway, wanted, reached):
    assert (await sign_in(gateway, next=wanted)).headers["Location"] == reached


async def test_a_form_needs_the_csrf_token_of_its_own_session(gateway):
    async def post(headers, csrf):
        form = {**PROMOTE, "csrf": csrf}
        return (await gateway.request("POST", f"{UI}/change", data=form, headers=headers)).status

    ours, theirs = cookie_of(await sign_in(gateway)), cookie_of(await sign_in(gateway))
    assert await post(ours, "") == await post(ours, await csrf_of(gateway, theirs)) == 403
    assert await post({**BEARER, "Sec-Fetch-Site": "cross-site"}, "") == 403
    await read(gateway, "/change", **PROMOTE)
    assert await gateway.admin("GET", "/promotions") == {"promotions": []}
    await post(ours, await csrf_of(gateway, ours))
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] == "treatment"


async def test_it_works_in_a_host_that_is_itself_mounted_under_a_prefix(aiohttp_client, provider, tmp_path):
    outer, host = web.Application(), web.Application()
    abgate.setup(host, make_config(provider.url, store=str(tmp_path / "store.db")), pipeline=Pipeline())
    outer.add_subapp("/llm", host)
    client = await aiohttp_client(outer)
    response = await client.post(f"/llm{UI}/sign-in", data={"token": ADMIN_TOKEN})
    assert (response.status, response.url.path) == (200, f"/llm{UI}")
    assert {(await client.get(link)).status for link in links(await response.text())} == {200}


def test_a_gateway_loads_no_page_code_until_a_page_is_asked_for():
    code = "import sys, abgate.serve.gateway; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "abgate.admin.dashboard" in loaded
    assert not {"jinja2", "abgate.reports.pages", "abgate.admin.dashboard.site"} & set(loaded)
