"""Offline evidence: the finished runs of a test's evals, on its current revision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.config.settings import AutoPromotion
from abgate.decide.case_counts import CaseCounts
from abgate.decide.eval_promotion import deciding_run, promote_on_evals
from abgate.decide.eval_verdict import Verdict, verdict
from abgate.decide.promotion import Decision
from abgate.errors import InputError, NotFoundError
from abgate.evals.planning import plan_job
from abgate.results.live_evidence import confidence_of
from abgate.store.database import Reader
from abgate.store.recipes import RunRequest
from abgate.store.results import share_an_input
from abgate.store.runs import FinishedRun, evals_run_on, finished_runs


@dataclass(frozen=True)
class EvalHistory:
    """The finished runs of one eval on one revision, oldest first."""

    revision: str
    finished: list[FinishedRun]

    @property
    def latest(self) -> FinishedRun:
        """A run past the error limit never displaces one within it."""
        return ([run for run in self.finished if not run.counts.too_many_errors] or self.finished)[-1]

    @property
    def eligible(self) -> list[FinishedRun]:
        return [run for run in self.finished if run.may_decide]

    @property
    def deciding(self) -> FinishedRun | None:
        place = deciding_run([run.counts for run in self.eligible])
        return None if place is None else self.eligible[place]


class OfflineEvidence:
    """Caches what is slow to compute: an eval's revision, and whether runs share an input."""

    def __init__(self) -> None:
        self._catalog: Catalog | None = None
        self._revisions: dict[tuple[str, str], tuple[object, str | None]] = {}
        self._overlaps: dict[tuple[int, ...], bool] = {}

    async def histories(self, reader: Reader, catalog: Catalog, test: ResolvedTest) -> dict[str, EvalHistory]:
        """The history of each eval that has a finished run on the test's current revision."""
        by_eval = {}
        for name in sorted(catalog.evals.keys() & await evals_run_on(reader, test.name)):
            revision = await self._revision(catalog, name, test.name)
            if revision and (finished := await finished_runs(reader, test.name, name, revision)):
                by_eval[name] = EvalHistory(revision, finished)
        return by_eval

    async def pooled(self, reader: Reader, runs: Sequence[FinishedRun]) -> CaseCounts:
        ids, parts = tuple(run.id for run in runs), tuple(run.counts for run in runs)
        if len(runs) > 1 and ids not in self._overlaps:
            self._overlaps[ids] = await share_an_input(reader, ids)
        return replace(reduce(add, parts), overlapping=parts if self._overlaps.get(ids) else ())

    async def verdict(self, reader: Reader, catalog: Catalog, name: str) -> Verdict:
        """From the latest run of each eval, so that running one twice adds no evidence."""
        test = catalog.test(name)
        by_eval = await self.histories(reader, catalog, test)
        if not by_eval:
            raise NotFoundError(
                f"no eval has a finished run on the current revision of {name!r}; "
                "run one, or reload if the config has changed since"
            )
        counts = await self.pooled(reader, [history.latest for history in by_eval.values()])
        return verdict(counts, confidence_of(catalog.config), experiment=name, goal=test.spec.goal)

    async def revisions(self, reader: Reader, catalog: Catalog, test: ResolvedTest) -> list[str]:
        """The revision of each eval that counts for the test; with no run yet, the test's content hash."""
        by_eval = await self.histories(reader, catalog, test)
        counted = [
            history.revision for name, history in by_eval.items() if name in (test.spec.evals or by_eval)
        ]
        return counted or [test.content_hash]

    async def decision(
        self, reader: Reader, test: ResolvedTest, by_eval: Mapping[str, EvalHistory], settings: AutoPromotion
    ) -> Decision:
        """What the first run of each eval within the error limit would promote."""
        if not by_eval or not all(history.eligible for history in by_eval.values()):
            return Decision(None, "Each of the test's evals needs a finished run on the current revision.")
        deciding, notes = [], []
        if len(by_eval) > 1:
            notes.append(f"This adds up the evals {', '.join(by_eval)}.")
        for name, history in by_eval.items():
            if (run := history.deciding) is None:
                # Its reason reports the errors.
                return promote_on_evals(history.eligible[-1].counts, settings)
            deciding.append(run)
            if run is not history.finished[-1]:
                notes.append(
                    f"Run {run.id} counts for {name!r}, as its first on this revision; later runs do not."
                )
        found = promote_on_evals(await self.pooled(reader, deciding), settings, test.spec.goal)
        return Decision(found.promote, " ".join([found.reason, *notes]))

    async def _revision(self, catalog: Catalog, eval_name: str, experiment: str) -> str | None:
        """The revision that a run would have now, or None if none could start."""
        if catalog is not self._catalog:
            self._catalog, self._revisions, self._overlaps = catalog, {}, {}
        known, key = self._revisions, (eval_name, experiment)
        dataset = catalog.evals[eval_name].dataset
        try:
            saved = Path(dataset).stat() if dataset else None
            file_version = saved and (saved.st_mtime_ns, saved.st_size)
            if key not in known or known[key][0] != file_version:
                job = await plan_job(catalog, RunRequest(eval=eval_name, experiment=experiment))
                known[key] = file_version, job.revision
        except (InputError, OSError):
            return None
        return known[key][1]
