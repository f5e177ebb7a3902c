import random
from statistics import fmean, median

import pytest

from tests.models.virtual_time import Provider, now, play


@pytest.mark.parametrize(("cases", "seconds"), [(400, 3.6), (5000, 9)])
def test_it_rises_quickly_while_answers_come_as_fast_as_before(cases, seconds):
    assert play(cases, model=Provider()).seconds < seconds


def test_latency_that_varies_by_itself_is_not_taken_for_a_queue():
    providers = [Provider(lambda rng=random.Random(seed): rng.lognormvariate(0, 0.5)) for seed in range(9)]  # noqa: B008
    times = [play(400, model=provider).seconds for provider in providers]
    assert median(times) < 10 and max(times) < 28  # eight at once take 57 s


def test_answers_that_grow_longer_do_not_hold_it_down():
    assert play(3000, model=Provider(lambda: 1 if now() < 2 else 4)).seconds < 45


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("admits", [1, 3, 20])
def test_a_provider_that_admits_only_so_many_loses_no_case_and_refuses_few(admits, retry_after):
    provider = Provider(admits=admits, retry_after=retry_after)
    played = play(400, model=provider)
    assert played.lost == 0 and provider.refused <= 16 and played.seconds < 1.3 * 400 / admits


@pytest.mark.parametrize(("slots", "seconds"), [(1, 0.1), (1, 10), (1, 50), (4, 10), (16, 10)])
def test_a_provider_that_queues_loses_no_case_and_keeps_busy(slots, seconds):
    played = play(1000, model=Provider(lambda: seconds, slots=slots))
    assert played.lost == 0 and played.seconds < 1.4 * 1000 * seconds / slots
    assert median(played.latencies["model"]) < 1.3 * seconds


@pytest.mark.parametrize("slots", [1, 4])
def test_a_queue_does_not_make_the_quicker_model_the_slower(slots):
    played = play(200, local=Provider(lambda: 0.5, slots=slots), hosted=Provider(lambda: 0.75))
    assert fmean(played.latencies["local"]) < fmean(played.latencies["hosted"])


def test_models_that_share_a_queue_wait_alike():
    shared = Provider(slots=1)
    latencies = play(100, a=shared, b=shared).latencies
    assert fmean(latencies["a"]) == pytest.approx(fmean(latencies["b"]), rel=0.05)


def test_a_provider_that_refuses_everything_is_not_asked_for_ever():
    provider = Provider(admits=0)
    assert play(20, model=provider).lost == 20 and provider.refused <= 20 * 5


@pytest.mark.parametrize(("loading", "seconds"), [(2, 1), (5, 0.2), (10, 1), (30, 0.2), (60, 5)])
def test_the_time_that_a_model_takes_to_load_is_not_taken_for_its_latency(loading, seconds):
    times = iter([loading + seconds])
    played = play(400, model=Provider(lambda: next(times, seconds), slots=1))
    assert played.lost == 0 and played.seconds < loading + 1.1 * 400 * seconds
    assert median(played.latencies["model"]) < 1.3 * seconds


def test_a_slow_first_call_does_not_hold_a_large_provider_down():
    assert play(1000, model=Provider(lambda: 1 + max(0, 20 - now()))).seconds < 32
