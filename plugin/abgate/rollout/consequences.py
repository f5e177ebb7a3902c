"""What it would mean to serve another catalog. Nothing here changes anything."""

from collections.abc import Iterator, Sequence

from abgate import numbers
from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.config.problems import ConfigError, Finding, Problem, format_key
from abgate.config.settings import EXPERIMENTS, Ai, Experiments
from abgate.results.definitions import define, describe_difference, weights_differ
from abgate.traffic.rulings import why_pause_ends, why_promotion_ends
from abgate.traffic.snapshot import Snapshot


def consequences(before: Snapshot, catalog: Catalog, *, rulings_stay: bool = False) -> list[str]:
    """A sentence for each test that restarts or ends, and for each override, promotion or pause that ends.

    Promotions and pauses outlast an override, which is what `rulings_stay` is for.
    """
    catalog = _without_released_tests(before.catalog, catalog)
    sentences = [
        f"The override of {name} ends, because there is no longer a version {version}."
        for name, version in before.catalog.prompts.overrides.items()
        if version
        not in (catalog.prompts.declared[name].versions if name in catalog.prompts.declared else ())
    ]
    for name, test in before.catalog.tests.items():
        sentences += _of_test(before, test, catalog) if name in catalog.tests else [f"The test {name} ends."]
    if rulings_stay:
        return sentences
    ended = [("promotion", each, why_promotion_ends(catalog, each)) for each in before.promotions.values()]
    ended += [("pause", each, why_pause_ends(catalog, each)) for each in before.pauses.values()]
    return sentences + [
        f"The {kind} of {ruling.variant} in {ruling.experiment} ends, because {why}."
        for kind, ruling, why in ended
        if why
    ]


def _without_released_tests(running: Catalog, catalog: Catalog) -> Catalog:
    """The stored copy of a committed test does not come back when the config drops the test."""
    stored, declared = catalog.stored, catalog.declared.experiments.ab_tests
    for name in running.declared.experiments.ab_tests.keys() - declared.keys():
        stored = stored.without_test(name)
    return catalog.with_stored(stored)


def _of_test(before: Snapshot, test: ResolvedTest, catalog: Catalog) -> Iterator[str]:
    name, successor = test.name, catalog.tests[test.name]
    old, new = define(before.catalog, test), define(catalog, successor)
    if old.revision != new.revision:
        sentence = f"The test {name} restarts with no evidence, because {describe_difference(old, new)}."
        promotion = before.promotions.get(name)
        if promotion and not why_promotion_ends(catalog, promotion):
            sentence += f" {promotion.variant} stays promoted."
        if weights_differ(old, new):
            sentence += " To move traffic and keep the evidence, change `exposure` instead of the weights."
        yield sentence
    else:
        for score, revision in new.scores.items():
            if old.scores.get(score, revision) != revision:
                yield f"The score {score} of {name} restarts, because its rule, scorer or judge changed."
    if successor.spec.exposure != test.spec.exposure and name in before.state.exposures:
        share = numbers.share(before.state.exposures[name])
        yield f"The exposure of {name} stays at {share}, as it was set by hand, until that is cleared."


def describe_edit(old: Catalog, new: Catalog) -> str:
    """Which entries of the config differ. It shows no value, since one may be a credential."""
    before, after = _entries(old), _entries(new)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    more = f" and {len(changed) - 20:,} more" if len(changed) > 20 else ""
    return f"Changed: {', '.join(changed[:20])}{more}." if changed else "Nothing in the config changed."


def _entries(catalog: Catalog) -> dict[str, object]:
    settings = catalog.declared.settings
    sections = {name: getattr(settings.ai, name) for name in Ai.__struct_fields__ if name != "experiments"}
    sections |= {name: getattr(settings.ai.experiments, name) for name in Experiments.__struct_fields__}
    entries: dict[str, object] = {"gateway": settings.gateway}
    for name, value in sections.items():
        entries |= (
            {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
        )
    return entries


def refuse_contradictions(running: Catalog | None, catalog: Catalog) -> None:
    """Raises ConfigError where a config contradicts a stored version or test, and `running` did not."""
    file = catalog.declared.name
    problems = [
        Problem(
            file,
            None,
            (*EXPERIMENTS, "prompts", each.prompt_name, "versions", each.version),
            f"differs from the stored version {each.reference}, which {each.author} added and which never "
            "changes; give the config's version another name",
        )
        for each in catalog.merged.contradicted
        if not (running and each in running.merged.contradicted)
    ]
    for name, findings in catalog.unsupported.items():
        test = catalog.stored.tests[name]
        was_in_effect = running is None or name in running.merged.stored_tests
        if was_in_effect and not test.committed:
            key = (*EXPERIMENTS, "ab_tests", name) if name in catalog.tests else ()
            message = (
                f"contradicts the stored test {name!r}, which {test.author} started on {test.alias!r} "
                f"({describe_findings(findings)}); end or change that test first"
            )
            problems.append(Problem(file, None, key, message))
    if problems:
        raise ConfigError(problems)


def describe_findings(findings: Sequence[Finding]) -> str:
    return "; ".join(": ".join(filter(None, (format_key(key), message))) for key, message in findings)
