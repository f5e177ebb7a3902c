"""Seeded simulations through the real decision code: python -m benchmarks.decisions"""

import statistics
from collections.abc import Iterator

from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.simulations import scenarios, segments

RACES = 2000
MISTAKES = {
    "Equal variants in evals: one is promoted": scenarios.FALSE_PROMOTIONS,
    "Worse by the margin in evals: it is promoted as not worse": scenarios.FALSE_GOALS_ON_EVALS,
    "Equal variants live: a winner is named": scenarios.FALSE_WINNERS,
    "A sound split: the check objects": scenarios.FALSE_ALARMS,
    "Equal variants: one is paused": scenarios.FALSE_PAUSES,
}


def main() -> None:
    times_to_pause()
    judge([*mistakes(), false_segment_findings(), *race()])


def times_to_pause() -> None:
    heading("After 100,000 healthy requests: the variant's requests until it is paused", "Runs", "Median")
    for scenario in scenarios.TIMES_TO_PAUSE:
        row(scenario.name, scenario.runs, f"{statistics.median(scenario.results(scenario.runs)):,.0f}")


def mistakes() -> Iterator[Target]:
    for title, group in MISTAKES.items():
        heading(title, "Runs", "Share")
        percents = []
        for scenario in group:
            percents.append(100 * statistics.fmean(scenario.results(scenario.runs)))
            row(scenario.name, f"{scenario.runs:,}", f"{percents[-1]:.1f}%")
        yield Target(f"{title}, at worst", [max(percents)], 5, "%")


def false_segment_findings() -> Target:
    share = segments.share_with_a_finding(runs=200, units=10_000)
    return Target("Equal variants: a finding in any of 20 segments", [100 * share], 5, "%")


def race() -> Iterator[Target]:
    heading("0.70 against 0.75: answers to decide", "Runs", "Median")
    answers = scenarios.answers_to_tell_apart(RACES)
    for rule, median in answers.items():
        row(rule, f"{RACES:,}", f"{median:,.0f}")
    for rule, limit in {"abgate": 1, "abgate with shadows": 0.5}.items():
        yield Target(
            f"Answers to decide, {rule} / TensorZero", [answers[rule] / answers["TensorZero"]], limit
        )


if __name__ == "__main__":
    main()
