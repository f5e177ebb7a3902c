"""The tail probabilities that the tests need, so that scipy is not needed at run time."""

import math
from collections.abc import Callable
from itertools import count

DEFAULT_CONFIDENCE = 0.95


def alpha_for(confidence: float) -> float:
    """The significance level. A confidence of 0, which turns off the test on evals, gives the default."""
    return 1 - (confidence or DEFAULT_CONFIDENCE)


def normal_tails(z: float) -> float:
    """The chance that a standard normal value is at least `z` away from 0."""
    return math.erfc(z / math.sqrt(2))


def student_tails(t: float, degrees_of_freedom: int) -> float:
    """The chance that a value of Student's t is at least `t` away from 0."""
    return _incomplete_beta(degrees_of_freedom / 2, 0.5, degrees_of_freedom / (degrees_of_freedom + t * t))


def binomial_tail(successes: int, trials: int) -> float:
    """The chance of at most this many successes, where each trial has a chance of one half."""
    return _incomplete_beta(trials - successes, successes + 1, 0.5) if successes < trials else 1.0


def critical_value(tails: Callable[[float], float], alpha: float) -> float:
    """The distance from 0 beyond which `tails` leaves a chance of `alpha`."""
    return bisect(lambda distance: tails(distance) > alpha, 0, 1e9)


def bisect(holds: Callable[[float], bool], inside: float, outside: float, *, steps: int = 80) -> float:
    """The last point on the way from `inside` to `outside` at which `holds` is true."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside


def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function: its continued fraction, by Lentz's method."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly on one side of the mean only
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in count(1):
        m = step // 2
        term = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term *= x / ((a + step - 1) * (a + step))
        upper = 1 + term / upper
        lower = 1 / (1 + term * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta(a, b)) / (a * fraction)
