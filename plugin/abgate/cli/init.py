"""`abgate init`."""

import argparse
from pathlib import Path

from abgate.cli import DONE, add_config_option
from abgate.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> int:
    try:
        with Path(args.config).open("xb") as file:
            file.write(Path(__file__).with_name("starter.yaml").read_bytes())
    except FileExistsError:
        raise InputError(f"{args.config} exists already; name another file with -c") from None
    print(f"Wrote {args.config}. Edit it, run `abgate check`, then `abgate serve`.")
    return DONE
