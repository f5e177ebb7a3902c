"""Sentences about a live test, for the terminal and the dashboard alike."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from abgate import numbers

if TYPE_CHECKING:
    from abgate.results.live import LiveResults

TRAFFIC_LABELS = {"requests_per_unit": "requests for a unit", "cost_per_unit": "cost for a unit"}


def progress_notes(test: "LiveResults") -> Iterator[str]:
    if test.forecast and test.forecast.units:
        units, days = numbers.count(test.forecast.units, "more unit"), test.forecast.days
        yield f"A verdict needs about {units}{'' if days is None else f', or {_days(days)}'}."
    if test.exposure is not None and test.exposure < 1:
        yield f"{numbers.share(test.exposure)} of the units are in the test, and the others get the control."
    if ramp := test.ramp:
        step = f"The ramp's next step, to {numbers.share(ramp.next_share)},"
        if ramp.held_because:
            yield f"{step} waits, because {ramp.held_because}."
        elif ramp.due_at:
            yield f"{step} is due at {datetime.fromtimestamp(ramp.due_at, UTC):%Y-%m-%d %H:%M} UTC."


def score_notes(test: "LiveResults") -> Iterator[str]:
    for name, score in test.scores.items():
        if thumbs := score.thumbs:
            agreement = f"{numbers.percent(thumbs.agreement, 0)} of {numbers.count(thumbs.answers, 'answer')}"
            yield (
                f"{name} agrees with the thumbs on {agreement} (kappa {numbers.number(thumbs.kappa)}). "
                f"It passed {thumbs.false_passes:,} that people disliked, "
                f"and failed {thumbs.false_failures:,} that they liked."
            )
        if score.judge_calls:
            calls = numbers.count(score.judge_calls, "call")
            cost = (
                "an unknown cost"
                if score.judge_cost is None
                else f"a cost of {numbers.money(score.judge_cost)}"
            )
            yield f"The judge of {name}: {calls}, at {cost}."


def _days(days: float) -> str:
    return "less than a day" if days < 1 else "1 day" if days == 1 else f"{days:,g} days"
