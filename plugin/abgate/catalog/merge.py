"""One set of definitions from the config's and the stored ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from abgate.catalog.scores import OnlineScores, ResolvedScore, bind_test_scores
from abgate.catalog.stored import Stored, StoredTest, StoredVersion, add_tests, add_versions
from abgate.catalog.validator import check_stored_keys, key_of_test, validate_stored_test
from abgate.config.load import Config
from abgate.config.problems import Finding, Findings, Key
from abgate.config.settings import AbTest


@dataclass(frozen=True)
class Definitions:
    """Where the two disagree, the config wins. The findings' keys start inside the stored test."""

    declared: Config
    stored: Stored
    config: Config
    online_scores: OnlineScores
    stored_tests: Mapping[str, StoredTest]  # those in effect
    unsupported: Mapping[str, Sequence[Finding]]
    contradicted: Sequence[StoredVersion]  # the config has other text under their names


def merge(declared: Config, bound: OnlineScores, stored: Stored) -> Definitions:
    """`bound` holds the scores of the config's tests."""
    if not (stored.versions or stored.tests):
        names = declared.experiments.ab_tests if declared.settings.ai.experiments else {}
        return Definitions(declared, stored, declared, {n: bound[n] for n in bound if n in names}, {}, {}, ())
    config = add_versions(declared, stored.versions)
    prompts, declared_tests = config.experiments.prompts, declared.experiments.ab_tests
    contradicted = [v for v in stored.versions if not v.equals(prompts[v.prompt_name].versions[v.version])]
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
    return Definitions(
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
    findings, key = Findings(), key_of_test(test.name)
    validate_stored_test(config, test, findings)
    scores = bind_test_scores(config, test.name, test.spec, findings)
    models: dict[Key, str] = {("online_scores", name): s.judge for name, s in scores.items() if s.judge}
    for index, variant in enumerate(test.spec.variants):
        models["variants", index, "model"] = variant.model
        if any(variant.prompt == version.reference for version in contradicted):
            message = f"the config has other text for {variant.prompt} than the stored version"
            findings.add((*key, "variants", index, "prompt"), message)
    check_stored_keys(config, test, models, findings)
    return scores, [(place[len(key) :], message) for place, message in findings]


def _is_same_test(config: Config, test: StoredTest) -> bool:
    """In a config, variants reach the route of the test's own alias under another name."""

    def resolved(spec: AbTest) -> object:
        variants = [
            (config.models_behind(each.model), replace(each, model="", prompt=config.prompt_reference(each)))
            for each in spec.variants
        ]
        return replace(spec, variants=()), variants

    alias, declared = config.settings.ai.models.get(test.alias), config.experiments.ab_tests[test.name]
    if alias is None or alias.ab_test != test.name or len(declared.variants) != len(test.spec.variants):
        return False
    variants = tuple(
        replace(ours, model=theirs.model) if ours.model == test.alias else ours
        for ours, theirs in zip(test.spec.variants, declared.variants, strict=True)
    )
    return resolved(replace(test.spec, variants=variants)) == resolved(declared)
