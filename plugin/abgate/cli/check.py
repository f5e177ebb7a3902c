"""`abgate check`."""

import argparse
import json
import sys
from collections.abc import Collection
from pathlib import Path

from abgate.catalog.export import effective_tree
from abgate.catalog.notes import lost_params, notes_on
from abgate.catalog.resolved import Catalog
from abgate.cli import BAD_INPUT, DONE, add_config_option, add_json_option
from abgate.config.document import dump_document, read_document
from abgate.config.problems import ConfigError, format_key
from abgate.config.routing import keyless_providers
from abgate.config.schema import config_schema
from abgate.config.settings import Experiments
from abgate.loading import load_catalog, read_store_of
from abgate.rollout.consequences import refuse_contradictions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument(
        "--embedded", action="store_true", help="the file is a host gateway's, with keys of its own"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--schema", action="store_true", help="print the config's JSON Schema instead")
    instead.add_argument(
        "--effective", action="store_true", help="print the config with the stored prompts and tests in it"
    )


def run(args: argparse.Namespace) -> int:
    if args.schema:
        print(json.dumps(config_schema(), indent=2))
        return DONE
    try:
        catalog = load_catalog(args.config, embedded=args.embedded, read_datasets=not args.effective)
        if args.effective:
            print(_effective_yaml(catalog, Path(args.config)), end="")
            return DONE
    except ConfigError as error:
        if not args.json:
            raise
        problems = [{**problem._asdict(), "key": format_key(problem.key)} for problem in error.problems]
        print(json.dumps({"ok": False, "problems": problems}, indent=2))
        return BAD_INPUT
    ai = catalog.declared.settings.ai
    experiments = ai.experiments or Experiments()
    found: dict[str, Collection[str]] = {
        "aliases": ai.models,
        "prompts": experiments.prompts,
        "tests": experiments.ab_tests,
        "evals": experiments.evals,
    }
    if args.json:
        listed = {kind: list(names) for kind, names in found.items()}
        print(json.dumps({"ok": True, "problems": [], **listed}, indent=2))
    else:
        counts = ", ".join(f"{kind}: {len(names)}" for kind, names in found.items())
        print(f"{args.config} is valid. {counts.capitalize()}.")
    for note in (*keyless_providers(ai), *lost_params(catalog.declared), *notes_on(catalog)):
        print(note, file=sys.stderr)
    return DONE


def _effective_yaml(catalog: Catalog, path: Path) -> str:
    """Raises ConfigError where the file contradicts the store, as a reload would."""
    tree, yaml_problems = read_document(path)
    if yaml_problems:  # a host's file may have keys or tags that would be lost
        raise ConfigError(yaml_problems)
    merged = catalog.with_stored(read_store_of(catalog.declared))
    refuse_contradictions(None, merged)
    return dump_document(effective_tree(merged, tree))
