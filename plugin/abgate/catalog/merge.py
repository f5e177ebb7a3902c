"""One set of definitions from the config's and the stored ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from abgate.catalog.references import TESTS
from abgate.catalog.scores import OnlineScores, ResolvedScore, bind_test_scores
from abgate.catalog.stored import Stored, StoredTest, StoredVersion, add_tests, add_versions, usable_versions
from abgate.catalog.validator import check_stored_keys, validate_stored_test
from abgate.config.load import Config
from abgate.config.problems import Finding, Findings, Key
from abgate.config.settings import OnlineScoreRule, Variant


@dataclass(frozen=True)
class MergedConfig:
    """Where the two disagree, the config wins. The findings' keys start inside the stored test."""

    declared: Config
    stored: Stored
    config: Config
    online_scores: OnlineScores
    stored_tests: Mapping[str, StoredTest]  # those in effect
    unsupported: Mapping[str, Sequence[Finding]]
    contradicted: Sequence[StoredVersion]  # the config has other text under their names


def merge(declared: Config, bound: OnlineScores, stored: Stored) -> MergedConfig:
    """`bound` holds the scores of the config's tests."""
    if not (stored.versions or stored.tests):
        names = declared.experiments.ab_tests if declared.settings.ai.experiments else {}
        own = {name: bound[name] for name in bound if name in names}
        return MergedConfig(declared, stored, declared, own, stored_tests={}, unsupported={}, contradicted=())
    config = add_versions(declared, stored.versions)
    prompts, declared_tests = config.experiments.prompts, declared.experiments.ab_tests
    contradicted = [
        each
        for each in usable_versions(declared, stored.versions)
        if not each.equals(prompts[each.prompt_name].versions[each.version])
    ]
    scores = {name: bound[name] for name in declared_tests}
    in_effect = {}
    unsupported: dict[str, list[Finding]] = {}
    for name, test in stored.tests.items():
        if name in declared_tests:
            if not (test.committed or _is_same_test(config, test)):
                unsupported[name] = [((), "the config has another test of this name")]
            continue
        bound_now, found = _check(config, test, contradicted)
        if found:
            unsupported[name] = found
        else:
            in_effect[name], scores[name] = test, bound_now
    return MergedConfig(
        declared=declared,
        stored=stored,
        config=add_tests(config, in_effect.values()),
        online_scores=scores,
        stored_tests=in_effect,
        unsupported=unsupported,
        contradicted=contradicted,
    )


def _check(
    config: Config, test: StoredTest, contradicted: Sequence[StoredVersion]
) -> tuple[Mapping[str, ResolvedScore], list[Finding]]:
    findings, key = Findings(), (*TESTS, test.name)
    validate_stored_test(config, test, findings)
    scores = bind_test_scores(config, test.name, test.spec, findings)
    models: dict[Key, str] = {("online_scores", name): s.judge for name, s in scores.items() if s.judge}
    for index, variant in enumerate(test.spec.variants):
        models["variants", index, "model"] = variant.model
        if any(variant.prompt == version.reference for version in contradicted):
            message = f"the config has other text for {variant.prompt} than the stored version"
            findings.add((*key, "variants", index, "prompt"), message)
    if not any(findings):  # a mistyped alias would also be reported as a problem of keys
        check_stored_keys(config, test, models, findings)
    return scores, findings.within(key)


def _is_same_test(config: Config, test: StoredTest) -> bool:
    """Whether the config has the test as it is stored.

    Once an alias names a test in the config, its former route has another name there.
    """
    aliases, declared = config.settings.ai.models, config.experiments.ab_tests[test.name]
    split = {name for name, alias in aliases.items() if alias.ab_test}
    if test.alias not in split or aliases[test.alias].ab_test != test.name:
        return False
    if len(declared.variants) != len(test.spec.variants):
        return False

    def as_declared(stored: Variant, theirs: Variant) -> Variant:
        if stored.model not in split:
            return stored
        return replace(stored, model=theirs.model, prompt=stored.prompt or theirs.prompt)

    def score_as_declared(name: str, rule: OnlineScoreRule) -> OnlineScoreRule:
        if rule.own_judge and rule.own_judge.model in split and name in declared.online_scores:
            return replace(
                rule, options=rule.options | {"judge": declared.online_scores[name].options.get("judge")}
            )
        return rule

    variants = tuple(map(as_declared, test.spec.variants, declared.variants))
    scores = {name: score_as_declared(name, rule) for name, rule in test.spec.online_scores.items()}
    return replace(test.spec, variants=variants, online_scores=scores) == declared
