"""Turning a run request into a job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog
from abgate.config.external import read_prompt
from abgate.config.settings import Eval, Judge, Variant
from abgate.errors import InputError, NotFoundError, suggest
from abgate.evals.job import Job, make_job
from abgate.pacing import off_loop
from abgate.store.recipes import Candidate, RunRequest, RunTarget


async def plan_job(catalog: Catalog, request: RunRequest, targets: Sequence[RunTarget] | None = None) -> Job:
    """Raises InputError for whatever would stop the run. `targets` are an earlier run's, to score again."""
    name, spec = _eval(catalog, request)
    return await off_loop(
        make_job,
        name,
        spec,
        targets or _targets(catalog, request, spec),
        folder=catalog.config.folder,
        judge=choose_judge(catalog, request.judge),
        models_behind=catalog.models_behind,
    )


def choose_judge(catalog: Catalog, alias: str | None) -> Judge | None:
    """The config's judge, with its params, unless `alias` names another."""
    judge = catalog.config.experiments.judge
    if alias and not (judge and judge.model == alias):
        return Judge(model=plain_alias(catalog, alias))
    return judge


def _eval(catalog: Catalog, request: RunRequest) -> tuple[str, Eval]:
    evals, name = catalog.config.experiments.evals, request.eval
    if request.cases:
        name, spec = name or "cases", Eval(golden_set=request.cases)
    elif name is None and request.dataset:
        name, spec = Path(request.dataset).stem, Eval()
    elif name is None and len(evals) == 1:
        ((name, spec),) = evals.items()
    elif name is None:
        raise InputError(f"name an eval with --eval ({suggest('', evals)}), or give --dataset")
    elif name not in evals:
        raise NotFoundError(f"there is no eval {name!r}; {suggest(name, evals)}")
    else:
        spec = evals[name]
    if request.dataset:
        spec = replace(spec, dataset=request.dataset, golden_set=())
    if request.input:
        spec = replace(spec, input=request.input)
    if request.expected or request.scorer:
        spec = replace(
            spec, expected=request.expected or spec.expected, scorer=request.scorer or spec.scorer, scores={}
        )
    return name, spec


def _targets(catalog: Catalog, request: RunRequest, spec: Eval) -> list[RunTarget]:
    if request.prompt_file:
        file = Path(request.prompt_file)
        own: ResolvedPrompt | None = ResolvedPrompt(file.name, read_prompt(file), {})
    else:
        reference = request.prompt or spec.prompt
        own = catalog.prompts.resolve(reference) if reference else None

    def target(
        name: str | None,
        variant: Variant,
        prompt: ResolvedPrompt | None,
        tool_wording: Mapping[str, Mapping[str, Any]] = {},
    ) -> RunTarget:
        return RunTarget(
            variant=name,
            model=variant.model,
            models_behind=catalog.models_behind(variant.model),
            prompt=prompt.template if prompt else None,
            prompt_variables=prompt.defaults if prompt else {},
            prompt_version=prompt.reference if prompt else None,
            replace_system=variant.replace_system,
            params=spec.params | variant.params,
            tools=spec.tools,
            tool_wording=tool_wording,
        )

    if request.experiment and request.model:
        raise InputError("name either an experiment or a model, not both")
    if request.candidates:
        if request.experiment or len({each.name for each in request.candidates}) < len(request.candidates):
            raise InputError("candidates each need a name of their own, and belong to no experiment")
        return [
            target(each.name, Variant(model=plain_alias(catalog, each.model)), _prompt_of(catalog, each))
            for each in request.candidates
        ]
    if request.experiment:
        if request.prompt:
            raise InputError("a prompt can be tried on a model, but an experiment's variants have their own")
        variants = catalog.test(request.experiment).variants
        if request.prompt_file and all(each.prompt for each in variants):
            raise InputError("each variant has a prompt of its own, so the prompt file would not be used")
        return [target(each.name, each.spec, each.prompt or own, each.tool_wording) for each in variants]
    model = plain_alias(catalog, request.model or spec.model)
    return [target(None, Variant(model=model), own or catalog.prompt_of.get(model))]


def _prompt_of(catalog: Catalog, candidate: Candidate) -> ResolvedPrompt | None:
    if candidate.system:
        return ResolvedPrompt(candidate.name, candidate.system, candidate.variables)
    if candidate.prompt:
        return catalog.prompts.resolve(candidate.prompt)
    return catalog.prompt_of.get(candidate.model)


def plain_alias(catalog: Catalog, name: str | None) -> str:
    config = catalog.config
    if name is None:
        raise InputError("name the model or the experiment to run on, since the eval names no model")
    if (test := catalog.test_of.get(name)) and not (test.stored or config.is_passed_through(name)):
        raise InputError(f"{name!r} is split by the A/B test {test.name!r}; give that as the experiment")
    config.require_secrets(name)
    if not config.host_calls_models and not config.routes.chain(name, ""):
        raise InputError(f"the config has no alias {name!r}; {suggest(name, config.routes.by_alias)}")
    return name
