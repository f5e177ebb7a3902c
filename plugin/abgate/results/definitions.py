"""A test's revision as it is stored, and the difference between two of them in words."""

from collections.abc import Iterator

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.store.revisions import RevisionDefinition, VariantDefinition


def define(catalog: Catalog, test: ResolvedTest) -> RevisionDefinition:
    variants = [
        VariantDefinition(
            name=each.name,
            model=each.spec.model,
            prompt_version=each.prompt.reference if each.prompt else None,
            weight=each.spec.weight,
            shadow=each.spec.shadow,
            sends=dict(each.part_hashes),
        )
        for each in test.variants
    ]
    return RevisionDefinition(
        experiment=test.name,
        revision=test.revision,
        assign_by=test.spec.assign_by,
        metric=test.spec.metric,
        scores={name: score.revision for name, score in catalog.online_scores[test.name].items()},
        variants=variants,
        goal=test.spec.goal,
        segments=list(test.spec.segments),
        outcomes=dict(catalog.metrics),
    )


def describe_difference(old: RevisionDefinition, new: RevisionDefinition) -> str:
    """A clause, such as "the weights went from 50:50 to 90:10"."""
    return "; ".join(_differences(old, new)) or "what a variant sends changed"


def weights_differ(old: RevisionDefinition, new: RevisionDefinition) -> bool:
    """Whether the same variants divide the traffic in another way."""
    return weight_shares(old).keys() == weight_shares(new).keys() and weight_shares(old) != weight_shares(new)


def _differences(old: RevisionDefinition, new: RevisionDefinition) -> Iterator[str]:
    before, after = ({variant.name: variant for variant in each.variants} for each in (old, new))
    if old.assign_by != new.assign_by:
        yield f"assign_by went from {old.assign_by} to {new.assign_by}"
    yield from (f"{name} was added" for name in after if name not in before)
    yield from (f"{name} was removed" for name in before if name not in after)
    if before.keys() == after.keys() and list(before) != list(after):
        yield "the variants changed places"
    if weights_differ(old, new):
        was, now = (":".join(f"{each[name].weight:g}" for name in after) for each in (before, after))
        yield f"the weights went from {was} to {now}"
    for name in after:
        if name in before:
            yield from _variant_differences(before[name], after[name])


def _variant_differences(old: VariantDefinition, new: VariantDefinition) -> Iterator[str]:
    names = {"prompt": (old.prompt_version, new.prompt_version), "model": (old.model, new.model)}
    for part in ("prompt", "model", "params", "tools"):
        was, now = names.get(part, (None, None))
        changed = old.sends.get(part) != new.sends.get(part) if old.sends and new.sends else was != now
        if changed and was != now:
            yield f"the {part} of {new.name} went from {was or 'none'} to {now or 'none'}"
        elif changed:
            yield f"the {part} of {new.name}{f', {now},' if now else ''} changed"


def weight_shares(definition: RevisionDefinition) -> dict[str, float]:
    total = sum(variant.weight for variant in definition.variants)
    return {variant.name: round(variant.weight / total, 12) for variant in definition.variants}
