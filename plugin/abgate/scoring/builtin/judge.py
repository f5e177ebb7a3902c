"""A model grades the answer against a rubric."""

from abgate.scoring.builtin.text import contains, not_blank
from abgate.scoring.judging import JudgeClient
from abgate.scoring.protocol import Case, Score, scorer

FALLBACK = "no judge is configured, so the answer had to contain the rubric"


@scorer("llm_judge", needs_expected=True, check=not_blank, inline=True)
async def llm_judge(case: Case, output: str, *, judge: JudgeClient | None = None) -> Score:
    if judge is None:
        return Score(contains(case, output).passed, reason=FALLBACK)
    return await judge.grade(case, output, case.expected or "")
