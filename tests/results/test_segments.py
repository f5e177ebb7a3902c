import asyncio

import pytest

from abgate.config.problems import ConfigError
from abgate.loading import load_catalog
from abgate.testing import Scripted
from benchmarks.simulations.segments import share_with_a_finding
from tests.harness import V2, eventually, make_config

SEGMENTS = {"language": "metadata.language", "plan": "header:X-Plan"}


async def by(gateway, segment):
    segments = (await gateway.admin("GET", f"/ab-tests/tone?by={segment}"))["segments"]
    return {value: results["variants"] for value, results in segments.items()}


async def units_by(gateway, segment):
    values = await by(gateway, segment)
    return {value: sum(each["units"] for each in variants) for value, variants in values.items()}


async def listed(gateway, segment):
    return (await gateway.admin("GET", f"/requests?segment={segment}"))["requests"]


@pytest.mark.parametrize(("failure", "worse_on"), [("wrong", "thumbs"), (Scripted("down", 500), "errors")])
async def test_a_variant_that_fails_in_one_language_is_found(serve, provider, failure, worse_on):
    provider.respond = lambda asked: failure if V2 in asked.system and asked.question == "de" else "right"
    gateway = await serve(test={"segments": SEGMENTS})

    async def rated(number):
        language = "de" if number % 2 else "en"
        answer = await gateway.chat(language, request_id=f"r{number}", metadata={"language": language})
        if answer.ok:
            label = "thumbs_up" if b"right" in answer.content_read else "thumbs_down"
            await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": label})

    async def found():
        results = await gateway.admin("GET", "/ab-tests/tone")
        return any(each["segment"] == "language" for each in results["worse_in"]) and results

    await asyncio.gather(*map(rated, range(300)))
    results = await eventually(found)

    assert f"treatment is worse on {worse_on} where language is 'de'." in results["reason"]
    values = await by(gateway, "language")
    assert [values[language][1]["worse_on"] for language in ("de", "en")] == [[worse_on], []]


async def test_a_unit_stays_in_the_segment_of_its_first_request(serve, store):
    gateway = await serve(test={"segments": SEGMENTS, "assign_by": "user"}, store=store)
    await gateway.chat(user="a", metadata={"language": "de"}, headers={"X-Plan": "pro"})
    await gateway.chat(user="a", metadata={"language": "en"})
    await gateway.chat(user="b", metadata={"language": "en"})
    await gateway.chat(user="c", metadata=["not", "an", "object"])

    assert await units_by(gateway, "language") == {"de": 1, "en": 1, "unknown": 1}
    assert [each["segments"] for each in await listed(gateway, "language:de")] == [
        {"language": "de", "plan": "pro"}
    ] * 2
    assert len(await listed(gateway, "language:en")) == 1 and await listed(gateway, "language:d") == []


async def test_values_are_bounded_in_number_and_length(serve, store):
    gateway = await serve(test={"segments": SEGMENTS}, store=store)
    values = ["x" * 5000, "a\0b \ud83d", True, 7, *(f"v{number}" for number in range(26))]
    for some in (values[:4], values[4:]):
        for value in some:
            assert (await gateway.chat(metadata={"language": value})).ok
        await by(gateway, "language")  # within one batch, rows are counted in no fixed order

    units = await units_by(gateway, "language")
    assert len(units) == 21 and units["other"] == len(await listed(gateway, "language:other")) == 10
    assert units.keys() >= {"x" * 100, "a\ufffdb \ufffd", "true", "7"}


async def test_outcomes_count_in_their_units_segment(serve):
    test = {"segments": SEGMENTS, "assign_by": "user", "metric": "resolved"}
    gateway = await serve(test=test, metrics={"resolved": {}})
    await gateway.chat(user="a", metadata={"language": "de"})
    await gateway.chat(user="b", metadata={"language": "en"})
    await gateway.admin("POST", "/outcomes", {"outcomes": [{"unit": "a", "metric": "resolved"}]})

    values = await by(gateway, "language")
    means = {
        value: [each["mean"] for each in variants if each["units"]] for value, variants in values.items()
    }
    assert means == {"de": [1], "en": [0]}


async def test_an_unknown_segment_or_filter_names_the_valid_ones(serve):
    gateway = await serve(test={"segments": SEGMENTS})

    unknown_segment = await gateway.admin("GET", "/ab-tests/tone?by=country", status=400)
    unknown_filter = await gateway.admin("GET", "/ab-tests/tone?segment=language", status=400)

    assert "language, plan" in unknown_segment["error"]["message"]
    assert "by" in unknown_filter["error"]["message"]


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ({"a": "language"}, "metadata.FIELD"),
        ({"a:b": "consumer"}, "':'"),
        ({"a": "header:Cookie"}, "credentials"),
    ],
)
def test_a_bad_segment_is_refused(segments, message):
    with pytest.raises(ConfigError, match=message):
        load_catalog(make_config("http://127.0.0.1:9/v1", test={"segments": segments}))


def test_equal_variants_rarely_differ_in_any_of_twenty_segments():
    assert share_with_a_finding(runs=20, units=4000) <= 0.05
    assert share_with_a_finding(runs=3, units=4000, harm=0.5) == 1
