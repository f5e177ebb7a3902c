"""Short ways to fill a gateway and to read its dashboard."""

import asyncio
import html
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from yarl import URL

from tests.harness import ADMIN_TOKEN

UI = "/experiments/ui"
BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
ADMINS = [
    {"name": name, "token": f"token-of-the-{role}", "role": role}
    for name, role in [("vera", "viewer"), ("edda", "editor"), ("otto", "operator")]
]
MARKUP = "</script></pre><img src=x onerror=alert(1)>{{7*7}}"
PLAIN = {"provider": "sim", "provider_model": "smol"}
NO_TEST = {"models": {"chat": {**PLAIN, "prompt": "greeting"}, "helper": PLAIN}, "ab_tests": {}}
EVALS = {
    "sums": {
        "model": "small",
        "golden_set": [{"input": f"{n} + 0?", "expected": "right", "scorer": "contains"} for n in range(12)],
    }
}


def bearer(role):
    return {"Authorization": f"Bearer token-of-the-{role}"}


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


async def crawl(gateway, headers=BEARER):
    """Every page that links lead to, by its address."""
    pages, waiting = {}, [UI]
    while waiting:
        if (address := waiting.pop()) not in pages:
            async with gateway.session.get(URL(gateway.url + address, encoded=True), headers=headers) as got:
                pages[address] = await got.text()
                assert got.status == 200, (address, pages[address])
                assert "default-src 'none'" in got.headers["Content-Security-Policy"]
                waiting += links(pages[address]) if got.content_type == "text/html" else []
    return pages


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def problems(page):
    """What a page says about a refusal."""
    return text_of(re.search(r'role="alert".*?>(.*?)<(form|header)', page, re.DOTALL)[1])


@dataclass
class Form:
    action: str = ""
    fields: dict = field(default_factory=dict)


class _FormReader(HTMLParser):
    """What a browser would send of the last form that posts. Of fields with one name, it keeps the first."""

    form, _within = Form(), None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and given.get("method") == "post":
            self.form = Form(given["action"])
        elif tag in ("select", "textarea") and given["name"] not in self.form.fields:
            self._within = given["name"]
        elif (
            tag == "option" and self._within and ("selected" in given or self._within not in self.form.fields)
        ):
            self.form.fields[self._within] = given["value"]
        elif tag == "input" and (given.get("type") != "checkbox" or "checked" in given):
            self.form.fields.setdefault(given["name"], given.get("value", ""))

    def handle_data(self, data):
        if self._within and self.lasttag == "textarea":
            self.form.fields[self._within] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._within = None


def form_of(page):
    reader = _FormReader()
    reader.feed(page)
    return reader.form


async def open_form(gateway, page, **query):
    return form_of(await read(gateway, page, **query))


async def send(gateway, form, *, headers=BEARER, **typed):
    """The response, with its `page` and the names of the fields that are marked `invalid`."""
    fields = {name: value for name, value in (form.fields | typed).items() if value is not None}
    response = await gateway.request("POST", form.action, data=fields, headers=headers, allow_redirects=False)
    response.page = await response.text()
    response.invalid = set(re.findall(r'name="(\w+)"[^>]* aria-invalid="true"', response.page))
    return response


async def enter(page, gateway, address="", token=ADMIN_TOKEN):
    await page.goto(gateway.url + UI + address)
    await page.get_by_label("Token").fill(token)
    await press(page, "Sign in")


async def press(page, name):
    """By keyboard, on the first link or button of that name."""
    link, button = (page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    async with page.expect_navigation():
        await link.or_(button).first.press("Enter")
