"""A test's requests or units as rows, from which a notebook can find the test's own means."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from abgate.evidence.metrics import COST, ERRORS, LATENCY, UNANSWERED, Metric, score_measure
from abgate.evidence.moments import Moments
from abgate.evidence.recent import REQUEST_MEASURES, request_values
from abgate.evidence.units import Unit
from abgate.store.database import Reader
from abgate.store.export import ExportedRequest, ExportedUnit, ExportScope, exported_requests, exported_units

Row = dict[str, object]

_AS_STORED = (
    *("request_id", "experiment", "revision", "variant", "role", "model", "provider_model", "prompt_version"),
    *("consumer", "outcome", "status", "failure", "latency_ms", "first_token_ms"),
    *("input_tokens", "cached_tokens", "output_tokens", "cost"),
)
_OF_A_REQUEST = ("created_at", "unit", "unit_id", *_AS_STORED, "labels", "comment")
_OF_A_UNIT = (
    *("unit", "unit_id", "experiment", "revision", "variant", "first_seen", "last_seen"),
    *("requests", "error_rate", "latency_ms", "cost"),
)


@dataclass(frozen=True)
class Export:
    reader: Reader
    wanted: ExportScope
    metrics: Mapping[str, Metric]  # by column: see `metric_columns`
    segments: Sequence[str]

    def columns(self, *, units: bool) -> list[str]:
        return [*(_OF_A_UNIT if units else _OF_A_REQUEST), *self._segments(Unit()), *self.metrics]

    async def request_rows(self) -> AsyncIterator[list[Row]]:
        async for batch in exported_requests(self.reader, self.wanted):
            yield [self._request_row(each) for each in batch]

    async def unit_rows(self) -> AsyncIterator[list[Row]]:
        """A unit whose variant was dropped has a second row, for the variant that it went on with."""
        async for units in exported_units(self.reader, self.wanted):
            yield [
                self._unit_row(unit, variant)
                for unit in units
                for variant, readings in unit.record.readings.items()
                if UNANSWERED in readings
            ]
        # A request with a generated id is a unit of its own, which usually has no record of its traffic.
        async for batch in exported_requests(self.reader, self.wanted, generated_ids_only=True):
            yield [
                self._lone_request_row(each)
                for each in batch
                if each.request.outcome != "rejected" and each.unit.record.variant is None
            ]

    def _request_row(self, exported: ExportedRequest) -> Row:
        request, unit = exported.request, exported.unit
        row: Row = {"created_at": _iso(request.created_at), "unit": unit.unit, "unit_id": unit.unit_id}
        row |= {name: getattr(request, name) for name in _AS_STORED}
        row["labels"] = {each.label: each.value for each in request.feedback} or None
        row["comment"] = "\n".join(each.comment for each in request.feedback if each.comment) or None
        row |= self._segments(unit.record)
        passes = {score_measure(each.score, each.score_revision): each.passed for each in request.scores}
        readings = {**exported.ratings, **passes}
        for column, metric in self.metrics.items():
            if request.role != "assigned":  # it is no evidence, and would shift a mean
                row[column] = None
            elif metric.source == "outcome":
                row[column] = _value(metric, unit.record, request.variant)
            else:
                row[column] = readings.get(metric.measure)
        return row

    def _unit_row(self, exported: ExportedUnit, variant: str) -> Row:
        unit = exported.record
        readings = unit.readings.get(variant, {})
        costs = readings.get(COST)
        return {
            "unit": exported.unit,
            "unit_id": exported.unit_id,
            "experiment": self.wanted.experiment,
            "revision": exported.revision,
            "variant": variant,
            "first_seen": _iso(unit.first_seen),
            "last_seen": _iso(unit.last_seen),
            "requests": readings.get(UNANSWERED, Moments()).n,
            "error_rate": readings.get(ERRORS, Moments()).mean,
            "latency_ms": readings.get(LATENCY, Moments()).mean,
            "cost": costs.total if costs else None,
            **self._segments(unit),
            **{column: _value(metric, unit, variant) for column, metric in self.metrics.items()},
        }

    def _lone_request_row(self, exported: ExportedRequest) -> Row:
        request = exported.request
        values = dict(zip(REQUEST_MEASURES, request_values(request), strict=True))
        return self._unit_row(exported.unit, request.variant) | {
            "first_seen": _iso(request.created_at),
            "last_seen": _iso(request.created_at),
            "requests": 1,
            "error_rate": values[ERRORS],
            "latency_ms": values[LATENCY],
            "cost": values[COST],
        }

    def _segments(self, unit: Unit) -> Row:
        values = unit.segments or {}
        return {f"segment_{name}": values.get(name) for name in self.segments}


def metric_columns(declared: Iterable[Metric], measures: Iterable[str]) -> dict[str, Metric]:
    """The declared metrics, and the ratings and scores among the stored measures, each under its name.

    A name that is taken gets its source before it, as in `rating_cost`.
    """
    metrics = {(metric.source, metric.name): metric for metric in declared}
    for metric in filter(None, map(Metric.of_measure, sorted(measures))):
        metrics.setdefault((metric.source, metric.name), metric)
    columns: dict[str, Metric] = {}
    for metric in metrics.values():
        name = metric.name
        while name in columns or name in _OF_A_REQUEST or name in _OF_A_UNIT or name.startswith("segment_"):
            name = f"{metric.source}_{name}"
        columns[name] = metric
    return columns


def _value(metric: Metric, unit: Unit, variant: str) -> float | None:
    sums = unit.readings.get(variant, {}).get(metric.measure, Moments())
    if metric.source != "outcome":
        return sums.mean
    return sums.total if unit.variant == variant else None


def _iso(seconds: float | None) -> str | None:
    return (
        None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    )
