"""The limits on feedback and outcomes that match nothing, which anyone with the feedback token can send."""

from abgate.store.database import Transaction

MAX_OUTCOMES = 1_000_000
OUTCOME_DAYS = 1  # an outcome waits only for the row of a request that has already begun
FEEDBACK_BYTES = 32 << 20
FEEDBACK_DAYS = 30
_ROW_BYTES = 256  # what a record takes beyond its text, with its indexes

# Feedback that 0.1.0 stored has no size, and stays.
IS_PRUNABLE = "stage = 'waiting' AND size IS NOT NULL"


def stored_size(*fields: object) -> int:
    texts = (field.encode(errors="replace") for field in fields if isinstance(field, str))
    return _ROW_BYTES + sum(map(len, texts))


async def trim_feedback(transaction: Transaction) -> None:
    """Delete the oldest beyond the limit. Refusing the newest would let a flood shut out real ratings."""
    total = await transaction.fetch_value(f"SELECT sum(size) FROM ai_feedback WHERE {IS_PRUNABLE}")
    surplus = int(total or 0) - FEEDBACK_BYTES
    while surplus > 0:
        oldest = await transaction.fetch(
            f"SELECT id, size FROM ai_feedback WHERE {IS_PRUNABLE} ORDER BY id LIMIT 1024"
        )
        for feedback_id, size in oldest:
            if surplus > 0:
                last, surplus = feedback_id, surplus - size
        await transaction.execute(f"DELETE FROM ai_feedback WHERE {IS_PRUNABLE} AND id <= $1", last)
