"""A summary of a test's results at the time of an event, stored with that event."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from abgate.catalog.resolved import ResolvedTest
from abgate.errors import StoreError
from abgate.results.live import live_results
from abgate.store.database import Reader
from abgate.store.state import Event
from abgate.traffic.snapshot import Snapshot

log = logging.getLogger("abgate.rollout")


async def with_evidence(reader: Reader, before: Snapshot, events: Iterable[Event]) -> list[Event]:
    completed = []
    for event in events:
        if test := before.catalog.tests.get(event.experiment or ""):
            evidence = " ".join(filter(None, (await _describe(reader, before, test), event.evidence)))
            completed.append(replace(event, revision=test.revision, evidence=evidence or None))
        else:
            completed.append(event)
    return completed


async def _describe(reader: Reader, snapshot: Snapshot, test: ResolvedTest) -> str | None:
    try:
        results = await live_results(reader, snapshot, test.name)
    except StoreError:
        raise
    except Exception:  # nothing may keep an operator from a pause or a rollback
        log.exception("The evidence of %s could not be read for its event", test.name)
        return None
    spelling = ".1%" if results.metrics[results.metric].is_rate else ".4g"
    figures = [
        f"{variant.name} {variant.mean:{spelling}} over {variant.rated_units:,} units"
        for variant in results.variants
        if variant.mean is not None
    ]
    requests = [f"{each.name} {each.requests:,} ({each.errors:,} failed)" for each in results.variants]
    means = f" Mean of {results.metric}: {', '.join(figures)}." if figures else ""
    return f"{results.reason}{means} Requests: {', '.join(requests)}."
