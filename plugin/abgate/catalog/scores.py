"""Online scores, bound to their scorers once for each load of the config."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from abgate.catalog.references import TESTS, References
from abgate.config.load import Config
from abgate.config.problems import Findings
from abgate.config.settings import AbTest, Experiments, OnlineScoreRule
from abgate.errors import InputError
from abgate.fingerprint import fingerprint

if TYPE_CHECKING:
    from abgate.scoring.binding import BoundScore


@dataclass(frozen=True)
class ResolvedScore:
    bound: "BoundScore"
    revision: str  # what its evidence belongs to, within its test's revision
    judge: str | None  # the alias that it calls


OnlineScores = Mapping[str, Mapping[str, ResolvedScore]]  # by test, then by the score's name


def bind_online_scores(config: Config, findings: Findings) -> OnlineScores:
    """This imports the scorers' files. A rule that cannot be bound is reported, and left out."""
    tests = (config.settings.ai.experiments or Experiments()).ab_tests
    return {name: bind_test_scores(config, name, test, findings) for name, test in tests.items()}


def with_judges(config: Config, scores: OnlineScores) -> Config:
    """Record each test's judges, since the test's callers spend those judges' stored keys."""
    judges = {test: {each.judge for each in bound.values() if each.judge} for test, bound in scores.items()}
    return replace(config, judges=judges)


def bind_test_scores(config: Config, name: str, test: AbTest, findings: Findings) -> dict[str, ResolvedScore]:
    scores = {}
    for score, rule in test.online_scores.items():
        key = (*TESTS, name, "online_scores", score)
        if findings.is_blank((*key, "scorer")):
            continue
        try:
            scores[score] = _bind(config, rule)
        except InputError as error:
            if not findings.holds_blank(key):
                findings.add(key, str(error))
            continue
        if scores[score].judge and rule.own_judge:
            References(config, findings).check_judge(rule.own_judge, (*key, "judge"))
    return scores


def _bind(config: Config, rule: OnlineScoreRule) -> ResolvedScore:
    from abgate.scoring.binding import bind  # most gateways never need the scorers

    bound = bind(rule, folder=config.folder, judge=config.experiments.judge)
    alias = bound.judge.model if bound.judge else None
    return ResolvedScore(bound, fingerprint(bound.identity(), alias and config.models_behind(alias)), alias)
