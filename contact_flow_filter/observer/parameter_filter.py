"""A Kalman filter over the error model. An update makes a new estimate, so any can be taken back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import layout, prior_covariance, prior_mean, unmodelled_prior
from contact_flow_filter.observer.noise import first_levels
from contact_flow_filter.values import WRENCH, Array


class Forecast(NamedTuple):
    """The error that an estimate expects on each channel."""

    mean: Array
    doubt: Array
    """The covariance that comes of the estimate's own."""
    drift: Array
    """The covariance that comes of the drift since."""
    shared: Array
    """The covariance between that error and the parameters as they were; (channels, parameters)."""


@dataclass(eq=False)
class Estimate:
    mean: Array
    covariance: Array
    levels: Array
    """Of the passing noise; see `noise.first_levels`."""
    unmodelled: Array
    """The level of each channel's unmodelled error; (2, channels)."""
    steps: int = 0
    """Measurements that it rests on."""
    travel: float = 0.0
    """Of the arm since the last of them [rad]."""
    drifted: Array = field(init=False)
    """For each parameter, the factor and the variance of its drift since then."""

    def __post_init__(self) -> None:
        self.drifted = np.zeros((2, len(self.mean)))
        self.drifted[0] = 1.0

    @classmethod
    def prior(cls, bodies: Array, gravity: Array) -> "Estimate":
        """What the URDF alone tells, given each moving body's inertial parameters."""
        joints, covariance = len(bodies), prior_covariance(bodies, gravity)
        unmodelled = np.outer([1, 0], unmodelled_prior(joints))
        return cls(prior_mean(joints), covariance, first_levels(joints), unmodelled)

    @property
    def present_mean(self) -> Array:
        return np.multiply(self.mean, self.drifted[0])

    def forecast(self, regressor: Array) -> Forecast:
        faded = regressor * self.drifted[0]
        shared = np.zeros_like(faded)
        _add_product(shared, faded, self.covariance)
        return Forecast(
            faded @ self.mean, shared @ faded.T, (regressor * self.drifted[1]) @ regressor.T, shared
        )

    def updated(
        self, regressor: Array, forecast: Forecast, error: Array, noise: Array
    ) -> tuple[Array, Array]:
        """The mean and the covariance after a measurement that missed its forecast by `error`."""
        white = whitening(forecast.doubt + forecast.drift + noise)
        gain = white @ (forecast.shared * self.drifted[0] + regressor * self.drifted[1])
        mean, covariance = self.present_mean + white @ error @ gain, np.empty_like(self.covariance)
        _finish(mean, covariance, self.covariance, self.drifted, gain)
        return mean, covariance


@c.inner_kernel
def _add_row(total: Array, row: Array, times: float) -> None:
    for j in range(len(row)):
        total[j] += times * row[j]


@c.kernel
def _add_product(total: Array, sparse: Array, matrix: Array) -> None:
    """BLAS would wake its threads for a product of this size, and they spin. Most of a regressor is zero."""
    for k in range(len(matrix)):
        for i in range(len(sparse)):
            if sparse[i, k]:
                _add_row(total[i], matrix[k], sparse[i, k])


@c.kernel
def _finish(mean: Array, learnt: Array, covariance: Array, drifted: Array, gain: Array) -> None:
    """Fill `learnt` with the drifted covariance less gain' gain, and keep friction from helping a motion."""
    joints = len(gain) - WRENCH
    for i in range(len(learnt)):
        for j in range(len(learnt)):
            learnt[i, j] = drifted[0, i] * drifted[0, j] * covariance[i, j]
        learnt[i, i] += drifted[1, i]
        for row in gain:
            _add_row(learnt[i], row, -row[i])
    first = layout(joints).friction
    for k in range(first, first + 2 * joints):
        if mean[k] < 0:
            mean -= learnt[k] * (mean[k] / learnt[k, k])


@c.kernel
def whitening(covariance: Array) -> Array:
    """W, for which W' W is the inverse."""
    factor, columns = covariance.copy(), np.eye(len(covariance))
    c.cholesky(factor, len(factor))
    for column in columns:
        c.whiten(factor, column, len(factor))
    return columns.T.copy()
