"""A summary in plain words, shared by the terminal and the page."""

from collections.abc import Iterable, Sequence

from abgate import numbers
from abgate.compare.columns import examples
from abgate.compare.gates import Gate, overall
from abgate.compare.scales import Kind
from abgate.compare.summary import RunSummary, ScoreChange, Summary
from abgate.decide.paired import describe_error_limit, describe_p_value


def title(score: str) -> str:
    return " ".join(word[:1].upper() + word[1:] for word in score.split("_"))


def level(kind: Kind, mean: float | None, peers: Iterable[float | None] = (), digits: int = 1) -> str:
    """An accuracy, or a number's mean, with enough digits to tell it from those that it stands beside."""

    def spelled(value: float | None, more: int) -> str:
        if kind == "pass_fail":
            return numbers.percent(value, digits + more)
        return numbers.number(value, digits=3 + more)

    distinct = {f"{value:.12g}": value for value in (mean, *peers) if value is not None}.values()
    enough = (more for more in range(10) if len({spelled(each, more) for each in distinct}) == len(distinct))
    return spelled(mean, next(enough, 10))


def difference(change: ScoreChange) -> str:
    if change.change is None:
        return "not comparable"
    return _amount(change, change.change) + (" points" if change.kind == "pass_fail" else "")


def interval(change: ScoreChange) -> str:
    if change.low is None or change.high is None:
        return ""
    return f"95% interval {_amount(change, change.low)} to {_amount(change, change.high)}"


def movement(change: ScoreChange) -> str:
    if change.kind == "label":
        moved = f"{change.changed:,} changed"
    else:
        up, down = ("fixed", "broken") if change.kind == "pass_fail" else ("higher", "lower")
        moved = f"{change.fixed:,} {up}, {change.broken:,} {down}"
    return f"{moved}, {change.erred:,} erred and left out" if change.erred else moved


def finding(change: ScoreChange, summary: Summary) -> str:
    if not change.compared:
        return "No case was scored in both runs."
    if change.p_value is None:
        return "Labels have no better or worse."
    if change.finding == "inconclusive":
        return f"Inconclusive: {describe_error_limit(change.erred, change.erred + change.compared)}."
    if not change.changed:
        return "No case changed."
    p_value = describe_p_value(change.p_value)
    if change.finding != "unclear":
        return f"{change.finding.capitalize()}, and unlikely to be chance ({p_value})."
    if change.p_value <= summary.alpha * summary.tests:
        p_value += f"; with {summary.tests} comparisons at once it takes {summary.alpha:.2g}"
    advice = f" About {change.cases_to_settle:,} cases would tell." if change.cases_to_settle else ""
    return f"This could be chance ({p_value}).{advice}"


def headline(summary: Summary, gates: Sequence[Gate] = ()) -> str:
    """The whole summary in one sentence, which never claims more than the command's exit status does."""
    status = overall(gates)
    if status == "failed":
        gate = next(gate for gate in gates if gate.status == status)
        failed = f"{gate.run} failed the gate {gate.name}"
        return failed if summary.too_many_errors else f"{_result(summary)}; {failed}"
    if summary.too_many_errors:
        return f"Inconclusive: {describe_error_limit(summary.erred, summary.cases)}"
    if status == "inconclusive":
        return f"Inconclusive: {next(gate.reason for gate in gates if gate.status == status)}"
    return _result(summary)


def notes(summary: Summary) -> list[str]:
    left_out = [
        f"Left out {numbers.count(some.cases, 'case')} {some.why} {some.source}: "
        f"{examples(some.ids, some.cases)}"
        for some in summary.left_out
    ]
    cut_off = [
        f"{run.name}: {numbers.count(run.cut_off, 'answer')} cut off by a token limit or a filter."
        for run in summary.runs
        if run.cut_off
    ]
    return [*left_out, *cut_off, *summary.notes]


def _result(summary: Summary) -> str:
    first = summary.runs[0]
    if len(summary.runs) == 1:
        cases = numbers.count(summary.cases, "case")
        if first.pass_rate is None:
            return f"{first.name} scored {summary.cases - first.erred:,} of {cases}"
        return f"{first.name} passed {first.passed:,} of {cases}"
    clauses = []
    for run in summary.runs[1:]:
        found: dict[str, list[str]] = {}
        for change in summary.changes:
            if change.run == run.name and change.finding in ("better", "worse"):
                found.setdefault(change.finding, []).append(change.score)
        if found:
            sides = (f"{side} on {' and '.join(scores)}" for side, scores in sorted(found.items()))
            clauses.append(f"{run.name} is {', but '.join(sides)}")
    return "; ".join(clauses) or f"No clear difference from {first.name}"


def tally(run: RunSummary) -> str:
    if all(score.kind != "pass_fail" for score in run.scores):
        return f"{run.erred:,} erred"
    return f"{run.passed:,} passed, {run.failed:,} failed, {run.erred:,} erred"


def cost(run: RunSummary, cases: int) -> str:
    if run.cost is None:
        return "unknown"
    part = f" for the {numbers.count(run.priced, 'case')} with a price" if run.priced < cases else ""
    return numbers.money(run.cost) + part


def _amount(change: ScoreChange, value: float) -> str:
    return numbers.points(value) if change.kind == "pass_fail" else numbers.number(value, signed=True)
