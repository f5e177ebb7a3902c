"""The HTML report: one self-contained page, for one run or several."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from abgate.compare.alignment import Comparison
from abgate.compare.answers import read_cases
from abgate.compare.gates import Gate
from abgate.compare.summary import Summary
from abgate.files import write_atomically
from abgate.reports.pages import environment


def write_html(path: Path, comparison: Comparison, summary: Summary, gates: Sequence[Gate] = ()) -> None:
    page = environment().get_template("report.html")
    with write_atomically(path) as file:
        file.writelines(page.generate(report_context(comparison, summary, gates)))


def report_context(comparison: Comparison, summary: Summary, gates: Sequence[Gate] = ()) -> dict[str, object]:
    """What `comparison.html` needs. A page that includes it also loads `diff.js` and `cases.js`."""
    return {"summary": summary, "gates": gates, "cases": map(msgspec.to_builtins, read_cases(comparison))}
