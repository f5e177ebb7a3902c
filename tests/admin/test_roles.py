"""Every route and every page, against every role."""

import pytest

from abgate.admin.app import OPERATIONS
from abgate.admin.dashboard.site import PAGES
from abgate.config.problems import ConfigError
from abgate.loading import load_catalog
from tests.admin.dashboard.visits import ADMINS, EVALS, UI, bearer, cookie_of, crawl, rate, sign_in
from tests.harness import ADMIN_TOKEN, V2, make_config

# Written out, so that a route cannot be opened to a lesser role by accident. The rest are for operators.
FOR_VIEWERS = {"POST /verdict", "POST /promotions/evaluate"}  # and every GET but those below
FOR_EDITORS = {
    "POST /prompts/{name}/versions",
    "POST /try",
    "POST /evals/runs",
    "DELETE /evals/runs/{id}",
    "GET /ui/playground",
    "POST /ui/playground",
    "POST /ui/evals",
    "POST /ui/cancel",
}
FOR_OPERATORS = {f"GET /ui/{page}" for page in ("change", "override", "exposure", "new-test", "end-test")}


def is_open(route, role):
    if route in FOR_EDITORS:
        return role != "viewer"
    is_read = route in FOR_VIEWERS or (route.startswith("GET") and route not in FOR_OPERATORS)
    return is_read or role == "operator"


@pytest.mark.parametrize("role", ["viewer", "editor", "operator"])
async def test_every_route_and_page_is_open_to_just_the_roles_that_may_use_it(serve, role):
    gateway = await serve(admins=ADMINS)
    routes = [(each.method, each.path) for each in OPERATIONS]
    routes += [(each.method, f"/ui/{each.path}") for each in PAGES]

    for method, path in routes:
        address = "/experiments" + path.replace("{", "").replace("}", "")
        response = await gateway.request(method, address, headers=bearer(role))
        assert response.status not in (401, 500), (method, path)
        assert (response.status != 403) == is_open(f"{method} {path}", role), (method, path)


@pytest.mark.parametrize("role", ["viewer", "editor"])
async def test_pages_offer_only_what_the_role_may_do(serve, role):
    gateway = await serve(admins=ADMINS, evals=EVALS, test={"capture": {}})
    await rate(gateway, 2)
    await gateway.admin("POST", "/evals/runs", {"eval": "sums", "experiment": "tone", "wait": True})
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    await gateway.admin("PUT", "/pauses", {"experiment": "tone", "variant": "treatment"})

    pages = await crawl(gateway, bearer(role))  # which fails on a link that is refused

    assert any('method="post"' in page for page in pages.values()) == (role == "editor")


async def test_an_editor_s_run_promotes_nothing(serve, provider):
    provider.respond = lambda received: "right" if received.system == V2 else "wrong"
    gateway = await serve(admins=ADMINS, evals=EVALS, auto_promotion={})
    run = {"eval": "sums", "experiment": "tone", "wait": True}

    await gateway.request("POST", "/experiments/evals/runs", json=run, headers=bearer("editor"))
    assert await gateway.admin("GET", "/promotions") == {"promotions": []}

    await gateway.request("POST", "/experiments/evals/runs", json=run, headers=bearer("operator"))
    assert (await gateway.admin("GET", "/ab-tests/tone"))["promoted"] == "treatment"


async def test_removing_a_token_ends_its_sign_ins_and_a_new_role_holds_at_once(serve, provider):
    gateway = await serve(admins=ADMINS)
    viewer, editor, operator = [cookie_of(await sign_in(gateway, token=each["token"])) for each in ADMINS]

    await gateway.reload(make_config(provider.url, admins=[ADMINS[0], {**ADMINS[2], "role": "viewer"}]))

    async def status(cookie, page=""):
        return (await gateway.request("GET", UI + page, headers=cookie)).status

    assert [await status(each) for each in (viewer, editor, operator)] == [200, 401, 200]
    assert await status(operator, "/playground") == 403


@pytest.mark.parametrize(
    ("admin", "said"),
    [
        ({"name": "vera", "token": "another"}, r"admins\[3\].name: is a duplicate"),
        ({"name": "new", "token": ADMINS[0]["token"]}, r"admins\[3\].token: is a duplicate"),
        ({"name": "new", "token": ADMIN_TOKEN}, "must differ from admin_token"),
        ({"name": "new", "token": "for-feedback"}, "must differ from feedback.token"),
        ({"name": "guardrail", "token": "another"}, "is taken"),
        ({"name": "new", "token": ""}, "token"),
    ],
)
def test_each_admin_needs_a_name_and_a_token_of_their_own(admin, said):
    admins = [*ADMINS, {**admin, "role": "viewer"}]
    with pytest.raises(ConfigError, match=said):
        load_catalog(make_config("http://127.0.0.1:9", admins=admins, feedback={"token": "for-feedback"}))
