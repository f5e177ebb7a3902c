"""Text from right to left keeps its order on every page."""

from html.parser import HTMLParser

from tests.admin.dashboard.visits import crawl
from tests.harness import make_config

ARABIC = "طلب Amazon اليوم"
UNSTYLED = ("script", "title", "option")


class Undirected(HTMLParser):
    """Finds the elements that hold ARABIC, and take their direction from the page around them."""

    def __init__(self, page):
        super().__init__()
        self.found, self._open = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        if tag not in ("input", "meta", "link", "br"):
            self._open.append((tag, tag in ("bdi", *UNSTYLED) or ("dir", "auto") in attributes))

    def handle_endtag(self, tag):
        while self._open and self._open.pop()[0] != tag:
            pass

    def handle_data(self, data):
        if ARABIC in data and not any(is_directed for _, is_directed in self._open[-2:]):
            self.found.append((self._open[-1][0], data.strip()))


async def test_every_users_text_has_a_direction_of_its_own(serve, provider):
    provider.respond = lambda received: ARABIC
    scores = {"kind": {"scorer": "contains", "expected": f"{ARABIC}!"}}
    versions = {"v1": {"system": ARABIC + "{{end}}", "variables": {"end": ARABIC}}, "v2": {"system": ARABIC}}
    config = make_config(
        provider.url,
        test={"capture": {}, "segments": {"topic": "metadata.topic"}, "online_scores": scores},
        evals={"one": {"model": "small", "golden_set": [{"input": ARABIC, "expected": ARABIC}]}},
        prompts={"greeting": {"versions": versions, "active": "v1"}},
    )
    gateway = await serve(config)
    await gateway.chat(ARABIC, request_id="r", metadata={"topic": ARABIC})
    await gateway.admin(
        "POST", "/feedback", {"request_id": "r", "label": ARABIC, "comment": ARABIC, "expected": ARABIC}
    )
    await gateway.admin("POST", "/evals/runs", {"eval": "one", "experiment": "tone", "wait": True})
    await gateway.admin(
        "PUT", "/promotions", {"experiment": "tone", "variant": "treatment", "reason": ARABIC}
    )
    pages = {
        address: page for address, page in (await crawl(gateway)).items() if page.startswith("<!doctype")
    }
    assert sum(ARABIC in page for page in pages.values()) > 5
    assert {address: found for address, page in pages.items() if (found := Undirected(page).found)} == {}
