"""Runs over the same cases, column by column. Summaries, gates and every report start from this."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from abgate.compare.columns import Column
from abgate.compare.results import Grade, Results
from abgate.compare.scales import Kind
from abgate.decide.paired import Pairs

Values = Sequence[float | None]  # one for each case: see `Scale.values`

# What a run calls a case that the dataset gave no id. It means nothing to a reader, nor does its order.
is_derived_id = re.compile(r"c[0-9a-f]{14}(-[0-9a-f]{6}(-\d+)?)?").fullmatch


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """Each column is in the order of `Comparison.ids`."""

    name: str  # unlike that of any other run in the comparison
    results: Results
    score_names: Mapping[str, str]  # its own spelling of each score
    grades: Mapping[str, Sequence[Grade]]  # by score
    values: Mapping[str, Values]  # by score
    costs: Sequence[float]  # of the cases that have one
    cut_off: int  # the number of truncated answers
    texts: Mapping[Column, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Cases that `common_only` did not compare."""

    source: str
    why: str
    cases: int
    ids: Sequence[str]  # the first few


@dataclass(frozen=True, slots=True)
class Comparison:
    """One or more runs over the same cases. The first is the baseline."""

    ids: Sequence[str]  # as the baseline has them
    order: Sequence[int]  # the places in `ids`, as they are shown
    runs: Sequence[ComparedRun]
    scores: Mapping[str, Kind]
    inputs: Sequence[str]  # the keys of the columns that went to the model
    measured: Collection[str] = ()  # the scores that give a number beside their pass or fail
    input_hashes: Sequence[int] | None = None  # for each case, where some are known to have the same input
    varying: Collection[Column] = ()  # the columns that differ between the runs
    notes: Sequence[str] = ()
    left_out: Sequence[LeftOut] = ()

    def pairs(self, run: ComparedRun, score: str) -> Pairs:
        """A score of a later run against the baseline's."""
        pass_fail = self.scores[score] == "pass_fail"
        return Pairs.of(
            self.runs[0].values[score], run.values[score], pass_fail=pass_fail, inputs=self.input_hashes
        )
