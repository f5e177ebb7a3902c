"""Dashboard sessions that were signed out, each kept until its cookie has expired."""

from abgate.store.database import Database, Reader


async def add_sign_out(database: Database, session: str, expires_at: float) -> None:
    async with database.write() as transaction:
        await transaction.execute("DELETE FROM ai_sign_outs WHERE expires_at < {now} - 3600")  # clocks differ
        await transaction.insert(
            "ai_sign_outs", ["session", "expires_at"], [(session, expires_at)], "ON CONFLICT DO NOTHING"
        )


async def is_signed_out(reader: Reader, session: str) -> bool:
    return bool(await reader.fetch("SELECT 1 FROM ai_sign_outs WHERE session = $1", session))
