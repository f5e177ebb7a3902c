import pytest

from abgate.errors import StoreError
from abgate.store.schema import open_database


@pytest.mark.parametrize(
    "query",
    [
        "connect_timeout=10&sslmode=prefer",
        "channel_binding=prefer&gssencmode=disable&sslsni=1",
        "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=9000",
        "client_encoding=auto&fallback_application_name=shop&target_session_attrs=read-write",
        "options=-c%20statement_timeout%3D5000",
        "",
    ],
)
async def test_it_takes_the_parameters_that_psql_takes(postgres, query):
    async with open_database(f"{postgres.new_database()}?{query}") as database:
        assert await database.has_table("ai_events")


async def test_a_plus_sign_is_no_space(postgres):
    async with open_database(f"{postgres.new_database()}?application_name=a+b%20c") as database:
        assert await database.fetch_value("SHOW application_name") == "a+b c"


@pytest.mark.parametrize(
    "parameter",
    [
        "channel_binding=require",
        "gssencmode=require",
        "require_auth=gss",
        "pgbouncer=true",
        "connect_timeout=x",
    ],
)
async def test_a_parameter_that_cannot_be_honoured_is_named(postgres, parameter):
    with pytest.raises(StoreError, match=f"{parameter.partition('=')[0]}.*the store's address"):
        async with open_database(f"postgresql://abgate@127.0.0.1:{postgres.port}/postgres?{parameter}"):
            pass
