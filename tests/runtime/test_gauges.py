import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import eventually


async def gauges(gateway, variant):
    text = (await gateway.request("GET", "/metrics")).content_read.decode()
    return {
        sample.name.removeprefix("abgate_variant_"): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels == {"experiment": "tone", "variant": variant}
    }


async def test_prometheus_gets_the_figures_of_the_results(gateway):
    async def rated(number):
        await gateway.chat(request_id=f"r{number}")
        label = "thumbs_up" if number % 3 else "thumbs_down"
        await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": label})

    async def treatment():
        variants = (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
        return sum(each["rated_units"] for each in variants) == 150 and variants[1]

    assert str((await gauges(gateway, "treatment"))["mean"]) == "nan"
    await asyncio.gather(*map(rated, range(150)))
    results, shown = await eventually(treatment), await gauges(gateway, "treatment")

    assert (shown["rated_units"], shown["mean"]) == (results["rated_units"], pytest.approx(results["mean"]))
    assert [shown["interval_low"], shown["interval_high"]] == pytest.approx(results["interval"])
