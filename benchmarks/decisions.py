"""Seeded simulations through the real decision code: python -m benchmarks.decisions"""

import statistics

from benchmarks.simulations import scenarios

RACES = 2000


def main() -> None:
    for title, group in {
        "Equal variants in evals: one is promoted": scenarios.FALSE_PROMOTIONS,
        "Equal variants live: a winner is named": scenarios.FALSE_WINNERS,
        "A sound split: the check objects": scenarios.FALSE_ALARMS,
        "Equal variants: one is paused": scenarios.FALSE_PAUSES,
    }.items():
        _heading(title)
        for scenario in group:
            _row(scenario.name, scenario.runs, f"{statistics.fmean(scenario.results(scenario.runs)):.1%}")
    _heading("After 100,000 healthy requests: the variant's requests until it is paused (median)")
    for scenario in scenarios.TIMES_TO_PAUSE:
        _row(scenario.name, scenario.runs, f"{statistics.median(scenario.results(scenario.runs)):,.0f}")
    _heading("0.70 against 0.75: answers to decide (median)")
    for rule, answers in scenarios.answers_to_tell_apart(RACES).items():
        _row(rule, RACES, f"{answers:,.0f}")


def _heading(title: str) -> None:
    print(f"\n| {title} | Runs | Result |\n|---|---:|---:|")


def _row(name: str, runs: int, result: str) -> None:
    print(f"| {name} | {runs:,} | {result} |", flush=True)


if __name__ == "__main__":
    main()
