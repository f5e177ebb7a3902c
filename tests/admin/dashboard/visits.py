"""Short ways to fill a gateway and to read its dashboard."""

import asyncio
import html
import re

from tests.harness import ADMIN_TOKEN

UI = "/experiments/ui"
BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
MARKUP = "</script></pre><img src=x onerror=alert(1)>{{7*7}}"
EVALS = {
    "sums": {
        "model": "small",
        "golden_set": [{"input": f"{n} + 0?", "expected": "right", "scorer": "contains"} for n in range(12)],
    }
}


async def read(gateway, page="", status=200, **query):
    response = await gateway.request("GET", UI + page, params=query, headers=BEARER)
    assert response.status == status, response.content_read
    return await response.text()


async def submit(gateway, page, **form):
    return await gateway.request("POST", UI + page, data=form, headers=BEARER, allow_redirects=False)


async def sign_in(gateway, *, headers=None, at=UI, **form):
    form = {"token": ADMIN_TOKEN, **form}
    return await gateway.request("POST", f"{at}/sign-in", data=form, headers=headers, allow_redirects=False)


def cookie_of(response):
    return {"Cookie": f"abgate_session={response.cookies['abgate_session'].value}"}


async def csrf_of(gateway, cookie):
    page = await (await gateway.request("GET", UI, headers=cookie)).text()
    return re.search(r'name="csrf" value="(\w+)"', page)[1]


def heading(page):
    return html.unescape(re.search(r"<h1>(.*?)</h1>", page, re.DOTALL)[1])


def links(page):
    return [html.unescape(link) for link in re.findall(r'(?:href|src)="(/[^"#]*)', page)]


async def rate(gateway, count, *, liked="treatment"):
    """Requests whose answers get a thumbs up if they are from the `liked` variant, else down."""

    async def one(number):
        answer = await gateway.chat(request_id=f"rated-{number}")
        label = "thumbs_up" if answer.headers["x-abgate-variant"] == liked else "thumbs_down"
        await gateway.admin("POST", "/feedback", {"request_id": f"rated-{number}", "label": label})

    await asyncio.gather(*map(one, range(count)))
