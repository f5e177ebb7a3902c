"""A summary for the terminal or a CI log, and as JSON."""

import json
import re
import sys
from collections.abc import Iterator, Sequence

import msgspec

from abgate.compare.gates import Gate
from abgate.compare.summary import RunSummary, Summary
from abgate.reports import wording
from abgate.reports.conversations import as_plain_text, describe_tool_calls

# Control characters and direction overrides: with them a model's answer could redraw the screen.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_QUOTED = 160  # characters of an input or an answer


def print_summary(summary: Summary, gates: Sequence[Gate] = ()) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in _lines(summary, gates):
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def summary_json(summary: Summary, gates: Sequence[Gate] = (), **more: object) -> str:
    """The summary's fields, `gates`, and whatever else a command has to add."""
    return json.dumps(
        msgspec.to_builtins(msgspec.structs.asdict(summary) | {"gates": gates} | more), indent=2
    )


def printable(text: str) -> str:
    """Untrusted text as one line, with control characters escaped."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def _lines(summary: Summary, gates: Sequence[Gate]) -> Iterator[str]:
    for run in summary.runs:
        yield from _levels(summary, run)
    yield ""
    for run in summary.runs:
        cost = "" if run.cost is None and summary.changes else f"; cost {wording.cost(run, summary.cases)}"
        yield f"{run.name}: {wording.tally(run)} of {summary.cases:,}{cost}"
    for run in summary.runs:
        yield from _failures(run)
    for run in summary.runs[1:]:
        yield from ("", f"{run.name} against {summary.runs[0].name}")
        yield from _changes(summary, run)
    notes = wording.notes(summary)
    if notes or gates:
        yield ""
    for note in notes:
        yield f"Note: {note}"
    for gate in gates:
        yield f"{gate.status.upper()} {gate.name}, {gate.run}: {gate.reason}"


def _levels(summary: Summary, run: RunSummary) -> Iterator[str]:
    for position, score in enumerate(run.scores):
        peers = [each.scores[position] for each in summary.runs]
        name = f"{run.name} {wording.title(score.name)}"
        if score.kind != "label":
            measure = "Accuracy" if score.kind == "pass_fail" else "Mean"
            erred = f" ({score.scored:,} scored, {score.erred:,} erred)" if score.erred else ""
            level = wording.level(score.kind, score.mean, [peer.mean for peer in peers], digits=2)
            yield f"{name} {measure}: {level}{erred}"
        if score.mean_value is not None:
            value = wording.level("number", score.mean_value, [peer.mean_value for peer in peers])
            yield f"{name} Mean Value: {value}"


def _failures(run: RunSummary) -> Iterator[str]:
    if run.first_failures:
        yield from ("", f"First failures of {run.name}")
    for failure in run.first_failures:
        yield f"  case {failure.id} {failure.outcome}: {_quoted(failure.reason, 2 * _QUOTED)}"
        if failure.input:
            yield f"    input:  {_quoted(as_plain_text(failure.input))}"
        if failure.response:
            yield f"    answer: {_quoted(failure.response)}"
        for call in describe_tool_calls(failure.tool_calls):
            yield f"    call:   {_quoted(call)}"


def _changes(summary: Summary, run: RunSummary) -> Iterator[str]:
    for change in summary.changes:
        if change.run != run.name:
            continue
        interval = f" ({wording.interval(change)})" if wording.interval(change) else ""
        amount = "" if change.change is None else f"{wording.difference(change)}{interval}; "
        yield f"  {wording.title(change.score)}: {amount}{wording.movement(change)}"
        yield f"    {wording.finding(change, summary)}"
        if change.broken_ids:
            more = change.broken - len(change.broken_ids)
            ids = ", ".join(_quoted(id_) for id_ in change.broken_ids) + (
                f" and {more:,} more" if more else ""
            )
            yield f"    {'Broken' if change.kind == 'pass_fail' else 'Lower'}: {ids}"


def _quoted(text: str, limit: int = _QUOTED) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."
