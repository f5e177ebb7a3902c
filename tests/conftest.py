import os
from contextlib import AsyncExitStack

import pytest

from abgate.testing import SimulatedProvider
from tests.harness import in_process, make_config, write_config

pytest_plugins = ["tests.examples", "tests.postgres"]


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """Whatever the developer's shell holds, no test finds a real key or address."""
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    accounts = ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY")
    for name in (*proxies, *accounts, "ABGATE_ADMIN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1:9/v1")


@pytest.fixture
async def provider():
    async with SimulatedProvider() as simulated:
        yield simulated


@pytest.fixture
async def serve(provider, tmp_path):
    """`await serve(config)`, or `await serve(**changes)` to `make_config`, starts a gateway here."""
    async with AsyncExitStack() as stack:

        async def start(config=None, **changes):
            path = write_config(tmp_path / "abgate.yaml", config or make_config(provider.url, **changes))
            return await stack.enter_async_context(in_process(path))

        yield start


@pytest.fixture
async def gateway(serve):
    return await serve()
