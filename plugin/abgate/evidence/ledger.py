"""How requests, ratings, scores and outcomes change one revision's sums."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from math import log
from operator import attrgetter
from typing import NamedTuple

from abgate.evidence.agreement import ConfusionMatrix, RatedScore
from abgate.evidence.metrics import (
    COST,
    DRAWN,
    PROMOTED_AT,
    UNANSWERED,
    UNIT_COST,
    UNIT_REQUESTS,
    UNITS,
    Metric,
    promoted_measure,
    rated_labels,
    score_measure,
    total_measure,
)
from abgate.evidence.moments import Moments
from abgate.evidence.ratings import Rating, RatingKey, rating_total
from abgate.evidence.recent import REQUEST_MEASURES, Reading, Recent, RequestValues, request_values
from abgate.evidence.records import Assignment, OnlineScore, grouped
from abgate.evidence.segments import bounded, is_kept_by_segment
from abgate.evidence.tally import Counts, JudgeSpend, Tally
from abgate.evidence.units import Unit

MAX_LABELS = 64  # of a variant: callers choose the labels, and a tally must stay small
UNITS_TO_BEGIN = 20  # a test's age counts from this many units, so that trial requests do not start it
_CHECKPOINT_GROWTH = 1.05  # so a million units leave about 250 checkpoints


class Checkpoint(NamedTuple):
    """A measure's sums in each variant at one moment, for the chart over time."""

    measure: str
    sums: dict[str, Moments]


class Ledger:
    """A revision's sums. It must be given the stored record of every unit that it is to count.

    What has to be saved besides the sums gathers in `changed`, `rated` and `checkpoints`.
    """

    def __init__(
        self,
        tallies: dict[str, Tally] | None = None,
        recent: Recent | None = None,
        units: dict[str, Unit] | None = None,
    ) -> None:
        self.tallies = tallies or {}
        self.recent = recent or Recent()
        self.units = units or {}
        self.changed: dict[str, Unit] = {}
        self.enrolled: list[str] = []  # the units whose outcomes have just begun to count
        self.rated: dict[RatingKey, float] = {}
        self.checkpoints: list[Checkpoint] = []

    def tally(self, variant: str) -> Tally:
        if variant not in self.tallies:
            self.tallies[variant] = Tally()
        return self.tallies[variant]

    def count_requests(
        self, rows: Sequence[Assignment], *, guarded: bool = False, every_unit: bool = False
    ) -> None:
        """A unit with a generated id makes one request only, so it gets a record only with `every_unit`."""
        times = [row.created_at for row in rows]
        period = self.recent.period(min(times), max(times))
        units_before = self._count_of(UNITS)
        groups = grouped(rows, attrgetter("variant", "role", "drawn", "keyed_by"))
        for (variant, role, _, keyed_by), group in groups.items():
            self.tally(variant).counts.setdefault(role, Counts()).count(group)
            if role == "shadow":
                continue
            period.requests += len(group)
            period.assigned += len(group) if role == "assigned" else 0
            period.unexposed += len(group) if role == "unexposed" else 0
            if role not in ("assigned", "diverted"):
                continue
            if keyed_by == "generated_id" and not every_unit:
                self._count_single_requests(group)
            else:
                self._count_recorded_requests(group)
        units = self._count_of(UNITS)
        period.new_units += units - units_before
        if self.recent.first_at is None and units >= UNITS_TO_BEGIN:
            self.recent.first_at = max(times)
        for row in rows if guarded else ():
            if row.role not in ("assigned", "promoted") or row.outcome == "rejected":
                continue
            if row.keyed_by == "generated_id" and (row.role == "assigned" or not every_unit):
                self.recent.window(row.role).add(row.variant, request_values(row))
                continue
            self._add_to_window(row)
            if row.role == "promoted":
                self._count_since_promotion(row)

    def count_ratings(
        self, ratings: Iterable[Rating], earlier: Mapping[RatingKey, float], needed: Collection[str] = ()
    ) -> None:
        """A rating replaces the `earlier` one with its key.

        Only the `needed` labels count past MAX_LABELS, or after a promotion.
        """
        for rating in ratings:
            if rating.metric in needed or self._has_room_for(rating):
                key, unit = rating.key, self._unit(rating.unit)
                replaced = self.rated.get(key, earlier.get(key))
                before, after = self._report(unit, rating.variant, key.measure, rating.value, replaced)
                self.rated[key] = rating.value
                if not rating.after_promotion:
                    totals = rating_total(rating.metric, before), rating_total(rating.metric, after)
                    self._replace(unit, rating.variant, total_measure(key.measure), *totals, exactly=True)

    def count_scores(self, scores: Iterable[OnlineScore]) -> None:
        """A shadow's score counts as its difference from the control's on the same request."""
        for score in scores:
            if score.judge_calls:
                spend = self.tally(score.variant).judges.setdefault(score.score, JudgeSpend())
                spend.calls += score.judge_calls
                spend.priced_calls += 0 if score.judge_cost is None else score.judge_calls
                spend.cost += score.judge_cost or 0
            if score.role not in ("assigned", "shadow", "promoted"):
                continue
            paired = score.role == "shadow"
            measure = score_measure(score.score, score.score_revision, paired=paired)
            if score.role == "promoted":
                measure = promoted_measure(measure)
            baseline = score.control_passed if paired else False
            if score.passed is None or baseline is None:
                errors = self.tally(score.variant).score_errors
                errors[measure] = errors.get(measure, 0) + 1
            else:
                self._report(self._unit(score.unit), score.variant, measure, score.passed - baseline)

    def count_agreement(self, answers: Iterable[RatedScore]) -> None:
        """A thumb that was changed takes the place of the one before."""
        for answer in answers:
            measure = score_measure(answer.score, answer.score_revision)
            matrix = self.tally(answer.variant).agreement.setdefault(measure, ConfusionMatrix())
            if answer.counted_thumb is not None:
                matrix.add(passed=bool(answer.passed), approved=bool(answer.counted_thumb), count=-1)
            matrix.add(passed=bool(answer.passed), approved=bool(answer.thumb))

    def set_outcome(self, unit_id: str, metric: Metric, outcomes: Sequence[Sequence[float]]) -> bool:
        """Give a unit the value that follows from all of its outcomes, each its time, slack and value.

        Returns whether the unit is in this test's split.
        """
        unit = self.units.get(unit_id) or Unit()
        for variant, readings in unit.readings.items():
            if since := readings.get(PROMOTED_AT):
                value = metric.unit_value(outcomes, since.total)
                self._set_value(unit_id, variant, promoted_measure(metric.measure), value)
        if unit.variant is None or unit.first_seen is None:
            return False
        sums_of_variant = self.tally(unit.variant).measure(metric.measure)
        units_before = sums_of_variant.n
        self._set_value(unit_id, unit.variant, metric.measure, metric.unit_value(outcomes, unit.first_seen))
        if sums_of_variant.n > units_before and self._is_checkpoint_due(metric.measure):
            sums = {name: metric.sums(tally.measures) for name, tally in self.tallies.items()}
            self.checkpoints.append(Checkpoint(metric.measure, sums))
        return True

    def segments_of(self, row: Assignment) -> dict[str, str] | None:
        """A request's segments: those of its unit's first request, or else its own."""
        if (unit := self.units.get(row.unit)) and unit.segments:
            return unit.segments
        return bounded(self.tallies, json.loads(row.segments)) if row.segments else None

    def note_resume(self, now: float) -> None:
        """From now on, only what happens next can pause a resumed variant."""
        self.recent.resumed_at = now
        for window in self.recent.windows.values():
            window.clear()
        self.recent.at_resume = {
            variant: {measure: copy(sums) for measure, sums in tally.measures.items()}
            for variant, tally in self.tallies.items()
        }

    def _unit(self, unit_id: str) -> Unit:
        """The unit's record, marked as changed."""
        if unit_id not in self.units:
            self.units[unit_id] = Unit()
        unit = self.changed[unit_id] = self.units[unit_id]
        return unit

    def _replace(
        self,
        unit: Unit,
        variant: str,
        measure: str,
        before: Moments,
        after: Moments,
        *,
        exactly: bool = False,
    ) -> None:
        """Replace a unit's contribution to a variant's sums."""
        tally, replace = self.tally(variant), Moments.replace_exactly if exactly else Moments.replace
        replace(tally.measure(measure), before, after)
        if unit.segments and is_kept_by_segment(measure):
            for sums in tally.in_segments(unit.segments, measure):
                replace(sums, before, after)

    def _set_value(self, unit_id: str, variant: str, measure: str, value: float) -> None:
        readings = self.units[unit_id].readings.setdefault(variant, {})
        before, after = readings.get(measure) or Moments(), Moments.one(value or None)  # 0 is not stored
        if after != before:
            readings[measure] = after
            self._replace(self._unit(unit_id), variant, measure, before, after, exactly=True)

    def _count_single_requests(self, rows: Sequence[Assignment]) -> None:
        """The same as `_count_request` for each of a group of rows that are units of their own."""
        rows = [row for row in rows if row.outcome != "rejected"]
        if not rows:
            return
        ones = Moments(len(rows), len(rows), len(rows))
        self.tally(rows[0].drawn).measure(DRAWN).replace(Moments(), ones)
        if rows[0].role == "assigned":
            added = {UNITS: ones, UNIT_REQUESTS: ones}
            columns = zip(*map(request_values, rows), strict=True)
            for measure, values in zip(REQUEST_MEASURES, columns, strict=True):
                added[measure] = Moments.of([value for value in values if value is not None])
            added[UNIT_COST] = added[COST]
            tally = self.tally(rows[0].variant)
            for measure, sums in added.items():
                tally.measure(measure).replace(Moments(), sums)

    def _count_recorded_requests(self, rows: Sequence[Assignment]) -> None:
        """The same as `_count_request` for each of a group of rows. New units are summed all at once."""
        first_requests = []
        for row in rows:
            if row.outcome == "rejected":
                continue
            if row.unit in self.units or row.segments or row.role != "assigned":
                self._count_request(row)
            else:
                self._start_record(row)
                first_requests.append(row)
        if first_requests:
            self._count_single_requests(first_requests)
            tally = self.tally(rows[0].variant)
            tally.busiest_unit = max(tally.busiest_unit, 1)

    def _start_record(self, row: Assignment) -> None:
        values = zip(REQUEST_MEASURES, request_values(row), strict=True)
        readings = {measure: Moments.one(value) for measure, value in values if value is not None}
        unit = self.units[row.unit] = self.changed[row.unit] = Unit(
            first_seen=row.created_at,
            last_seen=row.created_at,
            variant=row.variant,
            readings={row.variant: readings},
        )
        unit.sums(row.drawn, DRAWN).add(1)
        self.enrolled.append(row.unit)
        self.recent.note_arrival(row.created_at)

    def _count_request(self, row: Assignment) -> None:
        unit, variant = self._unit(row.unit), row.variant
        unit.last_seen = max(row.created_at, unit.last_seen or 0)
        if row.role == "assigned":
            self._enrol(unit, row)
            self._add_readings(unit, variant, request_values(row))
            requests = unit.readings[variant][UNANSWERED].n
            self._replace(
                unit, variant, UNIT_REQUESTS, Moments.one(requests - 1 or None), Moments.one(requests)
            )
            tally = self.tally(variant)
            tally.busiest_unit = max(tally.busiest_unit, requests)
        # A diverted unit still counts for the variant that it drew, or a pause would look like a bad split.
        if not (draws := unit.sums(row.drawn, DRAWN)).n:
            draws.add(1)
            self._replace(unit, row.drawn, DRAWN, Moments(), draws)

    def _enrol(self, unit: Unit, row: Assignment) -> None:
        if unit.first_seen is None:
            unit.first_seen, unit.variant = row.created_at, row.variant
            unit.segments = self.segments_of(row)
            self._replace(unit, row.variant, UNITS, Moments(), Moments.one(1))
            self.enrolled.append(row.unit)
            self.recent.note_arrival(row.created_at)

    def _count_since_promotion(self, row: Assignment) -> None:
        """For the guardrails, a unit counts anew from its first request since the promotion."""
        unit, variant = self._unit(row.unit), row.variant
        if not (since := unit.sums(variant, PROMOTED_AT)).n:
            since.add(row.created_at)
            self.tally(variant).measure(promoted_measure(UNITS)).add(1)
            self.enrolled.append(row.unit)
        if row.cost is not None and row.created_at - since.total <= self.recent.cost_horizon:
            costs = unit.sums(variant, promoted_measure(COST))
            before = costs.as_total()
            costs.add(row.cost)
            self._replace(unit, variant, promoted_measure(UNIT_COST), before, costs.as_total())

    def _add_readings(self, unit: Unit, variant: str, values: RequestValues) -> None:
        readings = unit.readings.setdefault(variant, {})
        for measure, value in zip(REQUEST_MEASURES, values, strict=True):
            if value is None:
                continue
            before = readings.get(measure) or Moments()
            after = readings[measure] = before.plus(value)
            # A further 0 leaves a mean of 0 as it is; the common case for errors.
            if before.n and not after.squares:
                continue
            self._replace(unit, variant, measure, before.as_mean(), after.as_mean())
            if measure == COST:
                self._replace(unit, variant, UNIT_COST, before.as_total(), after.as_total())

    def _add_to_window(self, row: Assignment) -> None:
        """The window holds each unit's latest request, with what the unit has cost so far.

        After a promotion that is its mean for a request, as its total would outgrow the control's old one.
        """
        window, values = self.recent.window(row.role), request_values(row)
        unit, costs = self._unit(row.unit), Moments.one(row.cost)
        unit.last_seen = max(row.created_at, unit.last_seen or 0)
        if earlier := unit.latest:
            self.recent.window(earlier.role).remove(earlier)
            goes_on = earlier.role == row.role and earlier.variant == row.variant
            if goes_on and earlier.block >= window.first_block:
                costs += earlier.costs
        cost = costs.total if row.role == "assigned" and costs.n else costs.mean
        values = (*values[:-1], cost)
        unit.latest = Reading(row.role, window.add(row.variant, values), row.variant, values, costs)

    def _has_room_for(self, rating: Rating) -> bool:
        measures = self.tally(rating.variant).measures
        return not rating.after_promotion and (
            rating.key.measure in measures or len(rated_labels(measures)) < MAX_LABELS
        )

    def _report(
        self, unit: Unit, variant: str, measure: str, value: float, replaced: float | None = None
    ) -> tuple[Moments, Moments]:
        """Give a unit a rating or a score. Returns the unit's readings before and after."""
        own = unit.sums(variant, measure)
        before = copy(own)
        own.replace_exactly(Moments.one(replaced), Moments.one(value))
        self._replace(unit, variant, measure, before.as_mean(), own.as_mean(), exactly=True)
        if not before.n and self._is_checkpoint_due(measure):
            sums = {
                name: copy(tally.measures[measure])
                for name, tally in self.tallies.items()
                if measure in tally.measures
            }
            self.checkpoints.append(Checkpoint(measure, sums))
        return before, own

    def _count_of(self, measure: str) -> int:
        return sum([sums.n for tally in self.tallies.values() if (sums := tally.measures.get(measure))])

    def _is_checkpoint_due(self, measure: str) -> bool:
        """Call this just after a unit has been added to `measure`."""
        units = max(self._count_of(measure), 1)
        return int(log(units + 1, _CHECKPOINT_GROWTH)) > int(log(units, _CHECKPOINT_GROWTH))
