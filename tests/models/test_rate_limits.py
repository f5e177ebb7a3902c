from bisect import bisect_left

import pytest

from abgate.models.rate_limits import RateLimit, announced_limits
from tests.models.virtual_time import Provider, now, play


@pytest.mark.parametrize(
    ("headers", "limits"),
    [
        (
            {
                "x-ratelimit-limit-requests": "500",
                "x-ratelimit-remaining-requests": "499",
                "x-ratelimit-reset-requests": "120ms",
                "x-ratelimit-limit-tokens": "30000",
                "x-ratelimit-reset-tokens": "1m2.5s",
            },
            [("requests", 500, 499, 0.12), ("tokens", 30000, 30000, 62.5)],
        ),
        (
            {
                "anthropic-ratelimit-output-tokens-limit": "8000",
                "anthropic-ratelimit-output-tokens-remaining": "0",
            },
            [("output-tokens", 8000, 0, None)],
        ),
        ({"x-ratelimit-limit-requests": "-1", "x-ratelimit-limit-tokens": "9" * 5000}, []),
    ],
)
def test_limits_are_read_from_either_providers_headers(headers, limits):
    assert list(announced_limits(headers)) == limits


def most_within(seconds, starts):
    return max(bisect_left(starts, start + seconds - 0.02) - place for place, start in enumerate(starts))


def bucket(unit, limit, for_each_call):
    """It fills up again steadily, in a minute."""
    used = seen = 0

    def announce(starts):
        nonlocal used, seen
        used, seen = max(0, used - (now() - seen) * limit / 60) + for_each_call, now()
        return (RateLimit(unit, limit, int(limit - used), used * 60 / limit),)

    return announce


@pytest.mark.parametrize(("unit", "limit", "for_each_call"), [("requests", 200, 1), ("tokens", 20_000, 100)])
def test_half_of_a_limit_is_left(unit, limit, for_each_call):
    provider = Provider(announce=bucket(unit, limit, for_each_call))
    assert play(400, model=provider).seconds < 200
    assert most_within(60, provider.starts) == 100


def test_a_limit_for_a_few_seconds_is_not_taken_for_a_minutes():
    def announce(starts):
        used = len(starts) - bisect_left(starts, now() // 2 * 2)
        return (RateLimit("requests", 100, 100 - used, 2 - now() % 2),)

    provider = Provider(lambda: 0.1, announce=announce)
    assert play(400, model=provider).seconds < 30
    assert most_within(2, provider.starts) <= 50


def test_what_others_use_of_the_limit_is_left_to_them():
    def announce(starts):
        return (RateLimit("requests", 1000, 200 - (len(starts) - bisect_left(starts, now() - 60)), None),)

    provider = Provider(announce=announce)
    play(300, model=provider)
    assert most_within(60, provider.starts) <= 150
