"""The one test of whether an error is a touch."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import layout, per_channel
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
_OVERCONFIDENCE = 2.0  # of a variance that comes of fitting a model which is only nearly right
_FLOOR = 0.2, 0.03, 0.03  # [N, N·m, N·m] puts the lightest touch near 1 N, however clean the sensors
_PLAIN_FLOOR = 0.3, 0.1, 0.06  # the same for the fast band, near 3 N; a lighter touch waits for the slow one
_WRONG_MODEL = 0.5, 0.4, 0.4  # [N, N·m, N·m] by which an arm may have changed, while no one was learning
_UNCHECKED_TRAVEL = 3.0  # [rad] over which that much becomes possible
_SHRINKAGE = 0.05  # of each variance counts as independent: errors stray by a fifth from their directions
_UNDOING = 0.1  # what was learnt as stiction may be a faint push, whose end then scores 10 at most
_UNMEASURED = 1e12
_WIDEST = 100.0  # [N, N·m] only keeps the fit of a wrench regular


def touch_threshold(activity: float) -> float:
    return TOUCH * (1 + _MOVING_TAILS * math.sqrt(activity))


class Allowance:
    """The lasting error that a test allows for, beyond what the estimates expect."""

    def __init__(self, live: Array) -> None:
        self._floor = per_channel(len(live) - WRENCH, *_FLOOR) ** 2
        self._wrong = per_channel(len(live) - WRENCH, *_WRONG_MODEL) ** 2
        self.plain = np.diag(per_channel(len(live) - WRENCH, *_PLAIN_FLOOR) ** 2)
        """What a touch must exceed besides, to be believed from the fast band alone."""
        self.live = live
        """Which channels are measured."""

    @property
    def missing(self) -> Array:
        """A covariance that leaves out the other channels."""
        return np.diag(_UNMEASURED * ~self.live)

    def wrong_model(self, estimate: Estimate) -> Array:
        """Variances. A model that is wrong would stay a touch for good, since a touch stops the learning."""
        return np.array(self._wrong * min(estimate.travel / _UNCHECKED_TRAVEL, 1.0) ** 2)

    def around(self, estimate: Estimate, forecast: Forecast) -> Array:
        wrong = self.wrong_model(estimate)
        return _total(*forecast[1:3], self._floor, wrong, self.live, estimate.mean, estimate.drifted)


@c.kernel
def _total(
    doubt: Array, drift: Array, floor: Array, wrong: Array, live: Array, mean: Array, drifted: Array
) -> Array:
    total = _OVERCONFIDENCE * doubt + drift
    for i in range(len(total)):
        total[i, i] += floor[i] + wrong[i] + _UNMEASURED * (not live[i])
    at = layout(len(total) - WRENCH)
    stiction = (mean * drifted[0])[at.stiction : at.friction]
    total[WRENCH:, WRENCH:] += _UNDOING * (np.outer(stiction, stiction) + np.diag(stiction**2))
    return total


@c.kernel
def shrunk(lasting: Array, passing: Array) -> Array:
    """The covariance by which explanations of an error are scored."""
    covariance: Array = lasting + passing
    for i in range(len(covariance)):
        covariance[i, i] *= 1 + _SHRINKAGE
    return covariance


@c.kernel
def contact_score(error: Array, lasting: Array, passing: Array, screws: Array, enough: float) -> float:
    """The chi-square that a wrench on one body explains: twice the log-likelihood ratio of a contact.

    It has six degrees of freedom for any set of sensors. The search ends at a score above `enough`,
    and does not start if the whole chi-square is less.
    """
    channels, factor, error = len(error), shrunk(lasting, passing), error.copy()
    c.cholesky(factor, channels)
    whole = c.whiten(factor, error, channels)
    if whole < enough:
        return whole
    best, maps, gram = 0.0, np.empty((WRENCH + 1, channels)), np.empty((WRENCH, WRENCH))
    pull = maps[WRENCH]
    for reached in range(channels, WRENCH - 1, -1):
        for a in range(WRENCH):
            for i in range(channels):
                maps[a, i] = screws[i, a] * (i < reached)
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
