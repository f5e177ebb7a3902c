"""The demo's made-up shop: its customers' questions, and a model that sometimes gets them wrong."""

import re
from random import Random
from typing import NamedTuple

from abgate.testing import Received, Scripted

_GOODS = ("mugs", "notebooks", "candles", "tea towels", "plant pots", "posters")


class Order(NamedTuple):
    question: str
    total: str


def order(number: int) -> Order:
    draw = Random(number)
    count, price = draw.randint(2, 19), draw.randint(3, 49)
    question = f"Order {1000 + number} has {count} {draw.choice(_GOODS)} at ${price} each. What is my total?"
    return Order(question, f"${count * price}")


class SimulatedModel:
    """It is right more often when told to take care. The reseller can be made to fail."""

    def __init__(self) -> None:
        self.reseller_is_failing = False

    def __call__(self, request: Received) -> Scripted:
        draw = Random(f"{request.model} {request.system} {request.question}")
        is_budget, is_careful = "budget" in request.model, "with care" in request.system
        delay = draw.lognormvariate(0, 0.4) * (0.012 if is_budget else 0.02)
        if "reseller" in request.model and self.reseller_is_failing:
            return Scripted("The model is overloaded.", status=503, delay=delay)
        asked = re.search(r"has (\d+) .* at \$(\d+)", request.question)
        if asked is None:
            return Scripted("I am a simulated model, and know only the totals of orders.", delay=delay)
        count, price = map(int, asked.groups())
        slip = 0 if draw.random() < (0.9 if is_careful else 0.65) else price
        total = f"${count * price + slip}"
        careful = f"Your total is {total}, for {count} at ${price} each."
        friendly = f"Thanks so much for shopping with us! I make that {total} in all. Have a lovely day!"
        return Scripted(careful if is_careful else friendly, delay=delay)
