import pytest

from tests.harness import make_config
from tests.hooks.wires import RawProvider


@pytest.fixture
async def raw():
    async with RawProvider() as provider:
        yield provider


@pytest.fixture
async def before_raw(serve, raw):
    """A gateway whose aliases all lead to `raw`."""
    return await serve(make_config(raw.url))
