"""Live tests, looked at every 10 answers a variant, put through the real verdicts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abgate.decide.arms import Arm, LiveTest
from abgate.decide.bias import sample_ratio_ok
from abgate.decide.live import live_verdict
from abgate.decide.shadows import shadow_verdict
from abgate.evidence.metrics import DRAWN, UNANSWERED, Metric, total_measure
from abgate.evidence.moments import Moments

STEP = 10
LOOKS = 1000
SHADOW_CORRELATION = 0.5  # AlpacaEval's judgments of two prompts on one input correlate at 0.33 to 0.63
RATING = Metric.rating("rating")
STARS = {1: 0.05, 2: 0.05, 3: 0.15, 4: 0.3, 5: 0.45}

Chances = dict[float | None, float]  # the chance of each rating; None is an error, which nobody rates


class History(NamedTuple):
    """The tallies at every look, as arrays of [look, variant, (n, total, squares)]."""

    weights: Sequence[float]
    metric: np.ndarray
    errors: np.ndarray


def thumbs(rate: float, errors: float = 0, hidden: float = 0) -> Chances:
    """`errors` strike any request, and `hidden` only those that would have been rated down."""
    return {
        1: rate * (1 - errors),
        0: (1 - rate - hidden) * (1 - errors),
        None: errors + hidden * (1 - errors),
    }


def single_ratings(
    rng: np.random.Generator, variants: Sequence[Chances], weights: Sequence[float] | None = None
) -> History:
    """Every request is a unit of its own."""
    weights = weights or [1 / len(variants)] * len(variants)
    requests = rng.multinomial(STEP * len(variants), weights, LOOKS)
    metric, errors = [], []
    for chances, counts in zip(variants, requests.T, strict=True):
        seen = rng.multinomial(counts, list(chances.values())).cumsum(axis=0)
        metric.append(seen @ np.array([(0, 0, 0) if r is None else (1, r, r * r) for r in chances]))
        errors.append(seen @ np.array([(1, r is None, r is None) for r in chances]))
    return History(weights, np.stack(metric, axis=1), np.stack(errors, axis=1))


def sticky_ratings(rng: np.random.Generator, *, tastes: bool) -> History:
    """Two equal variants whose users rate ten answers each, at random times. With `tastes`, users differ."""
    users = STEP * LOOKS // 10
    variants = []
    for _ in range(2):
        rates = rng.beta(1.4, 0.6, users) if tastes else np.full(users, 0.7)
        raters = rng.permutation(users * 10) % users
        variants.append(accrue(raters.tolist(), (rng.random(len(raters)) < rates[raters]).tolist()))
    metric = np.stack(variants, axis=1)
    return History([1, 1], metric, metric * (1, 0, 0))


def one_loud_user(rng: np.random.Generator) -> History:
    """Two equal variants of 200 users, until one more user of the second rates 10,000 answers up."""
    variants = []
    for loud in (False, True):
        raters = [*range(200), *[200] * (STEP * LOOKS)]
        ratings = [*(rng.random(200) < 0.7).tolist(), *[loud] * (STEP * LOOKS)]
        variants.append(accrue(raters, ratings))
    metric = np.stack(variants, axis=1)
    return History([1, 1], metric, metric * (1, 0, 0))


def accrue(raters: Sequence[int], ratings: Sequence[float]) -> np.ndarray:
    """One variant's tally at every look, kept as the store keeps it."""
    tally, units, looks = Moments(), [Moments()] * (max(raters) + 1), []
    for answers, (rater, rating) in enumerate(zip(raters, ratings, strict=True), 1):
        before = units[rater]
        units[rater] = Moments(before.n + 1, before.total + rating, before.squares + rating * rating)
        tally.replace(before.as_mean(), units[rater].as_mean())
        if answers % STEP == 0:
            looks.append((tally.n, tally.total, tally.squares))
    return np.array(looks)


def answers_to_decide(history: History, screen: float = 2.5) -> float:
    """Answers, of all variants, until a winner is named; infinite if none ever is.

    The real boundary is never nearer than 3 plain standard errors, so a look at which the leader is within
    `screen` of them is skipped, for speed. A test holds that this changes no result.
    """
    for look in np.flatnonzero(plain_z(history.metric) >= screen):
        if live_verdict(at_look(history, look)).winner:
            return (look + 1) * STEP * len(history.weights)
    return math.inf


def at_look(history: History, look: int) -> LiveTest:
    tallies = zip(history.weights, history.metric[look].tolist(), history.errors[look].tolist(), strict=True)
    arms = [
        rated_arm(str(place), weight, Moments(*ratings), Moments(*errors))
        for place, (weight, ratings, errors) in enumerate(tallies)
    ]
    return LiveTest(arms, RATING)


def rated_arm(name: str, weight: float, ratings: Moments, errors: Moments, **measures: Moments) -> Arm:
    """A unit's total is taken to be its mean rating."""
    rated = {RATING.measure: ratings, total_measure(RATING.measure): ratings}
    return Arm(name, weight, {DRAWN: errors, UNANSWERED: errors, **rated, **measures})


def forecast_is_close(rng: np.random.Generator, control: float, treatment: float) -> bool:
    """Whether the forecast at a third of a run is within a factor of two of the answers still to come."""
    history = single_ratings(rng, [thumbs(control), thumbs(treatment)])
    looks = range(LOOKS)
    end = next((look for look in looks if live_verdict(at_look(history, look)).status != "collecting"), LOOKS)
    growth = live_verdict(at_look(history, end // 3)).growth
    still_to_come = (end + 1) / (end // 3 + 1) - 1
    return growth is not None and still_to_come / 2 <= growth - 1 <= still_to_come * 2


def tensorzero_answers_to_decide(history: History) -> float:
    """The same by TensorZero's rule with its defaults (track_and_stop/check_stopping.rs in its source).

    From 10 answers a variant, it stops when z^2 / 2 > ln((1 + ln(answers)) / 0.05).
    """
    counts = history.metric[:, :, 0]
    threshold = np.log((1 + np.log(counts.sum(axis=1))) / 0.05)
    stops = np.flatnonzero((plain_z(history.metric) ** 2 / 2 > threshold) & (counts.min(axis=1) >= 10))
    return (stops[0] + 1) * STEP * counts.shape[1] if len(stops) else math.inf


def plain_z(metric: np.ndarray) -> np.ndarray:
    """At each look, the leader's lead over its nearest rival, in standard errors."""
    n, total, squares = np.moveaxis(metric, 2, 0)
    n = np.maximum(n, 1)
    means = total / n
    errors = np.maximum((squares - total * means) / np.maximum(n - 1, 1), 1e-12) / n
    leader = means.argmax(axis=1)[:, None]
    gaps = np.take_along_axis(means, leader, axis=1) - means
    return np.sort(gaps / np.sqrt(np.take_along_axis(errors, leader, axis=1) + errors), axis=1)[:, 1]


def shadow_answers_to_decide(rng: np.random.Generator, control: float, shadow: float) -> float:
    """Answers, two to a pair, until a verdict on pass-or-fail scores that correlate at SHADOW_CORRELATION."""
    both = control * shadow + SHADOW_CORRELATION * math.sqrt(control * (1 - control) * shadow * (1 - shadow))
    chances = [shadow - both, control - both, 1 - shadow - control + 2 * both]
    seen = rng.multinomial(STEP, chances, LOOKS).cumsum(axis=0)
    for won, lost, tied in seen.tolist():
        pairs = won + lost + tied
        if shadow_verdict(Moments(pairs, won - lost, won + lost), 1).better is not None:
            return 2 * pairs
    return math.inf


def ratio_alarm(rng: np.random.Generator, weights: Sequence[float], shares: Sequence[float]) -> bool:
    """Whether the sample-ratio check ever objects, when units really arrive in these `shares`."""
    drawn = rng.multinomial(STEP * len(weights), shares, LOOKS).cumsum(axis=0)
    return not all(
        sample_ratio_ok([Arm("", w, {DRAWN: Moments(n)}) for w, n in zip(weights, row, strict=True)])
        for row in drawn.tolist()
    )
