"""What one run is to do: which cases, put to which targets, and the revision that this makes."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from abgate.config.problems import spell
from abgate.config.settings import Eval, Judge
from abgate.errors import InputError
from abgate.evals.cases import Cases, EvalCase
from abgate.evals.duplicates import Duplicates
from abgate.fingerprint import fingerprint
from abgate.models.calls import Question
from abgate.pacing import paced
from abgate.scoring.binding import BoundScore
from abgate.template import fill, variables


class Target(Struct, frozen=True):
    """A variant, or else a single alias. `params` are the eval's with the variant's over them."""

    variant: str | None
    model: str
    models_behind: Any
    prompt: str | None
    prompt_variables: Mapping[str, str]
    prompt_version: str | None
    replace_system: bool
    params: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.variant or self.model

    @property
    def sends(self) -> object:
        text = self.prompt, self.prompt_variables, self.replace_system
        return self.variant, self.models_behind, text, self.params

    def question(self, case: EvalCase) -> Question:
        prompt = self.prompt and fill(self.prompt, {**self.prompt_variables, **case.case.row})
        return Question(self.model, case.messages, prompt, self.replace_system, self.params)


@dataclass(frozen=True)
class Job:
    """Making one reads all of its cases, so do that off the event loop."""

    name: str
    spec: Eval
    targets: Sequence[Target]
    judge_model: str
    cases: Cases
    count: int
    score_names: Sequence[str] | None  # None where the cases do not all have the same
    revision: str  # of the cases in any order, their scorers, the judge and what the targets send
    sequence: str  # of the same in their order, which resuming relies on
    notes: Sequence[str]  # what is allowed, but may not be meant
    _alike: Container[str] | None  # the inputs that several cases without an id have

    def numbered(self) -> Iterator[tuple[int, str, EvalCase]]:
        """Each case with its place and its id. A made-up id does not depend on the order of the cases."""
        twins, columns = Counter[str](), self.cases.input_columns
        for index, case in enumerate(self.cases):
            case_id = case.id or _input_id(case, columns)
            if not case.id and self._alike and case_id in self._alike:
                case_id += f"-{fingerprint(ascii(sorted(case.case.row.values())))[:6]}"
                twins[case_id] += 1
                case_id += f"-{twins[case_id]}" if twins[case_id] > 1 else ""
            yield index, case_id, case


def make_job(
    name: str,
    spec: Eval,
    targets: Sequence[Target],
    *,
    folder: Path,
    judge: Judge | None,
    judge_behind: object,
) -> Job:
    """Raises InputError for whatever would stop the run, before any model is called."""
    asked = {name: target for target in targets for name in variables(target.prompt or "")}
    cases = Cases(spec, folder, judge, also_wanted=asked)
    found = [f"{spell(key)}: {message}" if key else message for key, message in cases.problems()]
    found += [
        f"the prompt of {target.name} needs {name!r}, which is neither one of its variables nor a column"
        for target in targets
        for name in variables(target.prompt or "")
        if name not in target.prompt_variables and name not in cases.columns
    ]
    if found:
        raise InputError("\n  ".join([f"the eval {name!r} cannot be run:", *found]))
    inputs, columns, names = Duplicates(), cases.input_columns, set()
    scorers: set[BoundScore] = set()
    count = in_any_order = blanks = 0
    in_order = ""
    for case in paced(cases):
        content = _content(case)
        count += 1
        in_any_order += int(content, 16)
        in_order = fingerprint(in_order, content)
        blanks += any(
            s.rule.scorer == "exact_match" and not s.expected(case.case) for s in case.scores.values()
        )
        names.add(tuple(case.scores))
        scorers.update(case.scores.values())
        if not case.id:
            inputs.note(_input_id(case, columns))
    graded_by = judge_behind if any(score.uses_judge for score in scorers) else None
    scoring = sorted(fingerprint(score.identity()) for score in scorers)
    revision = fingerprint(f"{in_any_order:x}", scoring, graded_by, [target.sends for target in targets])
    sequence = fingerprint(revision, in_order, spec.repeats)
    same_names = names.pop() if len(names) == 1 else None
    notes = [f"{blanks:,} of the cases expect an empty answer."] if blanks else []
    if judge is None and any(score.uses_judge for score in scorers):
        notes.append("No judge is set, so llm_judge only checks that the answer contains the rubric.")
    return Job(
        name,
        spec,
        targets,
        judge.model if judge else "",
        cases,
        count,
        same_names,
        revision,
        sequence,
        notes,
        inputs.found(),
    )


def _input_id(case: EvalCase, columns: Sequence[str]) -> str:
    """From the input's cells, so that runs with different words around them can be compared."""
    # It starts with a letter, or a spreadsheet would read 12e345678901 as a number.
    return f"c{fingerprint(ascii([case.case.row[name] for name in sorted(columns)]))[:14]}"


def _content(case: EvalCase) -> str:
    rules = {name: score.rule for name, score in case.scores.items()}
    return fingerprint(ascii((case.messages, sorted(case.case.row.items()))), rules)
