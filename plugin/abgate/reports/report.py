"""The HTML report: one self-contained page, for one run or several."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from abgate.compare.comparison import Comparison
from abgate.compare.gates import Gate
from abgate.compare.summary import Summary
from abgate.files import write_atomically
from abgate.reports.case_list import listed_cases
from abgate.reports.pages import environment


def write_html(
    path: Path, comparison: Comparison, summary: Summary, gates: Sequence[Gate] = (), *, verdict: str = ""
) -> None:
    """`verdict` is that of a run on a test's variants, in a sentence."""
    page = environment().get_template("report.html")
    with write_atomically(path) as file:
        file.writelines(page.generate(report_context(comparison, summary, gates), verdict=verdict))


def report_context(comparison: Comparison, summary: Summary, gates: Sequence[Gate] = ()) -> dict[str, object]:
    """What `comparison.html` needs. A page that includes it also loads the scripts of `report.html`."""
    return {
        "summary": summary,
        "gates": gates,
        "scores": [{"name": name, "kind": kind} for name, kind in comparison.scores.items()],
        "cases": map(msgspec.to_builtins, listed_cases(comparison)),
    }
