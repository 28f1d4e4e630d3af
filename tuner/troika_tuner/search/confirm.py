"""The one test that decides whether a gain is real."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

CONFIRMING_RUNS = 4
_MOST_RUNS = 12
_ALPHA = 0.025
_LEAST_NOISE = 0.005
"""Repeats that happen to agree closely prove no more than this."""


class Gain(Struct, frozen=True):
    """The present settings' figure over the winner's."""

    ratio: float
    low: float
    high: float
    confidence: float

    @property
    def proven(self) -> bool:
        return self.low > 1


def _alpha(earlier_attempts: int) -> float:
    """Halved each time, so that however often a job is retried, false gains stay under 5% in all."""
    return _ALPHA / 2.0 ** min(earlier_attempts, 30)


def _critical(freedom: int, earlier_attempts: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _alpha(earlier_attempts)))


def runs_needed(log_gain: float, noise: float, available: int, earlier_attempts: int) -> int:
    """The fewest runs that would very likely prove a gain of this size, or as many as there are."""
    counts = range(CONFIRMING_RUNS, min(available, _MOST_RUNS) + 1, 2)
    enough = (n for n in counts if (_critical(n - 1, earlier_attempts) + 2.5) * noise * math.sqrt(4 / n) <= log_gain)
    return next(enough, counts[-1])


def is_winners_turn(position: int) -> bool:
    """ABBA, so that a steady drift favours neither."""
    return position % 4 in (1, 2)


def judge(
    present: Sequence[float],
    winner: Sequence[float],
    baselines: Sequence[float] = (),
    repeats: Sequence[Sequence[float]] = (),
    earlier_attempts: int = 0,
) -> Gain:
    """A one-sided t-test on logarithms, given at least two runs a side.

    `baselines` (earlier runs of the present settings on this input) and `repeats` (groups of like runs) inform the
    noise, and never the gain.
    """
    groups = [[math.log(value) for value in group] for group in ([*present, *baselines], winner, *repeats) if group]
    freedom = sum(len(group) - 1 for group in groups)
    squares = sum((value - fmean(group)) ** 2 for group in groups for value in group)
    error = max(_LEAST_NOISE, math.sqrt(squares / freedom)) * math.sqrt(1 / len(present) + 1 / len(winner))
    gain = fmean(map(math.log, present)) - fmean(map(math.log, winner))
    reach = min(_critical(freedom, earlier_attempts) * error, 50)
    return Gain(math.exp(gain), math.exp(gain - reach), math.exp(gain + reach), 1 - 2 * _alpha(earlier_attempts))
