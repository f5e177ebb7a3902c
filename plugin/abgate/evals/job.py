"""The plan of one run: its cases, its targets, and the revision that they hash to."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from abgate.config.problems import format_key
from abgate.config.settings import Eval, Judge
from abgate.errors import InputError
from abgate.evals.case_sources import load_cases
from abgate.evals.cases import Cases, EvalCase
from abgate.evals.duplicates import Duplicates
from abgate.fingerprint import fingerprint
from abgate.models.calls import Question
from abgate.scoring.binding import BoundScore
from abgate.store.recipes import RunTarget
from abgate.template import fill, placeholders, variables

# What an empty `expected` means to the scorers that take one, though it may only have been forgotten.
_BLANK = {"exact_match": "expect an empty answer", "tool_call": "name no tool, and so expect no call"}


@dataclass(frozen=True, kw_only=True)
class Job:
    """Making one reads all of its cases, so do that off the event loop."""

    name: str
    spec: Eval
    targets: Sequence[RunTarget]
    judges: Collection[str]  # the aliases that grade its answers
    lacks_judge: bool  # a score would use a judge, and has none
    scorer_files: Collection[Path]
    cases: Cases
    count: int
    score_names: Sequence[str] | None  # None where the cases do not all have the same
    prompt_columns: Sequence[str]  # those that fill the variables of its prompts
    revision: str  # of the cases in any order, their scorers, the judge and what the targets send
    sequence: str  # of the same in their order, which resuming relies on
    notes: Sequence[str]  # what is allowed, but may not be meant
    shared_ids: Container[str] | None  # the made-up ids that several cases would get
    shared_inputs: Container[str] | None  # the `_input_key`s that several cases have

    def numbered(self) -> Iterator[tuple[int, str, EvalCase]]:
        """Each case with its place and its id. A made-up id does not depend on the order of the cases."""
        seen, columns = Counter[str](), self.cases.input_columns
        for index, case in enumerate(self.cases):
            case_id = case.id or _made_up_id(case, columns)
            if not case.id and self.shared_ids and case_id in self.shared_ids:
                case_id += f"-{fingerprint(ascii(sorted(case.case.row.values())))[:6]}"
                seen[case_id] += 1
                case_id += f"-{seen[case_id]}" if seen[case_id] > 1 else ""
            yield index, case_id, case

    def copies(self) -> dict[int, str]:
        """The cases whose input another has too, by their place, each with a name for that input."""
        if self.shared_inputs is None:
            return {}
        keys = (_input_key(case, self.prompt_columns) for case in self.cases)
        return {index: key for index, key in enumerate(keys) if key in self.shared_inputs}

    def question(self, target: RunTarget, case: EvalCase) -> Question:
        row = case.case.row
        defaults = {name: value for name, value in target.prompt_variables.items() if not row.get(name)}
        return Question(
            model=target.model,
            messages=case.messages,
            prompt=target.prompt and fill(target.prompt, {**row, **defaults}),
            replace_system=target.replace_system,
            params=target.params,
            tools=case.tools or target.tools,
            tool_wording=target.tool_wording,
        )


def make_job(
    name: str,
    spec: Eval,
    targets: Sequence[RunTarget],
    *,
    folder: Path,
    judge: Judge | None,
    models_behind: Callable[[str], object],
) -> Job:
    """Raises InputError for whatever would stop the run, before any model is called."""
    in_prompts = list(dict.fromkeys(each for target in targets for each in placeholders(target.prompt or "")))
    cases = load_cases(spec, folder, judge, also_wanted=in_prompts)
    found = [f"{format_key(key)}: {message}" if key else message for key, message in cases.problems()]
    found += [problem for target in targets for problem in _prompt_problems(target, cases)]
    if found:
        raise InputError("\n  ".join([f"the eval {name!r} cannot be run:", *found]))

    prompt_columns, id_columns = [each for each in in_prompts if each in cases.columns], cases.input_columns
    ids, inputs = Duplicates(), Duplicates()
    score_names: set[tuple[str, ...]] = set()
    scores: set[BoundScore] = set()
    blanks = Counter[str]()
    count = in_any_order = 0
    in_order = ""
    for case in cases:
        content = _content(case)
        count += 1
        in_any_order += int(content, 16)
        in_order = fingerprint(in_order, content)
        for score in case.scores.values():
            if score.rule.scorer in _BLANK and not score.expected(case.case):
                blanks[score.rule.scorer] += 1
                break
        score_names.add(tuple(case.scores))
        scores.update(case.scores.values())
        inputs.note(_input_key(case, prompt_columns))
        if not case.id:
            ids.note(_made_up_id(case, id_columns))

    judges = sorted({score.judge.model for score in scores if score.judge})
    graded_by = [models_behind(each) for each in judges]
    revision = fingerprint(
        f"{in_any_order:x}",
        sorted(fingerprint(score.identity()) for score in scores),
        graded_by[0] if len(graded_by) == 1 else graded_by or None,
        [target.identity for target in targets],
    )
    lacks_judge = any(score.uses_judge and not score.judge for score in scores)
    shared_inputs = inputs.found()
    notes = [f"{number:,} of the cases {_BLANK[scorer]}." for scorer, number in blanks.items()]
    if lacks_judge:
        notes.append("No judge is set, so llm_judge only checks that the answer contains the rubric.")
    if shared_inputs:
        notes.append("Some cases have the same input. Each is run, but as evidence they count as one.")
    return Job(
        name=name,
        spec=spec,
        targets=targets,
        judges=judges,
        lacks_judge=lacks_judge,
        scorer_files={score.source_file for score in scores if score.source_file},
        cases=cases,
        count=count,
        score_names=score_names.pop() if len(score_names) == 1 else None,
        prompt_columns=prompt_columns,
        revision=revision,
        sequence=fingerprint(revision, in_order, spec.repeats),
        notes=notes,
        shared_ids=ids.found(),
        shared_inputs=shared_inputs,
    )


def _prompt_problems(target: RunTarget, cases: Cases) -> Iterator[str]:
    required = variables(target.prompt or "")
    for name in placeholders(target.prompt or ""):
        if name in target.prompt_variables or name in cases.columns:
            continue
        if name in required:
            lack = "which is neither one of its variables nor a column"
            yield f"the prompt of {target.name} needs {name!r}, {lack}"
        elif problem := cases.near_miss(name):
            yield f"in the prompt of {target.name}, {problem}"


def _made_up_id(case: EvalCase, columns: Sequence[str]) -> str:
    """An id from the input's cells, so that runs with different templates can be compared."""
    # It starts with a letter, or a spreadsheet would read 12e345678901 as a number.
    return f"c{fingerprint(ascii([case.case.row[name] for name in sorted(columns)]))[:14]}"


def _input_key(case: EvalCase, prompt_columns: Sequence[str]) -> str:
    """A hash of what a case asks, ignoring white space and the encoding of accents."""
    parts = [
        *(value for turn in case.messages for _, value in sorted(turn.items())),
        *(case.case.row[name] for name in prompt_columns),
        case.tools,
    ]
    return fingerprint(ascii([" ".join(unicodedata.normalize("NFC", str(part)).split()) for part in parts]))


def _content(case: EvalCase) -> str:
    rules = {name: score.rule_identity for name, score in case.scores.items()}
    return fingerprint(ascii((case.messages, sorted(case.case.row.items()))), rules)
