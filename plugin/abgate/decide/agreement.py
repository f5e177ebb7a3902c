"""Whether a score agrees with people: the share of answers on which it does, and Cohen's kappa."""

from math import sqrt
from statistics import NormalDist

from msgspec import Struct
from msgspec.structs import astuple

from abgate.decide.distributions import DEFAULT_CONFIDENCE, alpha_for
from abgate.evidence.agreement import ConfusionMatrix

MIN_ANSWERS = 20  # with fewer, even a good judge often cannot be told from chance


class Agreement(Struct, frozen=True):
    """`kappa` is 1 for full agreement and 0 for that of chance; null if both always gave one same verdict."""

    answers: int
    agreement: float
    agreement_interval: tuple[float, float]
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    false_passes: int
    false_failures: int
    no_better_than_chance: bool


def agreement(matrix: ConfusionMatrix, confidence: float = DEFAULT_CONFIDENCE) -> Agreement | None:
    """None if no answer has both a score and a person's label."""
    cells = astuple(matrix)
    if not (answers := sum(cells)):
        return None
    z = NormalDist().inv_cdf(1 - alpha_for(confidence) / 2)
    agreed = matrix.true_passes + matrix.true_failures
    kappa = interval = None
    if answers not in (matrix.true_passes, matrix.true_failures):
        kappa, _ = _kappa(*cells)
        # As Agresti and Coull do for a share, add z² answers: an empty cell would make it too narrow.
        centre, error = _kappa(*(cell + z * z / 4 for cell in cells))
        interval = max(-1, min(kappa, centre - z * error)), min(1, max(kappa, centre + z * error))
    return Agreement(
        answers=answers,
        agreement=agreed / answers,
        agreement_interval=_wilson(agreed, answers, z),
        kappa=kappa,
        kappa_interval=interval,
        false_passes=matrix.false_passes,
        false_failures=matrix.false_failures,
        no_better_than_chance=answers >= MIN_ANSWERS and interval is not None and interval[0] <= 0,
    )


def _kappa(*cells: float) -> tuple[float, float]:
    """Kappa, and its standard error by Fleiss, Cohen and Everitt (1969)."""
    total = sum(cells)
    both_pass, false_pass, false_failure, both_fail = (cell / total for cell in cells)
    passed, approved = both_pass + false_pass, both_pass + false_failure
    by_chance = passed * approved + (1 - passed) * (1 - approved)
    kappa = (both_pass + both_fail - by_chance) / (1 - by_chance)
    rest = 1 - kappa
    agreeing = both_pass * (1 - (passed + approved) * rest) ** 2
    agreeing += both_fail * (1 - (2 - passed - approved) * rest) ** 2
    differing = false_pass * (approved + 1 - passed) ** 2 + false_failure * (passed + 1 - approved) ** 2
    variance = agreeing + differing * rest**2 - (kappa - by_chance * rest) ** 2
    return kappa, sqrt(max(variance, 0) / total) / (1 - by_chance)


def _wilson(successes: int, trials: int, z: float) -> tuple[float, float]:
    centre = (successes + z * z / 2) / (trials + z * z)
    reach = z * sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return max(0, centre - reach), min(1, centre + reach)
