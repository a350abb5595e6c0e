"""One Kalman filter over the error model, run while nothing touches the arm.

It serves as zeroing, drift tracking, payload identification and calibration. Its covariance says how large a
residual must be to be a push. What no parameter explains is learnt as extra noise, of three kinds: on each
channel at rest, on each channel in motion, and ripple, which is acceleration that a turning motor shows and
its link does not follow.
"""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import per_channel
from contact_flow_filter.values import WRENCH, Array

AT_REST, IN_MOTION, RIPPLE = range(3)
_ADAPTATION = 0.06  # of the extra noise, for each sample; more at first


class Lesson(NamedTuple):
    """One independent sample of the uncorrected residual."""

    time: float
    regressor: Array
    residual: Array
    sensor: Array
    """The covariance that is known; the extra noise comes on top."""
    activity: float
    ripple: Array
    """The residual for a unit of ripple on each joint; the first six rows are zero."""


class Learner:
    def __init__(self, mean: Array, covariance: Array, channels: int) -> None:
        self.mean, self.covariance = mean.copy(), covariance.copy()
        joints = channels - WRENCH
        kinds = (0.15, 0.03, 0.03), (1.0, 0.3, 0.3), (0.0, 0.0, 0.6)
        self.roughness = np.array([per_channel(joints, *kind) for kind in kinds]) ** 2
        """The variance of each kind of extra noise."""
        self.lessons = 0
        self._wander = per_channel(joints, 0.02, 0.003, 0.003) ** 2  # [1/s]
        self._drift = per_channel(joints, 0.015, 0.002, 0.002) ** 2  # [1/s²]
        self.variances: Array = np.einsum("ii->i", self.covariance)
        """A view: add to it when a parameter may just have changed."""
        self._unlearnt = 0.0

    def elapse(self, period: float, activity: float) -> None:
        """Biases wander, drift steadily while they go unchecked, and change with the pose."""
        self._unlearnt += period
        _elapse(self.covariance, self.roughness, self._wander, self._drift, period, self._unlearnt, activity)

    def uncertainty(self, regressor: Array, activity: float) -> Array:
        """The covariance of the lasting error that is left in the residual."""
        covariance: Array = regressor @ self.covariance @ regressor.T
        covariance.flat[:: len(covariance) + 1] += (
            self.roughness[AT_REST] + activity * self.roughness[IN_MOTION]
        )
        return covariance

    def ripple(self, directions: Array) -> Array:
        return (directions.T * self.roughness[RIPPLE]) @ directions

    def learn(self, lesson: Lesson) -> None:
        self._unlearnt, self.lessons = 0.0, self.lessons + 1
        shared = lesson.regressor @ self.covariance
        expected = shared @ lesson.regressor.T + lesson.sensor + self.ripple(lesson.ripple)
        error = lesson.residual - lesson.regressor @ self.mean
        rate = _ADAPTATION + 4 / (self.lessons + 20)
        gain = _weigh(expected, error, self.roughness, lesson.activity, lesson.ripple, rate) @ shared
        self.mean += error @ gain
        self.covariance -= gain.T @ gain


@c.kernel
def _elapse(
    covariance: Array,
    roughness: Array,
    wander: Array,
    drift: Array,
    period: float,
    unlearnt: float,
    activity: float,
) -> None:
    for i in range(len(wander)):
        rough = roughness[AT_REST, i] / 5 + activity * roughness[IN_MOTION, i]
        covariance[i, i] += period * (wander[i] + 2 * unlearnt * drift[i] + rough)


@c.kernel
def _weigh(
    expected: Array, error: Array, roughness: Array, activity: float, ripple: Array, rate: float
) -> Array:
    """Whiten the error in place and return the whitening; adapt the extra noise to what was seen."""
    channels = len(error)
    for i in range(channels):
        expected[i, i] += roughness[AT_REST, i] + activity * roughness[IN_MOTION, i]
    c.cholesky(expected, channels)
    c.whiten(expected, error, channels)
    whitening, direction = np.empty((channels, channels)), np.empty(channels)
    for kind in range(3):
        for i in range(channels):
            for j in range(channels):
                direction[j] = ripple[i, j] if kind == RIPPLE else i == j
            expected_square, seen = c.whiten(expected, direction, channels), 0.0
            for j in range(channels):
                seen += direction[j] * error[j]
                if kind == AT_REST:
                    whitening[j, i] = direction[j]
            # Ascend the likelihood in the variance's logarithm.
            step = (
                rate
                * (activity if kind == IN_MOTION else 1.0)
                * roughness[kind, i]
                * (seen**2 - expected_square)
            )
            roughness[kind, i] = max(roughness[kind, i] * math.exp(min(step, 0.7)), 1e-6)
    return whitening
