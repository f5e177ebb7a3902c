"""JUnit XML, which CI systems show as test results: a suite for each run, and one for the gates."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from abgate.compare.cases import ComparedAnswer, ComparedCase, read_cases
from abgate.compare.comparison import Comparison
from abgate.compare.gates import Gate
from abgate.files import write_atomically
from abgate.reports.conversations import as_plain_text, with_tool_calls

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML 1.0, section 2.2
_TAGS = {"failed": "failure", "erred": "error", "inconclusive": "error"}


def write_junit(
    path: Path, comparison: Comparison, gates: Sequence[Gate] = (), *, changes_only: bool = False
) -> None:
    """Write each case of each run as a test.

    With `changes_only` the baseline is left out and only a broken case is a failure; one that the
    baseline failed too is skipped.
    """
    root = Element("testsuites", name="abgate")
    start = 1 if changes_only else 0
    suites = [SubElement(root, "testsuite", name=_text(run.name)) for run in comparison.runs[start:]]
    for case in read_cases(comparison):
        for suite, answer in zip(suites, case.answers[start:], strict=True):
            _add_case(suite, case, answer, changes_only)
    if gates:
        suite = SubElement(root, "testsuite", name="gates")
        for gate in gates:
            test = SubElement(suite, "testcase", classname="gates", name=_text(f"{gate.name}, {gate.run}"))
            if gate.status in _TAGS:
                SubElement(test, _TAGS[gate.status], message=_text(gate.reason))
    for group in (*root, root):
        totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for total, tag in totals.items():
            group.set(total, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    with write_atomically(path) as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        ElementTree(root).write(file, encoding="unicode")
        file.write("\n")


def _add_case(suite: Element, case: ComparedCase, answer: ComparedAnswer, changes_only: bool) -> None:
    test = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(case.id))
    result = answer.result
    if result.latency_ms is not None:
        test.set("time", f"{result.latency_ms / 1000:.3f}")
    if answer.outcome not in _TAGS:
        return
    tag, message = _TAGS[answer.outcome], answer.problem()
    both = zip(case.answers[0].scores, answer.scores, strict=True)
    is_broken = any(old.outcome == "passed" and new.outcome == "failed" for old, new in both)
    if changes_only and tag == "failure" and not is_broken:
        tag, message = "skipped", f"the baseline did not pass this either: {message}"
    detail = SubElement(test, tag, message=_text(message))
    asked = as_plain_text(case.input) or "; ".join(f"{name}: {cell}" for name, cell in result.cells.items())
    answered = with_tool_calls(result.response, result.tool_calls)
    detail.text = _text(f"Input: {asked}\nAnswer: {answered}")


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
