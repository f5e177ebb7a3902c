"""What the request path hands to the writer. Each record is a row, with its fields in column order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

Role = Literal["assigned", "unkeyed", "unexposed", "diverted", "promoted", "shadow"]
RequestOutcome = Literal["ok", "error", "aborted", "rejected"]
KeyedBy = Literal["generated_id", "request_id", "user", "conversation", "consumer", "header"]


class Assignment(NamedTuple):
    """One request of a test. Its text must be `storable`: it is written without another look.

    `outcome` is ok, error, aborted (the caller gave up) or rejected (the caller's own fault; no evidence).
    """

    created_at: float
    request_id: str
    experiment: str
    variant: str
    model: str
    consumer: str | None
    provider_model: str | None
    prompt_version: str | None
    revision: str
    role: Role
    drawn: str
    unit: str
    keyed_by: KeyedBy
    outcome: str
    status: int | None
    latency_ms: float
    first_token_ms: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    failed_over: int = 0  # 1 if the request went on to a failover target
    dropped_params: str | None = None  # the variant's params that could not be sent, joined by commas
    same_as_control: int = 0  # 1 if a challenger sent just what the control would have sent
    failure: str | None = None  # why it did not succeed, without any of the caller's text
    response_id: str | None = None  # the `id` in the answer's body
    segments: str | None = None  # JSON: each segment's value, by its name
    unit_id: str | None = None  # the application's own, under `keep_unit_ids`


class OnlineScore(NamedTuple):
    created_at: float
    request_id: str
    experiment: str
    variant: str
    revision: str
    role: Role
    unit: str
    score: str
    score_revision: str
    passed: bool | None
    control_passed: bool | None
    value: float | None
    error: str | None = None  # why there is no score, without any of the caller's text
    judge_calls: int = 0
    judge_cost: float | None = None


class Capture(NamedTuple):
    created_at: float
    expires_at: float
    request_id: str
    experiment: str
    variant: str
    role: Role
    input: str
    variables: str
    output: str
    reasons: str
    tools: str = "[]"
    tool_calls: str = "[]"
    ending: str | None = None


Record = Assignment | OnlineScore | Capture


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
