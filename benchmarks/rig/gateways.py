"""abgate as users get it: a split between two prompts, with metrics, prices and a stored row."""

import asyncio
import json
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import yaml

from abgate.config.load import load_config
from abgate.store.schema import open_database
from benchmarks.rig.load import Burst, check, saturate
from benchmarks.rig.processes import GATEWAY_CORE, Server, serving, wait_for
from benchmarks.rig.workloads import LAST_WORDS, PROMPTS, PROVIDER_KEY, PROVIDER_MODEL, Caller, Workload
from tests.postgres import Server as PostgresServer

ABGATE = Path(sys.executable).with_name("abgate")
HOSTS = Path(__file__).with_name("hosts")
ADMIN_TOKEN = "admin-token-for-benchmarks"
TEST, EVAL = "tone", "exports"
RESULTS = f"/ab-tests/{TEST}"
_POLL_SECONDS = 0.5


@dataclass
class Gateway:
    """Any contender, running."""

    server: Server
    caller: Caller

    def saturate(self, workload: Workload, **limits: float) -> Burst:
        burst = saturate(self.server.url, self.caller, workload, **limits)
        self.settle(burst.answers)
        return burst

    def settle(self, answers: int) -> None:
        """Wait until the work that follows these answers is done."""

    def send(self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> bytes:
        with closing(HTTPConnection(self.server.url.removeprefix("http://"), timeout=120)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            sys.exit(f"{method} {path} was answered with {response.status}: {answer[:2000]!r}")
        return answer

    def ask(self, workload: Workload) -> None:
        caller = self.caller
        check(
            self.send("POST", caller.path, caller.body(workload), caller.headers), caller.landmarks(workload)
        )


@dataclass
class Abgate(Gateway):
    config: Path
    checked: int = 0  # the id of the newest row that has been accounted for

    @cached_property
    def store(self) -> str:
        return load_config(self.config).experiments.store

    def settle(self, answers: int) -> None:
        """Each answer must get one row, and a complete one."""
        new = f"FROM ai_experiment_assignments WHERE id > {self.checked}"
        wait_for(lambda: self.query(f"SELECT count(*) {new}")[0] >= answers, f"{answers:,} rows", seconds=30)
        rows, complete, self.checked = self.query(
            f"""SELECT count(*), count(*) FILTER (WHERE outcome = 'ok' AND role = 'assigned' AND cost > 0),
                       max(id) {new}"""
        )
        if not answers == rows == complete:
            sys.exit(f"{answers:,} answers left {rows:,} rows, of which {complete:,} are complete.")

    def admin(self, method: str, path: str, body: object = None) -> bytes:
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": "application/json"}
        return self.send(method, f"/experiments{path}", body and json.dumps(body).encode(), headers)

    @contextmanager
    def polled(self, *paths: str) -> Iterator[None]:
        """Meanwhile, fetch these admin paths twice a second."""

        def poll() -> None:
            while not done.is_set():
                for path in paths:
                    self.admin("GET", path)
                done.wait(_POLL_SECONDS)

        done = Event()
        with ThreadPoolExecutor() as pool:
            polling = pool.submit(poll)
            try:
                yield
            finally:
                done.set()
            polling.result()

    def query(self, sql: str) -> tuple:
        """One row, read from outside the gateway."""

        async def read() -> tuple:
            async with open_database(self.store) as database:
                return tuple((await database.fetch(sql))[0])

        return asyncio.run(read())


def settings(provider_url: str, *, kind: str = "openai", assign_by: str = "request_id") -> dict:
    variants = [
        {"name": name, "model": "small", "prompt": f"support/{name}", "weight": 5} for name in PROMPTS
    ]
    versions = {name: {"system": text} for name, text in PROMPTS.items()}
    canned = {"name": "canned", "kind": kind, "base_url": f"{provider_url}/v1", "api_key": PROVIDER_KEY}
    return {
        "providers": [canned],
        "models": {
            "small": {"provider": "canned", "provider_model": PROVIDER_MODEL},
            "chat": {"ab_test": TEST},
        },
        "pricing": {PROVIDER_MODEL: {"input_per_million": 0.15, "output_per_million": 0.60}},
        "experiments": {
            "admin_token": ADMIN_TOKEN,
            "prompts": {"support": {"versions": versions, "active": "control"}},
            "ab_tests": {TEST: {"assign_by": assign_by, "variants": variants}},
            "feedback": {"enabled": True},
        },
    }


def add_eval(ai: dict, provider_url: str, cases: int) -> dict:
    """The eval asks a provider of its own, whose delay need not be that of live traffic."""
    ai["providers"].append({**ai["providers"][0], "name": "for-evals", "base_url": f"{provider_url}/v1"})
    ai["models"]["evaluated"] = {"provider": "for-evals", "provider_model": PROVIDER_MODEL}
    golden_set = [
        {"input": f"Export {number} stops halfway. {LAST_WORDS}", "expected": "Reports", "scorer": "contains"}
        for number in range(cases)
    ]
    spec = {"prompt": "support/control", "model": "evaluated", "golden_set": golden_set}
    ai["experiments"]["evals"] = {EVAL: spec}
    return ai


@contextmanager
def configured(ai: dict, *, postgres: bool = False) -> Iterator[Path]:
    """A config file, with an empty store."""
    with ExitStack() as stack:
        if postgres:
            ai["experiments"]["store"] = stack.enter_context(PostgresServer()).new_database()
        path = Path(stack.enter_context(TemporaryDirectory()), "abgate.yaml")
        path.write_text(yaml.safe_dump({"ai": ai}, sort_keys=False))
        yield path


@contextmanager
def serve(
    config: Path, caller: Caller | None = None, environment: Mapping[str, str] = {}
) -> Iterator[Abgate]:
    command = [ABGATE, "serve", "-c", config, "--listen", "127.0.0.1:0"]
    with serving(command, GATEWAY_CORE, environment) as server:
        yield Abgate(server, caller or Caller(), config)


@contextmanager
def abgate(
    provider_url: str, *, caller: Caller | None = None, postgres: bool = False, **choices: str
) -> Iterator[Abgate]:
    ai = settings(provider_url, **choices)
    with configured(ai, postgres=postgres) as config, serve(config, caller) as gateway:
        yield gateway


@contextmanager
def embedded(provider_url: str) -> Iterator[Abgate]:
    with configured(settings(provider_url)) as config:
        command = [sys.executable, HOSTS / "embedded.py", provider_url, PROVIDER_MODEL, config]
        with serving(command, GATEWAY_CORE) as server:
            yield Abgate(server, Caller(), config)
