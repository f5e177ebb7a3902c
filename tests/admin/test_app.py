import stat

import pytest

from abgate.admin.app import OPERATIONS
from tests.harness import ADMIN_TOKEN, in_process, make_config, write_config

AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
FEEDBACK = {"request_id": "r", "label": "thumbs_up"}


async def test_every_route_needs_an_admin_s_token_but_for_the_two_that_take_feedback(serve):
    gateway = await serve(feedback={"token": "for-feedback"})
    routes = [(each.method, each.path.replace("{", "").replace("}", "")) for each in OPERATIONS]

    for method, path in [*routes, ("GET", "/openapi.json"), ("GET", "/metrics"), ("GET", "/nowhere")]:
        for token in ("", "wrong", "for-feedback"):
            headers = {"Authorization": f"Bearer {token}"}
            response = await gateway.request(method, f"/experiments{path}", json=FEEDBACK, headers=headers)
            is_open = token == "for-feedback" and path in ("/feedback", "/outcomes")
            assert (response.status != 401) == is_open, path


async def test_a_token_is_generated_once_into_a_private_file(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url, admin_token=None))
    async with in_process(path):
        token = (tmp_path / "abgate.token").read_text().strip()

    async with in_process(path) as gateway:
        response = await gateway.request(
            "GET", "/experiments/prompts", headers={"Authorization": f"Bearer {token}"}
        )

    assert response.status == 200 and len(token) > 32
    assert stat.S_IMODE((tmp_path / "abgate.token").stat().st_mode) == 0o600


async def test_the_environment_can_give_the_token(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("ABGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    gateway = await serve(admin_token=None)

    assert await gateway.admin("GET", "/prompt-overrides") == {"overrides": []}
    assert not (tmp_path / "abgate.token").exists()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "said"),
    [
        ("POST", "/feedback", b'{"label": "x"}', 400, "request_id"),
        ("POST", "/feedback", b'{"request_id": "r", "label": " "}', 400, "label"),
        ("POST", "/feedback", b'{"request_id": "", "label": "x"}', 400, "request_id"),
        ("POST", "/feedback", b'{"request_id": "r", "label": "x", "value": NaN}', 400, "not valid JSON"),
        ("POST", "/feedback", b'{"request_id": "r", "label": "x", "value": 1e999}', 400, "out of range"),
        ("POST", "/feedback", b'{"request_id": "r", "label": "x", "value": true}', 400, "value"),
        ("POST", "/feedback", b'{"request_id": "r", "label": "x", "value": "4"}', 400, "value"),
        ("POST", "/feedback", b'{"\\ud83d": 1}', 400, "surrogate"),
        ("POST", "/feedback", b"{", 400, "JSON"),
        ("POST", "/feedback", b"[" * 100_000, 400, "nested"),
        ("POST", "/feedback", b" " * ((1 << 20) + 1), 413, "1 MiB"),
        ("PUT", "/prompt-overrides", b'{"prompt_name": "greting", "version": "v1"}', 400, "'greeting'"),
        ("PUT", "/prompt-overrides", b'{"prompt_name": "greeting", "version": "v9"}', 400, "v9"),
        ("DELETE", "/prompt-overrides", b'{"prompt_name": "nope"}', 400, "nope"),
        ("PUT", "/promotions", b'{"experiment": "nope", "variant": "control"}', 404, "nope"),
        ("PUT", "/promotions", b'{"experiment": "tone", "variant": "nope"}', 400, "nope"),
        ("PUT", "/pauses", b'{"experiment": "tone", "variant": "control"}', 400, "is the control"),
        ("GET", "/requests?passed=null", b"", 400, "passed"),
        ("POST", "/reload", b"[]", 400, "object"),
        ("GET", "/events?limit=0", b"", 400, "limit"),
        ("GET", "/ab-tests/tone?revision=nope", b"", 404, "revision"),
        ("GET", "/feedback", b"", 405, "POST"),
        ("GET", "/nowhere", b"", 404, "openapi.json"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_bad_input_gets_an_error_that_names_the_cause(gateway, method, path, body, status, said):
    response = await gateway.request(method, f"/experiments{path}", data=body, headers=AS_ADMIN)

    error = (await response.json())["error"]
    assert (response.status, error.keys()) == (status, {"code", "message"})
    assert said in error["message"]


async def test_feedback_is_stored_as_it_was_given(gateway):
    feedback = {**FEEDBACK, "request_id": "a/b c", "comment": "'; --", "consumer": "acme", "model": "chat"}

    assert await gateway.admin("POST", "/feedback", feedback) == {"status": "accepted"}

    record = await gateway.admin("GET", "/requests/a%2Fb%20c")
    assert record["assignments"] == [] and record["feedback"][0].items() >= feedback.items()


async def test_feedback_can_be_turned_off(serve):
    gateway = await serve(feedback={"enabled": False})

    await gateway.admin("POST", "/feedback", FEEDBACK, status=403)

    assert await gateway.query("SELECT count(*) FROM ai_feedback") == [(0,)]


async def test_prompts_show_what_is_in_effect_and_where(gateway):
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})

    (prompt,) = (await gateway.admin("GET", "/prompts"))["prompts"]

    assert (prompt["active"], prompt["effective"], prompt["used_by"]) == ("v1", "v2", ["alias helper"])
    assert prompt["versions"]["v1"]["pinned_by"] == ["variant tone/control"]
    listed = await gateway.admin("GET", "/prompt-overrides")
    assert listed == {"overrides": [{"prompt_name": "greeting", "version": "v2"}]}


async def test_long_lists_come_a_page_at_a_time(gateway):
    for version in ("v1", "v2", "v1", "v2", "v1"):
        await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": version})

    pages = [await gateway.admin("GET", "/events?limit=2")]
    while pages[-1]["next_cursor"]:
        pages.append(await gateway.admin("GET", f"/events?limit=2&cursor={pages[-1]['next_cursor']}"))

    assert [[event["id"] for event in page["events"]] for page in pages] == [[5, 4], [3, 2], [1]]
