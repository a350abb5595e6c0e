"""The one test of whether an error is a touch."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.observer.parameter_filter import Estimate, Forecast
from contact_flow_filter.values import WRENCH, Array

TOUCH = 36.0
"""The score of a touch on a still arm. Gaussian noise has it in 3 of a million tests."""
PLAIN = 1.4
"""Times that in the fast band, which is tested at every sample, and whose tails are heavier."""
RELEASE = 20.0
"""A touch lasts until its score is under this, which noise's is in all but 3 of a thousand tests."""
SUSPECT = 12.0
"""The score of what an estimate has learnt, beyond which it may have been a touch: 6 in a hundred."""

_MOVING_TAILS = 1.8  # by this share the score of a touch rises in brisk motion, whose errors are not Gaussian
_DOUBTED_TAILS = 0.25  # of that rise holds for a doubt: a moment of blindness costs far less than a phantom
_OVERCONFIDENCE = 2.0  # of a variance that comes of fitting a model which is only nearly right
_FLOOR = 0.2, 0.03, 0.03  # [N, N·m, N·m] puts the lightest touch near 1 N, however clean the sensors
_PLAIN_FLOOR = 0.3, 0.1, 0.06  # the same for the fast band, near 3 N; a lighter touch waits for the slow one
_WRONG_MODEL = 0.5, 0.4, 0.4  # [N, N·m, N·m] by which an arm may have changed, while no one was learning
_UNCHECKED_TRAVEL = 3.0  # [rad] over which that much becomes possible
_SHRINKAGE = 0.05  # of each variance counts as independent: errors stray by a fifth from their directions
_UNDOING = 0.1  # what was learnt as stiction may be a faint push, whose end then scores 10 at most
_WIDEST = 100.0  # [N, N·m] only keeps the fit of a wrench regular


class Allowance:
    """The lasting error that a test allows for, beyond what the estimates expect."""

    def __init__(self, at: Layout) -> None:
        self._floor, self._wrong = at.per_channel(*_FLOOR) ** 2, at.per_channel(*_WRONG_MODEL) ** 2
        self.plain = np.diag(at.per_channel(*_PLAIN_FLOOR) ** 2)
        """What a touch must exceed besides, to be believed from the fast band alone."""
        self.threshold = TOUCH
        """The score of a touch at present."""

    def doubts(self, share: float, already: bool) -> bool:
        """Whether a score, as a share of the threshold, is too high for the arm to be called clear.

        A doubt ends only where a touch would.
        """
        tails = 0.0 if already else _DOUBTED_TAILS * (self.threshold - TOUCH)
        return share * self.threshold > RELEASE + tails

    def move(self, activity: float) -> None:
        self.threshold = TOUCH * (1 + _MOVING_TAILS * math.sqrt(activity))

    def wrong_model(self, estimate: Estimate) -> Array:
        """Variances. A model that is wrong would stay a touch for good, since a touch stops the learning."""
        return np.multiply(self._wrong, _unchecked(estimate) ** 2)

    def wariness(self, recent: Estimate) -> float:
        """The factor on a score's share of the threshold, in judging whether it is doubtful.

        After a gap the arm may be in a new pose. What is not known there far outweighs the heavy tails of
        motion, so those are no reason to call the arm clear.
        """
        return 1 + _unchecked(recent) * (self.threshold / TOUCH - 1)

    def around(self, estimate: Estimate, forecast: Forecast) -> Array:
        total, at = np.empty(forecast.doubt.shape), estimate.at
        _widen(
            total, forecast.doubt, forecast.drift, self._floor, self.wrong_model(estimate),
            estimate.mean, estimate.drifted, at.stiction, at.joints,
        )  # fmt: skip
        return total


def _unchecked(estimate: Estimate) -> float:
    return min(estimate.travel / _UNCHECKED_TRAVEL, 1.0)


@c.kernel
def _widen(
    total: Array, doubt: Array, drift: Array, floor: Array, wrong: Array, mean: Array,
    drifted: Array, stiction: int, joints: int,
) -> None:  # fmt: skip
    for i in range(len(total)):
        for j in range(len(total)):
            total[i, j] = _OVERCONFIDENCE * doubt[i, j] + drift[i, j]
        total[i, i] += floor[i] + wrong[i]
    for i in range(joints):
        for j in range(joints):
            first, second = stiction + i, stiction + j
            learnt = mean[first] * drifted[0, first] * mean[second] * drifted[0, second]
            total[WRENCH + i, WRENCH + j] += _UNDOING * learnt * (1 + (i == j))


@c.kernel
def shrunk(lasting: Array, passing: Array, rows: Array) -> Array:
    """The covariance of some channels, by which explanations of an error are scored."""
    covariance = np.empty((len(rows), len(rows)))
    for a, i in enumerate(rows):
        for b, j in enumerate(rows):
            covariance[a, b] = lasting[i, j] + passing[i, j]
        covariance[a, a] *= 1 + _SHRINKAGE
    return covariance


@c.kernel
def contact_score(
    error: Array, lasting: Array, passing: Array, screws: Array, bodies: Array, live: Array, enough: float
) -> float:
    """The chi-square that a wrench on one body explains: twice the log-likelihood ratio of a contact.

    It has six degrees of freedom for any set of `live` channels. The search ends at a score above `enough`,
    and does not start if the whole chi-square is less.
    """
    rows = np.flatnonzero(live)
    channels, factor, error = len(rows), shrunk(lasting, passing, rows), error[rows]
    c.cholesky(factor, channels)
    whole = c.whiten(factor, error, channels)
    if whole < enough:
        return whole
    best, maps, gram = 0.0, np.empty((WRENCH + 1, max(channels, WRENCH))), np.empty((WRENCH, WRENCH))
    pull = maps[WRENCH]
    for reached in range(channels, 0, -1):
        if reached < channels and bodies[rows[reached]] == bodies[rows[reached - 1]]:
            continue
        for a in range(WRENCH):
            for i in range(channels):
                maps[a, i] = screws[rows[i], a] * (i < reached)
            c.whiten(factor, maps[a], channels)
            pull[a] = 0.0
            for b in range(a + 1):
                gram[a, b] = (a == b) / _WIDEST**2
                for i in range(channels):
                    gram[a, b] += maps[a, i] * maps[b, i]
            for i in range(channels):
                pull[a] += maps[a, i] * error[i]
        best = max(best, c.solve(gram, pull, WRENCH))
        if best > enough > 0:
            break
    return best
