"""Rows for the ledger, as the request path would make them."""

from abgate.evidence.records import Assignment, KeyedBy, Role


def request(
    unit: str,
    variant: str,
    *,
    at: float = 0.0,
    role: Role = "assigned",
    drawn: str | None = None,
    keyed_by: KeyedBy = "user",
    outcome: str = "ok",
    latency_ms: float = 100.0,
    cost: float | None = 0.001,
) -> Assignment:
    return Assignment(
        created_at=at,
        request_id=unit,
        experiment="simulated",
        variant=variant,
        model=variant,
        consumer=None,
        provider_model=variant,
        prompt_version=None,
        revision="simulated",
        role=role,
        drawn=drawn or variant,
        unit=unit,
        keyed_by=keyed_by,
        outcome=outcome,
        status=200,
        latency_ms=latency_ms,
        first_token_ms=None,
        input_tokens=None,
        cached_tokens=None,
        output_tokens=None,
        cost=cost,
    )
