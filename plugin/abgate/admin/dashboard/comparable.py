"""Naming the results of eval runs, and finding those that can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from abgate.evals.cases import DEFAULT_SCORE
from abgate.store.database import Reader
from abgate.store.recipes import Recipe
from abgate.store.runs import Run, read_recipe
from abgate.store.shared_cases import runs_sharing_a_case


@dataclass(frozen=True)
class VariantRun:
    """One variant's part in a run."""

    run: Run
    recipe: Recipe
    place: int

    @property
    def key(self) -> str:
        return f"{self.run.id}-{self.place}"

    @property
    def name(self) -> str:
        return self.run.variants[self.place].name

    @property
    def setup(self) -> str:
        """Its model and its prompt."""
        target, prompt_file = self.recipe.targets[self.place], self.recipe.request.prompt_file
        unversioned = PurePath(prompt_file).name if prompt_file else "a prompt with no version"
        prompt = target.prompt_version or (unversioned if target.prompt else "no prompt")
        match target.models_behind:  # as the alias was then
            case [str(), str(provider_model)] if provider_model != target.model:
                return f"{target.model} → {provider_model}, {prompt}"
        return f"{target.model}, {prompt}"

    @property
    def description(self) -> str:
        target = self.recipe.targets[self.place]
        return (
            self.setup if target.variant in (None, target.prompt_version) else f"{self.name} ({self.setup})"
        )

    @property
    def label(self) -> str:
        return f"Run {self.run.id} · {self.description}"


async def variants_of(reader: Reader, run: Run) -> list[VariantRun]:
    recipe = await read_recipe(reader, run.id)
    return [VariantRun(run, recipe, place) for place in range(len(run.variants))]


async def comparable_groups(reader: Reader, runs: Iterable[Sequence[VariantRun]]) -> list[list[VariantRun]]:
    """Groups in which any two have the same scores and a case in common. Each run joins the first it fits."""
    by_id = {variants[0].run.id: variants for variants in runs if variants[0].run.status == "finished"}
    sharing = await runs_sharing_a_case(reader, list(by_id))

    def fits(one: VariantRun, other: VariantRun) -> bool:
        return frozenset((one.run.id, other.run.id)) in sharing and _scores(one) == _scores(other)

    groups: list[list[VariantRun]] = []
    for variants in by_id.values():
        home = next((group for group in groups if all(fits(variants[0], each) for each in group)), None)
        if home is None:
            groups.append(list(variants))
        else:
            home += variants
    return [group for group in groups if len(group) > 1]


def _scores(variant: VariantRun) -> set[str]:
    return set(variant.recipe.score_names or [DEFAULT_SCORE])
