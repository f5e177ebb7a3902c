from contextlib import AsyncExitStack

import pytest

from tests.harness import make_config, own_process, write_config


@pytest.fixture
async def launch(provider, tmp_path, monkeypatch):
    """Like `serve`, but `abgate serve` runs in processes of its own."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a parent that is killed cannot remove its metrics
    async with AsyncExitStack() as stack:

        async def start(config=None, *, workers=1, **changes):
            path = write_config(tmp_path / "abgate.yaml", config or make_config(provider.url, **changes))
            return await stack.enter_async_context(own_process(path, "--workers", str(workers)))

        yield start
