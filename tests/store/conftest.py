import pytest

from abgate.store.schema import open_database


@pytest.fixture
async def database(store):
    async with open_database(store) as opened:
        yield opened
