"""One Kalman filter over the error model, run while nothing touches the arm.

It serves as zeroing, drift tracking, payload identification and calibration. Its covariance says how large a
residual must be to be a push. What no parameter explains is learnt as extra noise, at rest and in motion.
"""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import per_channel
from contact_flow_filter.values import Array

_ADAPTATION = 0.08  # of the extra noise, for each sample


class Lesson(NamedTuple):
    """One independent sample of the uncorrected residual."""

    time: float
    regressor: Array
    residual: Array
    sensor: Array
    activity: float


class Learner:
    def __init__(self, mean: Array, covariance: Array, channels: int) -> None:
        self.mean, self.covariance = mean.copy(), covariance.copy()
        joints = channels - 6
        self.roughness = (
            np.array([per_channel(joints, 0.15, 0.03, 0.03), per_channel(joints, 1.0, 0.4, 0.4)]) ** 2
        )
        """Extra variance of each channel: at rest, and for each unit of activity."""
        self._wander = per_channel(joints, 0.02, 0.003, 0.003) ** 2  # [1/s]
        self._drift = per_channel(joints, 0.015, 0.002, 0.002) ** 2  # [1/s²]
        self._biases = np.einsum("ii->i", self.covariance)[:channels]
        self._unlearnt = 0.0

    def elapse(self, period: float, activity: float) -> None:
        """Biases wander, drift steadily while they go unchecked, and change with the pose."""
        self._unlearnt += period
        rough = self.roughness[0] / 5 + activity * self.roughness[1]
        self._biases += period * (self._wander + 2 * self._unlearnt * self._drift + rough)

    def uncertainty(self, regressor: Array, activity: float) -> Array:
        """The covariance of the error that is left in the residual."""
        covariance: Array = regressor @ self.covariance @ regressor.T
        covariance.flat[:: len(covariance) + 1] += self.roughness[0] + activity * self.roughness[1]
        return covariance

    def learn(self, lesson: Lesson) -> None:
        self._unlearnt = 0.0
        _learn(self.mean, self.covariance, self.roughness, *lesson[1:])

    def doubt(self, first: int, deviations: Array) -> None:
        """Some parameters, from `first` on, may just have changed by about this much."""
        indices = np.arange(first, first + len(deviations))
        self.covariance[indices, indices] += deviations**2


@c.kernel
def _learn(
    mean: Array, covariance: Array, roughness: Array, regressor: Array, residual: Array, sensor: Array,
    activity: float,
) -> None:  # fmt: skip
    channels = len(residual)
    shared = regressor @ covariance
    expected = shared @ regressor.T + sensor
    for i in range(channels):
        expected[i, i] += roughness[0, i] + activity * roughness[1, i]
    c.cholesky(expected, channels)
    inverse_root = np.eye(channels)
    for i in range(channels):
        c.whiten(expected, inverse_root[i], channels)
    surprise = (residual - regressor @ mean) @ inverse_root
    gain = inverse_root.T @ shared
    mean += surprise @ gain
    covariance -= gain.T @ gain

    # Ascend the likelihood in the logarithm of each extra variance.
    for i in range(channels):
        slope = (inverse_root[i] @ surprise) ** 2 - inverse_root[i] @ inverse_root[i]
        for kind, factor in enumerate((1.0, activity)):
            step = _ADAPTATION * factor * roughness[kind, i] * slope
            roughness[kind, i] = max(roughness[kind, i] * np.exp(min(step, 0.5)), 1e-6)
