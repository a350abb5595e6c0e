"""Finding out afterwards that the arm was being pushed while it was zeroed.

Such a push is learnt as an error of the model, and letting go then looks like a touch. It gives itself away:
the sensors now fit the model that has learnt nothing far better than the one that has.
"""

import math

import numpy as np

from contact_flow_filter.observer.bands import BASE, JOINTS
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.values import Array, Fault

_FLOOR = 0.01  # of the prior's variance; an error that is smaller still is no likelier
# Log-odds that it was the zeroing that was touched, and not the present:
_CLEARED, _POSSIBLE, _PROVEN = 0.5, 2.5, 6.0
_HOLD = 0.08  # [s] for which the odds must last
_PATIENCE = 1.0  # [s] of doubt, after which the operator is asked
_CONFIRMATION = 1.5  # [s] of untouched motion, which no hand could have followed unnoticed

ZEROING = Fault("zeroing", "Zeroing the sensors. Do not touch the arm for a moment.")
_DOUBTFUL_ZERO = Fault(
    "doubtful_zero",
    "The arm may have been touched while it was zeroed. Let go of it, and call contacts/zero.",
)


class Prior:
    """The error model as it was before zeroing."""

    def __init__(self, correction: Correction) -> None:
        self._correction, first = correction, correction.estimate
        self._mean, self._covariance = first.mean.copy(), first.covariance.copy()
        # The filter allows a wrench sensor any bias. Here it gets what is usual, apart from a tare.
        usual = first.at.per_channel(3.0, 0.5, 0.0)
        own = np.flatnonzero(usual)
        self._mean[own], self._covariance[own], self._covariance[:, own] = 0.0, 0.0, 0.0
        self._covariance[own, own] = usual[own] ** 2

    def correct(self, raw: Array) -> Array:
        error: Array = raw - self._correction.fast.regressor @ self._mean
        return error

    def doubt(self) -> Array:
        """The covariance of a corrected residual, if nothing touches the arm."""
        regressor, sensor = self._correction.fast.regressor, self._correction.fast.passing
        doubt: Array = regressor @ self._covariance @ regressor.T + sensor
        return doubt


class Hindsight:
    def __init__(self, correction: Correction, prior: Prior, signals: Array) -> None:
        """`signals` are the model's load, gravity's part of it, and the uncorrected residual, at zeroing."""
        self._correction, self._prior = correction, prior
        sensors = correction.estimate.at.sensors
        blocks = sensors[JOINTS], slice(3), slice(3, sensors[BASE].stop)
        self._blocks = [block for block in blocks if correction.live[block].all()]
        _, weight, raw = signals[:, :3]
        tared = raw @ raw > weight @ weight / 16
        self._tare = 100 * tared * np.outer(weight, weight)
        learnt, now = self._surprises(signals[2])
        self._at_zeroing = max(learnt, now)
        self._time = self._doubted_since = self._proven_since = math.inf
        self._moved = 0.0
        self.spoilt = False
        """Whether the zeroing is known to have had a push in it."""

    def judge(self, time: float, raw: Array, mismatch: bool) -> Fault | None:
        """A fault while the present touch may be such a release. So may what seems a `mismatch`."""
        if self._at_zeroing < _POSSIBLE or self._moved > _CONFIRMATION:
            return None
        period, self._time, odds = min(max(time - self._time, 0.0), 0.05), time, 0.0
        if self._correction.touched or self._correction.doubtful:
            learnt, now = self._surprises(raw)
            odds = min(learnt, self._at_zeroing) - now
        elif mismatch:
            odds = self._at_zeroing - self._surprises(raw)[1]
        elif self._correction.activity > 0.5:
            self._moved += period
        self._proven_since = min(self._proven_since, time) if odds > _PROVEN else math.inf
        self.spoilt = time - self._proven_since > _HOLD
        if odds < (_CLEARED if time - self._doubted_since > _HOLD else _POSSIBLE):
            self._doubted_since = math.inf
            return None
        self._doubted_since = min(self._doubted_since, time)
        return _DOUBTFUL_ZERO if time - self._doubted_since > _PATIENCE and not self.spoilt else ZEROING

    def _surprises(self, raw: Array) -> Array:
        """How unlikely the learnt error is under the prior, and how unlikely the present residual.

        Forces, moments and torques each err on a scale of their own, which is unknown; so only ratios count.
        """
        error, doubt, surprises = self._prior.correct(raw), self._prior.doubt(), np.zeros(2)
        errors = np.column_stack([error - self._correction.residual, error])
        doubt[:3, :3] += self._tare
        for block in self._blocks:
            part = errors[block]
            squares = np.mean(part * np.linalg.solve(doubt[block, block], part), axis=0)
            surprises += len(part) / 2 * np.log1p(squares / _FLOOR)
        return surprises
