"""How the variants of a run did on the same cases: all that a verdict on evals needs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from abgate.decide.paired import Pairs, Value, exceeds_error_limit, majority

Pattern = tuple[bool | None, ...]  # for each variant: passed, failed or erred (None)


class CaseFigures(NamedTuple):
    """One variant on one case. What is unknown is None."""

    passed: bool | None
    latency: float | None = None
    cost: float | None = None


class Saving(Struct, frozen=True, array_like=True):
    """The control's cost or latency less a variant's, summed over the cases where both are known."""

    cases: int = 0
    total: float = 0.0
    squares: float = 0.0
    control_total: float = 0.0

    def __add__(self, other: "Saving") -> "Saving":
        return Saving(
            cases=self.cases + other.cases,
            total=self.total + other.total,
            squares=self.squares + other.squares,
            control_total=self.control_total + other.control_total,
        )

    @property
    def share(self) -> float | None:
        """The saving as a share of the control's total."""
        return self.total / self.control_total if self.control_total else None


class CaseCounts(Struct, frozen=True):
    """The control is first.

    `patterns` counts the cases with each combination of pass, fail and error across the variants.
    `latency_totals` (milliseconds) and `savings` cover the cases that were scored for every variant.
    """

    variants: tuple[str, ...]
    patterns: Mapping[Pattern, int]
    latency_totals: tuple[float, ...]
    savings: Mapping[str, tuple[Saving, ...]] = {}  # by "cost" and "latency"
    overlapping: tuple["CaseCounts", ...] = ()  # the evals that were added up, if they have inputs in common

    @property
    def cases(self) -> int:
        return sum(self.patterns.values())

    @property
    def scored(self) -> int:
        """How many cases were scored for every variant."""
        return sum(cases for pattern, cases in self.patterns.items() if None not in pattern)

    @property
    def too_many_errors(self) -> bool:
        return exceeds_error_limit(self.cases - self.scored, self.cases)

    @property
    def independent_parts(self) -> tuple["CaseCounts", ...]:
        """An input that two evals share is one piece of evidence, so such evals are tested apart."""
        return self.overlapping or (self,)

    def passes(self, variant: int) -> int:
        """How many of the scored cases this variant passed."""
        return sum(n for pattern, n in self.patterns.items() if pattern[variant] and None not in pattern)

    def errors(self, variant: int) -> int:
        return sum(cases for pattern, cases in self.patterns.items() if pattern[variant] is None)

    def pairs(self, baseline: int, other: int) -> Pairs:
        """Two variants on the cases that were scored for all, and on those where `other` erred."""
        counts = Counter[tuple[Value, Value]]()
        for pattern, cases in self.patterns.items():
            if None not in pattern or pattern[other] is None:
                counts[pattern[baseline], pattern[other]] += cases
        return Pairs(counts)

    def saving(self, kind: str, variant: int) -> Saving:
        return self.savings[kind][variant] if kind in self.savings else Saving()

    def __add__(self, other: "CaseCounts") -> "CaseCounts":
        """The cases of two evals of the same variants, as one set."""
        if self.variants != other.variants:
            raise ValueError(f"the counts of {self.variants} cannot be added to those of {other.variants}")
        places = range(len(self.variants))
        return CaseCounts(
            variants=self.variants,
            patterns=dict(Counter(self.patterns) + Counter(other.patterns)),
            latency_totals=tuple(self.latency_totals[at] + other.latency_totals[at] for at in places),
            savings={
                kind: tuple(self.saving(kind, at) + other.saving(kind, at) for at in places)
                for kind in {*self.savings, *other.savings}
            },
        )


class CaseCounter:
    """Builds `CaseCounts` a case at a time. The copies of one input count as one case."""

    def __init__(self, variants: Sequence[str]) -> None:
        self._variants = tuple(variants)
        self._patterns = Counter[Pattern]()
        self._latencies = [0.0] * len(variants)
        self._savings = {kind: [Saving()] * len(variants) for kind in ("cost", "latency")}
        self._copies: defaultdict[Hashable, list[Sequence[CaseFigures]]] = defaultdict(list)

    def add(self, trials: Sequence[CaseFigures], copy_of: Hashable | None = None) -> None:
        """`trials` has one for each variant. `copy_of` names the input, if other cases have it too."""
        if copy_of is not None:
            self._copies[copy_of].append(trials)
            return
        pattern = tuple(trial.passed for trial in trials)
        self._patterns[pattern] += 1
        if None in pattern:
            return
        for place, trial in enumerate(trials):
            self._latencies[place] += trial.latency or 0
            if place:
                self._save("cost", place, trials[0].cost, trial.cost)
                self._save("latency", place, trials[0].latency, trial.latency)

    def result(self) -> CaseCounts:
        while self._copies:
            _, copies = self._copies.popitem()
            self.add([_merged(trials) for trials in zip(*copies, strict=True)])
        savings = {kind: tuple(each) for kind, each in self._savings.items()}
        return CaseCounts(self._variants, dict(self._patterns), tuple(self._latencies), savings)

    def _save(self, kind: str, place: int, control: float | None, variant: float | None) -> None:
        if control is not None and variant is not None:
            saved = control - variant
            self._savings[kind][place] += Saving(1, total=saved, squares=saved**2, control_total=control)


def _merged(copies: Sequence[CaseFigures]) -> CaseFigures:
    latencies = [trial.latency for trial in copies if trial.latency is not None]
    costs = [trial.cost for trial in copies if trial.cost is not None]
    return CaseFigures(
        passed=majority([trial.passed for trial in copies]),
        latency=fmean(latencies) if latencies else None,
        cost=fmean(costs) if costs else None,
    )
