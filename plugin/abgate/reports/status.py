"""Live results for the terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from abgate import numbers
from abgate.reports.live_notes import TRAFFIC_LABELS, progress_notes, score_notes
from abgate.reports.terminal import printable

if TYPE_CHECKING:
    from abgate.results.live import LiveResults, MetricResults, VariantResults

_Row = tuple[str, list[str]]  # a label, and a cell for each variant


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
    promoted = next((variant for variant in test.variants if variant.name == test.promoted), None)
    if promoted and promoted.paused:
        yield f"{promoted.name} is promoted but paused, so the control gets all of the traffic."
    elif promoted:
        yield f"{promoted.name} is promoted, and gets all of the traffic."
    yield test.reason
    if not promoted:
        yield from progress_notes(test)
    if test.unkeyed:
        yield f"{numbers.count(test.unkeyed, 'request')} had no {test.assign_by}; they are not evidence."
    yield from score_notes(test)
    for variant in test.variants:
        if shadow := variant.shadow:
            calls = f"{numbers.count(shadow.requests, 'call')}, {numbers.count(shadow.errors, 'error')}"
            yield f"Shadow {variant.name}: {calls}, cost {numbers.money(shadow.cost)}."
            yield from (f"  {name}: {verdict.reason}" for name, verdict in shadow.scores.items())


def _table(test: "LiveResults") -> Table:
    """Variants stand side by side, so that the table fits a narrow terminal."""
    table = Table("", box=box.SIMPLE_HEAD)
    for variant in test.variants:
        state = " (paused)" if variant.paused else " (dropped)" if variant.dropped else ""
        table.add_column(Text(printable(variant.name) + state), justify="right", overflow="fold")
    rows = [row for name, metric in test.metrics.items() for row in _metric_rows(name, metric)]
    columns = [_traffic_figures(variant) for variant in test.variants]
    rows += [(label, [column[label] for column in columns]) for label in columns[0]]
    if any(variant.failover_share for variant in test.variants):
        rows.append(("failed over", [numbers.percent(variant.failover_share) for variant in test.variants]))
    for label, cells in rows:
        table.add_row(Text(printable(label)), *cells)
    return table


def _metric_rows(name: str, metric: "MetricResults") -> Iterator[_Row]:
    is_traffic = metric.source == "traffic"
    is_money = is_traffic and name == "cost_per_unit"
    show = numbers.money if is_money else numbers.number
    notes = ["decides"] if metric.decides else []
    if metric.better == "lower" and not is_traffic:
        notes.append("lower is better")
    label = TRAFFIC_LABELS[name] if is_traffic else f"{name} ({', '.join(notes)})" if notes else name
    yield label, [show(each.mean) for each in metric.variants]
    if metric.decides:
        yield "  difference", [numbers.number(each.difference, signed=True) for each in metric.variants]
    if metric.decides or any(each.interval for each in metric.variants):
        yield "  interval", [_interval(each.interval, is_money=is_money) for each in metric.variants]
    if metric.source in ("rating", "score"):
        label = "  rated units" if metric.source == "rating" else "  scored units"
        yield label, [numbers.count(each.units) for each in metric.variants]


def _interval(bounds: tuple[float, float] | None, *, is_money: bool) -> str:
    if bounds is None:
        return numbers.UNKNOWN
    if is_money:
        return " to ".join(map(numbers.signed_money, bounds))
    return " to ".join(numbers.number(bound, signed=True) for bound in bounds)


def _traffic_figures(variant: "VariantResults") -> dict[str, str]:
    return {
        "units": numbers.count(variant.units),
        "requests": numbers.count(variant.requests),
        "errors": numbers.count(variant.errors),
        **{
            f"{label} p50 / p95": f"{numbers.duration(times.p50)} / {numbers.duration(times.p95)}"
            for label, times in (("latency", variant.latency_ms), ("first token", variant.first_token_ms))
        },
        "tokens in / out": f"{numbers.count(variant.input_tokens)} / {numbers.count(variant.output_tokens)}",
        "cost": numbers.money(variant.cost),
    }
