"""Arms with plain defaults, for the live decisions."""

from abgate.decide.arms import Arm
from abgate.evidence.metrics import DRAWN, LATENCY, UNANSWERED, UNIT_COST, UNITS, Metric, total_measure
from abgate.evidence.moments import Moments

THUMBS = Metric.rating("thumbs")


def rate(share, units):
    return Moments(units, share * units, share * units)


def constant(value, units):
    return Moments(units, value * units, value * value * units)


def arm(name, share, units=2000, *, metric=THUMBS, errors=0, cost=1, latency=100, weight=1, more=(), **state):
    """`share` of its units have the value 1, and the others 0."""
    measures = {
        DRAWN: Moments(2000 * weight),
        UNITS: Moments(units),
        UNANSWERED: rate(errors, units),
        UNIT_COST: constant(cost, units),
        LATENCY: constant(latency, units),
        metric.measure: rate(share, units),
        total_measure(metric.measure): Moments(units, (2 * share - 1) * units, units),
    }
    return Arm(name, weight, measures | dict(more), **state)


def purchases(name, buyers, price, units=2000):
    """Sent as feedback with the label revenue."""
    bought = constant(price, round(buyers * units))
    return arm(name, 0, units, more={"rating:revenue": bought, "sum:rating:revenue": bought})
