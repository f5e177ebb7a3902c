"""The command line. Each command is a module with `add_arguments(parser)` and `run(args) -> status`."""

import argparse
import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType

DONE, GATE_FAILED, BAD_INPUT, INCONCLUSIVE, INTERRUPTED = 0, 1, 2, 3, 130

_COMMANDS = {
    "init": "write a starter config",
    "check": "report every problem in a config",
    "serve": "run the gateway",
    "demo": "see a whole experiment on a simulated provider",
    "run": "run an eval against a prompt, a model or a test's variants",
    "compare": "compare runs case by case",
    "judge": "hold a judge against answers that people labelled",
    "status": "show the live results of the A/B tests",
    "outcomes": "import outcomes, such as orders, from a file",
    "dataset": "turn captured requests into an eval's dataset",
    "export": "write a test's requests or units to a file",
    "copy-store": "copy the store into PostgreSQL",
}


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(20_000, 20, 20)  # most objects die without the collector's help
    atexit.register(gc.freeze)  # and the rest need not be collected just before the process ends
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="abgate", description="Prompt versions, A/B tests, evals and promotions for LLM gateways."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:  # only the chosen command is imported
            module = _import_command(name)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print("abgate", version("abgate"))
        return DONE
    if "run" not in args:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    return _run(args)


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", metavar="FILE", default="abgate.yaml", help="the config (default: %(default)s)"
    )


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _import_command(name: str) -> ModuleType:
    """Modules live as long as the process, so the garbage collector is kept from scanning them."""
    gc.disable()
    try:
        return import_module(f"abgate.cli.{name.replace('-', '_')}")
    finally:
        gc.freeze()
        gc.enable()


def _run(args: argparse.Namespace) -> int:
    from abgate.errors import InputError, StoreError

    try:
        return int(args.run(args))
    except BrokenPipeError:  # as in `abgate status | head`
        return DONE
    except (InputError, StoreError, OSError) as error:
        print(f"abgate: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
