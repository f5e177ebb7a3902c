"""What `abgate run` is asked to run, and the config that it does so under."""

import argparse
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import astuple

from abgate.catalog.resolved import Catalog
from abgate.compare.results_file import results_path
from abgate.config.load import RunOnly
from abgate.config.routing import keyless_providers
from abgate.datasets.rows import variable_name
from abgate.errors import InputError, NotFoundError
from abgate.loading import load_catalog
from abgate.store.recipes import RunRequest
from abgate.store.runs import read_recipe
from abgate.store.schema import open_database
from abgate.template import braced

_STORE_WITHOUT_CONFIG = Path("abgate.db")


def add_request_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--eval", metavar="NAME", help="it may be left out where the config has one")
    on = parser.add_mutually_exclusive_group()
    on.add_argument("--experiment", metavar="TEST", help="run on each variant of this A/B test")
    on.add_argument("--model", metavar="ALIAS", help="run on this alias; with no config, an OpenAI model")
    parser.add_argument(
        "--prompt_file", "--prompt-file", "--prompt", metavar="FILE", help="in place of the eval's prompt"
    )
    parser.add_argument(
        "--name", help="write experiments/NAME.csv (default: the prompt file's, or the eval's)"
    )
    parser.add_argument("--dataset", metavar="FILE", help="CSV, Excel, JSON or YAML; it needs no config")
    parser.add_argument("--input", metavar="COLUMN", help="or a template, such as 'Ticket: {{text}}'")
    parser.add_argument("--expected", metavar="COLUMN", help="or a template")
    parser.add_argument("--scorer", metavar="NAME", help="default: exact_match")
    parser.add_argument(
        "--judge", metavar="MODEL", help="the model that grades for llm_judge, named as for --model"
    )


def request_of(args: argparse.Namespace) -> RunRequest:
    """Paths are made absolute, so that the run can be resumed from any folder."""
    name = args.name or (Path(args.prompt_file).stem if args.prompt_file else None)
    if name:
        results_path(Path(), name)  # a bad name must not come to light after the paid calls
    request = RunRequest(
        eval=args.eval,
        experiment=args.experiment,
        model=args.model,
        name=name,
        prompt_file=args.prompt_file and str(Path(args.prompt_file).absolute()),
        dataset=args.dataset and str(Path(args.dataset).absolute()),
        input=_as_template(args.input),
        expected=_as_template(args.expected),
        scorer=args.scorer,
        judge=args.judge,
    )
    if args.resume is not None and any(astuple(request)):
        raise InputError(
            "--resume repeats what that run was asked; leave out the options that say what to run"
        )
    if args.rescore is not None and (args.experiment or args.model or args.prompt_file or args.promote):
        raise InputError("--rescore calls no model and never promotes; leave out the options for those")
    if args.promote and not args.experiment and args.resume is None:
        raise InputError("--promote needs --experiment")
    if args.store and "://" in args.store:
        raise InputError("--store takes the path of an SQLite file; name a PostgreSQL store in the config")
    return request


async def catalog_for(args: argparse.Namespace, request: RunRequest) -> Catalog:
    store = Path(args.store).expanduser() if args.store else None
    if _has_config(args.config):
        return load_for_calls(args.config, store=store)
    store, judge = store or _STORE_WITHOUT_CONFIG, request.judge
    earlier = args.resume if args.rescore is None else args.rescore
    if earlier is not None:
        if not store.exists():
            raise NotFoundError(f"there is no run {earlier} here; name its config with -c")
        async with open_database(str(store)) as database:
            request = (await read_recipe(database, earlier)).request
    if not request.dataset or not request.model:
        raise InputError("there is no abgate.yaml here; name a config with -c, or give --dataset and --model")
    called = [request.model if args.rescore is None else None, judge or request.judge]
    return load_for_calls(args.config, [name for name in called if name], store=store)


def load_for_calls(config: str, models: Collection[str] = (), *, store: Path | None = None) -> Catalog:
    """For a command that calls `models` and serves nothing, so that it needs no secrets but theirs.

    Where there is no config file, the models are OpenAI's.
    """
    if _has_config(config):
        catalog = load_catalog(config, embedded=True, run_only=RunOnly(store))
    else:
        aliases = {name: {"provider": "openai", "provider_model": name} for name in models}
        catalog = load_catalog({"ai": {"models": aliases, "experiments": {}}}, run_only=RunOnly(store))
        if keyless_providers(catalog.config.settings.ai):
            raise InputError(
                "with no config the provider is OpenAI: set OPENAI_API_KEY, or OPENAI_BASE_URL for another"
            )
    for name in models:
        catalog.config.require_secrets(name)
    return catalog


def _has_config(config: str) -> bool:
    """A file that the user named counts, so that a mistyped name is reported."""
    return Path(config).exists() or config != "abgate.yaml"


def _as_template(text: str | None) -> str | None:
    if not text or "{{" in text:
        return text
    return braced(variable_name(text))
