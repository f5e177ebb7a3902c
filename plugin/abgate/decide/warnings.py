"""What a reader of a test's results should know before trusting them."""

from collections.abc import Iterator, Mapping

from abgate.evidence.tally import Counts, Tally

MIN_REQUESTS = 20  # of a test, before a share of them says anything
MIN_CASES = 3  # of a fault, before it is mentioned
MIN_FAILOVER_SHARE = 0.05


def mostly_fails(errors: float, requests: int) -> bool:
    return errors >= MIN_CASES and errors > requests / 2


def traffic_warnings(tallies: Mapping[str, Tally]) -> Iterator[str]:
    for name, tally in tallies.items():
        served = tally.served()
        if mostly_fails(served.errors, served.not_rejected):
            yield f"{name} has failed {served.errors / served.not_rejected:.0%} of its requests."
        if (share := served.failover_share) and share >= MIN_FAILOVER_SHARE:
            yield f"{name} failed over on {share:.0%} of its requests, so they went to another model."
        if served.same_as_control >= MIN_CASES and served.same_as_control > served.not_rejected / 2:
            yield _describe_sameness(name, served)
    assigned = sum(tally.counts.get("assigned", Counts()).not_rejected for tally in tallies.values())
    busiest = max((tally.busiest_unit for tally in tallies.values()), default=0)
    if assigned >= MIN_REQUESTS and busiest > assigned / 2:
        yield (
            f"One unit holds {busiest / assigned:.0%} of the traffic, and counts once; "
            "check that callers do not share the key that assign_by names."
        )


def _describe_sameness(name: str, served: Counts) -> str:
    params = " and ".join(sorted(served.dropped_params))
    cause = f", since {params} could not be sent" if params else ""
    share = served.same_as_control / served.not_rejected
    return f"This is an A/A test: {share:.0%} of {name}'s requests were the same as the control's{cause}."
