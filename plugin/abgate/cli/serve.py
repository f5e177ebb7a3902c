"""`abgate serve`."""

import argparse
import logging
import os
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

from abgate.catalog.resolved import Catalog
from abgate.cli import DONE, add_config_option
from abgate.config.load import Config
from abgate.config.routing import keyless_providers, listen_address
from abgate.errors import InputError
from abgate.loading import load_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help="in place of gateway.listen; port 0 picks a free one"
    )
    parser.add_argument("--workers", metavar="N", type=int, help="in place of gateway.workers")


def run(args: argparse.Namespace) -> int:
    with ExitStack() as stack:

        def share_metrics(config: Config) -> None:
            """prometheus_client reads this variable when it is first imported, which a scorer may do."""
            if _worker_count(args, config) > 1:
                folder = stack.enter_context(TemporaryDirectory(prefix="abgate-metrics-"))
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder

        _serve(args, load_catalog(args.config, before_scorers=share_metrics))
    return DONE


def _worker_count(args: argparse.Namespace, config: Config) -> int:
    return config.settings.gateway.workers if args.workers is None else int(args.workers)


def _serve(args: argparse.Namespace, catalog: Catalog) -> None:
    config = catalog.config
    settings, workers = config.settings.gateway, _worker_count(args, config)
    if not 1 <= workers <= 256:
        raise InputError("--workers must be from 1 to 256")
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload that comes too early must not end it
    elif workers > 1:
        raise InputError("several workers need Linux or macOS; leave out --workers")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("abgate").setLevel(logging.INFO)
    _allow_many_connections()
    listener = listen(args.listen or settings.listen)
    if workers > 1:
        from abgate.serve.supervisor import Supervisor

        Supervisor(catalog, listener, workers).run(lambda: _announce(config, listener))
    else:
        from abgate.serve.gateway import Gateway
        from abgate.serve.worker import serve

        serve(Gateway(catalog), listener, lambda: _announce(config, listener))


def listen(text: str) -> socket.socket:
    try:
        host, port = listen_address(text)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except ValueError as error:
        raise InputError(f"--listen: {error}") from None
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on {text}: {cause}; choose another address with --listen") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _allow_many_connections() -> None:
    """A stream takes two files, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _announce(config: Config, listener: socket.socket) -> None:
    from abgate.admin.auth import configured_token, token_file

    url = url_of(listener)
    lines = [f"abgate is serving on {url}", *keyless_providers(config.settings.ai)]
    if config.settings.ai.experiments is not None:
        lines.append(f"The dashboard is at {url}/experiments/ui")
        if not configured_token(config):
            lines.append(f"The admin token is in {token_file(config)}")
    print("\n".join(lines), file=sys.stderr, flush=True)
