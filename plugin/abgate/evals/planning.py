"""From what a user asks to have run to the job that does it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog
from abgate.config.outside import read_prompt
from abgate.config.settings import Eval, Variant
from abgate.errors import InputError, NotFoundError, suggest
from abgate.evals.job import Job, Target, make_job
from abgate.fingerprint import fingerprint
from abgate.store.runs import RunRequest

_REVISIONS: dict[object, str] = {}


async def plan_job(catalog: Catalog, request: RunRequest, targets: Sequence[Target] | None = None) -> Job:
    """Raises InputError for whatever would stop the run. `targets` are an earlier run's, to score again."""
    name, spec = _eval(catalog, request)
    config, judge = catalog.config, catalog.config.experiments.judge
    return await asyncio.to_thread(
        make_job,
        name,
        spec,
        targets or _targets(catalog, request, spec),
        folder=config.folder,
        judge=judge,
        judge_behind=judge and catalog.models_behind(judge.model),
    )


async def eval_revision(catalog: Catalog, eval_name: str, experiment: str) -> str | None:
    """The revision that a run would have now, or None if none could start."""
    dataset = catalog.config.experiments.evals[eval_name].dataset
    try:
        saved = Path(dataset).stat() if dataset else None
        key = (
            fingerprint(catalog.config.settings, catalog.prompts.overrides),
            eval_name,
            experiment,
            saved and (saved.st_mtime_ns, saved.st_size),
        )
        if key not in _REVISIONS:
            _REVISIONS[key] = (await plan_job(catalog, RunRequest(eval_name, experiment))).revision
    except (InputError, OSError):
        return None
    return _REVISIONS[key]


def _eval(catalog: Catalog, request: RunRequest) -> tuple[str, Eval]:
    evals, name = catalog.config.experiments.evals, request.eval
    if name is None and request.dataset:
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


def _targets(catalog: Catalog, request: RunRequest, spec: Eval) -> list[Target]:
    if request.prompt_file:
        file = Path(request.prompt_file)
        own: ResolvedPrompt | None = ResolvedPrompt(file.name, read_prompt(file), {})
    else:
        own = catalog.prompts.resolve(spec.prompt) if spec.prompt else None

    def target(name: str | None, variant: Variant, prompt: ResolvedPrompt | None) -> Target:
        return Target(
            variant=name,
            model=variant.model,
            models_behind=catalog.models_behind(variant.model),
            prompt=prompt.template if prompt else None,
            prompt_variables=prompt.defaults if prompt else {},
            prompt_version=prompt.reference if prompt else None,
            replace_system=variant.replace_system,
            params=spec.params | variant.params,
        )

    if request.experiment and request.model:
        raise InputError("name either an experiment or a model, not both")
    if request.experiment:
        variants = catalog.test(request.experiment).variants
        if request.prompt_file and all(each.prompt for each in variants):
            raise InputError("each variant has a prompt of its own, so the prompt file would not be used")
        return [target(each.name, each.spec, each.prompt or own) for each in variants]
    model = _plain_alias(catalog, request.model or spec.model)
    return [target(None, Variant(model=model), own or catalog.prompt_of.get(model))]


def _plain_alias(catalog: Catalog, name: str | None) -> str:
    config = catalog.config
    if name is None:
        raise InputError("name the model or the experiment to run on, since the eval names no model")
    if test := catalog.test_of.get(name):
        raise InputError(f"{name!r} is split by the A/B test {test.name!r}; give that as the experiment")
    if not config.host_calls_models and not config.routes.chain(name, ""):
        raise InputError(f"the config has no alias {name!r}; {suggest(name, config.routes.by_alias)}")
    return name
