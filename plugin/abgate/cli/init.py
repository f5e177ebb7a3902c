"""`abgate init`."""

import argparse
import shlex
from pathlib import Path

from abgate.cli import DONE, add_config_option
from abgate.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> int:
    path = Path(args.config)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(Path(__file__).with_name("starter.yaml").read_bytes())
    except FileExistsError:
        raise InputError(f"{args.config} exists already; name another file with -c") from None
    option = "" if args.config == "abgate.yaml" else f" -c {shlex.quote(args.config)}"
    print(f"Wrote {args.config}. Edit it, run `abgate check{option}`, then `abgate serve{option}`.")
    return DONE
