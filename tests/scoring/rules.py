from pathlib import Path

from abgate import Case, Output
from abgate.config.settings import ScoreRule
from abgate.scoring.binding import bind


async def score(scorer, expected, output, row=None, **options):
    """`output` is an Output, or all that the model wrote."""
    rule = ScoreRule(scorer=scorer, expected=expected, options=options)
    output = Output.parse(output) if isinstance(output, str) else output
    return await bind(rule, folder=Path(), judge=None).score(Case(row=row or {}), output, None)
