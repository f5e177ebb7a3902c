"""Live results for the terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from abgate.reports import numbers
from abgate.reports.terminal import printable

if TYPE_CHECKING:
    from abgate.rollout.results import LiveResults, VariantResults


def print_status(tests: Sequence["LiveResults"]) -> None:
    console = Console(soft_wrap=True)
    if not tests:
        console.print("The config has no A/B test.")
    for test in tests:
        heading = f"{test.name}  (by {test.assign_by}, revision {test.revision[:8]})"
        console.print(Text(printable(heading), style="bold"))
        for line in _findings(test):
            console.print(Text(printable(line)))
        console.print(_table(test))


def _findings(test: "LiveResults") -> Iterator[str]:
    if test.promoted:
        yield f"{test.promoted} is promoted, and gets all of the traffic."
    yield test.reason
    if test.unkeyed:
        yield f"{numbers.count(test.unkeyed, 'request')} had no {test.assign_by}; they are not evidence."
    for variant in test.variants:
        if shadow := variant.shadow:
            calls = f"{numbers.count(shadow.requests, 'call')}, {numbers.count(shadow.errors, 'error')}"
            yield f"Shadow {variant.name}: {calls}, cost {numbers.money(shadow.cost)}."
            yield from (f"  {name}: {verdict.reason}" for name, verdict in shadow.scores.items())


def _table(test: "LiveResults") -> Table:
    """Variants stand side by side, so that the table fits a narrow terminal."""
    columns = [_figures(test, variant) for variant in test.variants]
    table = Table("", box=box.SIMPLE_HEAD)
    for variant in test.variants:
        name = printable(variant.name) + (" (paused)" if variant.paused else "")
        table.add_column(Text(name), justify="right", overflow="fold")
    for label in columns[0]:
        table.add_row(Text(printable(label)), *(column[label] for column in columns))
    return table


def _figures(test: "LiveResults", variant: "VariantResults") -> dict[str, str]:
    bounds = [numbers.number(bound, signed=True) for bound in variant.interval or ()]
    return {
        f"{test.metric} (mean)": numbers.number(variant.mean),
        "  difference": numbers.number(variant.difference, signed=True),
        "  interval": " to ".join(bounds) or numbers.UNKNOWN,
        "  rated units": f"{variant.rated_units:,} ({numbers.percent(variant.share_rated, 0)})",
        **{f"score {name}": numbers.percent(score.mean) for name, score in variant.scores.items()},
        "requests": numbers.count(variant.requests),
        "errors": numbers.count(variant.errors),
        **{
            f"{label} p50 / p95": f"{numbers.duration(times.p50)} / {numbers.duration(times.p95)}"
            for label, times in (("latency", variant.latency_ms), ("first token", variant.first_token_ms))
        },
        "tokens in / out": f"{numbers.count(variant.input_tokens)} / {numbers.count(variant.output_tokens)}",
        "cost": numbers.money(variant.cost),
    }
