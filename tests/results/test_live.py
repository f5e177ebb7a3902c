import json

import pytest

from abgate.testing import Scripted
from tests.harness import abgate, make_config


async def rate(gateway, request_id, label, **more):
    await gateway.admin("POST", "/feedback", {"request_id": request_id, "label": label, **more})


async def served(gateway, response):
    variants = (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
    return next(each for each in variants if each["name"] == response.headers["x-abgate-variant"])


async def test_a_test_without_traffic_has_unknowns_and_no_winner(gateway):
    (results,) = (await gateway.admin("GET", "/ab-tests"))["ab_tests"]

    assert (results["winner"], results["promoted"], results["sample_ratio_ok"]) == (None, None, True)
    assert results["aliases"] == ["chat"] and "No winner yet" in results["reason"]
    for variant in results["variants"]:
        assert (variant["requests"], variant["mean"], variant["cost"], variant["input_tokens"]) == (
            0,
            None,
            None,
            None,
        )


async def test_every_feedback_is_kept_and_the_latest_counts(gateway):
    response = await gateway.chat(request_id="r")
    await rate(gateway, "r", "thumbs_up")
    assert (await served(gateway, response))["mean"] == 1

    await rate(gateway, "r", "thumbs_down")
    await rate(gateway, "r", "off_topic", comment="not a rating")

    variant = await served(gateway, response)
    assert (variant["mean"], variant["rated_units"], variant["share_rated"]) == (0, 1, 1)
    labels = [each["label"] for each in (await gateway.admin("GET", "/requests/r"))["feedback"]]
    assert labels == ["thumbs_up", "thumbs_down", "off_topic"]


async def test_a_label_with_a_value_can_be_the_metric_even_in_hindsight(gateway, provider):
    response = await gateway.chat(request_id="r")
    await rate(gateway, "r", "stars", value=4)
    assert (await served(gateway, response))["mean"] is None

    await gateway.reload(make_config(provider.url, test={"metric": "stars"}))

    assert (await served(gateway, response))["mean"] == 4


async def test_a_request_retried_under_one_id_is_one_unit(gateway, provider):
    provider.respond = lambda request: Scripted("busy", status=503) if len(provider.received) < 3 else "a b"

    for _ in range(3):
        response = await gateway.chat("one", request_id="r", stream=True)

    variant = await served(gateway, response)
    assert (variant["requests"], variant["errors"], variant["units"]) == (3, 2, 1)
    assert (variant["input_tokens"], variant["output_tokens"], variant["cost"]) == (3, 2, pytest.approx(7e-6))
    row = (await gateway.assignments("r"))[-1]
    assert variant["latency_ms"]["p50"] == pytest.approx(row["latency_ms"], rel=0.02, abs=0.01)
    assert variant["first_token_ms"]["p99"] == pytest.approx(row["first_token_ms"], rel=0.02, abs=0.01)


async def test_the_status_command_shows_what_the_api_shows(gateway):
    await rate(gateway, (await gateway.chat()).headers["x-request-id"], "thumbs_up")
    expected = await gateway.admin("GET", "/ab-tests")

    _, as_json, _ = await abgate("status", "-c", gateway.path, "--json")
    status, text, _ = await abgate("status", "-c", gateway.path)
    refused, _, complaint = await abgate("status", "-c", gateway.path, "--experiment", "tones")

    assert json.loads(as_json) == expected
    assert status == 0 and "treatment" in text and expected["ab_tests"][0]["reason"] in text
    assert refused == 2 and "did you mean 'tone'" in complaint


async def test_thumbs_count_however_they_are_spelled(gateway):
    response = await gateway.chat(request_id="r")

    await rate(gateway, "r", "Thumbs-Up")

    assert (await served(gateway, response))["mean"] == 1


async def test_feedback_that_names_an_alias_rates_only_its_test(serve, provider):
    config = make_config(provider.url, models={"other": {"ab_test": "second"}})
    tests = config["ai"]["experiments"]["ab_tests"]
    tests["second"] = tests["tone"]
    gateway = await serve(config)
    for alias in ("chat", "other"):
        await gateway.chat(model=alias, request_id="r")

    await rate(gateway, "r", "thumbs_down", model="chat")

    results = (await gateway.admin("GET", "/ab-tests"))["ab_tests"]
    assert [sum(each["rated_units"] for each in test["variants"]) for test in results] == [1, 0]


async def test_status_tells_of_an_edit_that_is_not_served_and_of_stray_feedback(gateway):
    await rate(gateway, "chatcmpl-1", "thumbs_up")
    revision = (await gateway.admin("GET", "/ab-tests/tone"))["revision"]
    gateway.path.write_text(gateway.path.read_text().replace("briefly", "in verse"))

    _, _, notes = await abgate("status", "-c", gateway.path)

    assert f"--revision {revision}" in notes and "x-request-id" in notes
