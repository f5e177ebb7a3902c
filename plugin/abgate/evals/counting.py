"""Counting a run's stored results, once it has them all."""

from collections.abc import Sequence

from abgate.decide.case_counts import CaseCounter, CaseCounts, CaseFigures
from abgate.evals.job import Job
from abgate.pacing import off_loop
from abgate.store.database import Reader
from abgate.store.results import ResultFigures, figure_pages
from abgate.store.runs import VariantCounts


async def count_run(reader: Reader, run_id: int, job: Job) -> tuple[list[VariantCounts], CaseCounts]:
    """Each variant's counts, which cover every result, and the evidence, in which copies count once."""
    names = [target.name for target in job.targets]
    variants, counter = [VariantCounts(name) for name in names], CaseCounter(names)
    copies = await off_loop(job.copies)

    def count(cases: Sequence[Sequence[ResultFigures]]) -> None:
        for results in cases:
            trials = [CaseFigures(None)] * len(names)
            for result in results:
                variants[result.target].count(result)
                passed = None if result.passed is None else bool(result.passed)
                trials[result.target] = CaseFigures(passed, latency=result.latency_ms, cost=result.cost)
            counter.add(trials, copy_of=copies.get(results[0].case_index))

    async for page in figure_pages(reader, run_id):
        await off_loop(count, page)
    return variants, await off_loop(counter.result)
