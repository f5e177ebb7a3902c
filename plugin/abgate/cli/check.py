"""`abgate check`."""

import argparse
import json
import sys
from collections.abc import Collection

from abgate.cli import BAD_INPUT, DONE, add_config_option, add_json_option
from abgate.config.problems import ConfigError, spell
from abgate.config.routing import keyless_providers
from abgate.config.schema import config_schema
from abgate.config.settings import Experiments
from abgate.rollout.load import load_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument(
        "--embedded", action="store_true", help="the file is a host gateway's, with keys of its own"
    )
    parser.add_argument("--schema", action="store_true", help="print the config's JSON Schema instead")


def run(args: argparse.Namespace) -> int:
    if args.schema:
        print(json.dumps(config_schema(), indent=2))
        return DONE
    try:
        ai = load_catalog(args.config, embedded=args.embedded, read_datasets=True).config.settings.ai
    except ConfigError as error:
        if not args.json:
            raise
        problems = [{**problem._asdict(), "key": spell(problem.key)} for problem in error.problems]
        print(json.dumps({"ok": False, "problems": problems}, indent=2))
        return BAD_INPUT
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
    for note in keyless_providers(ai):
        print(note, file=sys.stderr)
    return DONE
