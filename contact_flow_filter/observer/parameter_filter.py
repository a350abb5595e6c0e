"""A Kalman filter over the error model. An update makes a new estimate, so any can be taken back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import Layout, prior_covariance, prior_mean, unmodelled_prior
from contact_flow_filter.observer.noise import first_levels
from contact_flow_filter.values import Array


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
    at: Layout
    mean: Array
    covariance: Array
    levels: Array
    """Of the passing noise; see `noise.first_levels`."""
    unmodelled: Array
    """The level of each channel's unmodelled error; (2, channels)."""
    steps: int = 0
    """Measurements that it rests on."""
    borne: float = 0.0
    """Of a load, at the last of them [kg]."""
    travel: float = 0.0
    """Of the arm since the last of them [rad]."""
    drifted: Array = field(init=False)
    """For each parameter, the factor and the variance of its drift since then."""

    def __post_init__(self) -> None:
        self.drifted = np.zeros((2, len(self.mean)))
        self.drifted[0] = 1.0

    @classmethod
    def prior(cls, at: Layout, bodies: Array, gravity: Array) -> "Estimate":
        """What the URDF alone tells, given each moving body's inertial parameters."""
        unmodelled = np.outer([1, 0], unmodelled_prior(at))
        return cls(at, prior_mean(at), prior_covariance(at, bodies, gravity), first_levels(at), unmodelled)

    @property
    def present_mean(self) -> Array:
        return np.multiply(self.mean, self.drifted[0])

    def renew(self, block: slice, mean: Array, variances: Array) -> None:
        """Forget all about some constant parameters."""
        self.mean[block], self.covariance[block], self.covariance[:, block] = mean, 0.0, 0.0
        self.covariance[block, block] = np.diag(variances)

    def forecast(self, regressor: Array) -> Forecast:
        size = len(regressor)
        forecast = Forecast(np.zeros(size), np.zeros((size, size)), np.zeros((size, size)), 0 * regressor)
        _forecast(*forecast, regressor, self.mean, self.covariance, self.drifted)
        return forecast

    def updated(
        self, measured: Array, regressor: Array, noise: Array, live: Array, spare: bool
    ) -> tuple[Array, Array]:
        """The mean and the covariance after a measurement of the channels that are `live`.

        If this estimate is `spare`, its covariance is overwritten.
        """
        forecast = self.forecast(regressor)
        white = whitening(forecast.doubt + forecast.drift + noise, live)
        gain = white @ (forecast.shared * self.drifted[0] + regressor * self.drifted[1])
        mean = self.present_mean + white @ (measured - forecast.mean) @ gain
        covariance = self.covariance if spare else self.covariance.copy()
        _finish(self.at, mean, covariance, self.drifted, gain)
        return mean, covariance


def whitening(covariance: Array, live: Array) -> Array:
    """W, with a row for each channel that is `live`: W' W is the inverse of their covariance."""
    white = np.zeros((np.count_nonzero(live), len(live)))
    _fill_whitening(white, covariance, live)
    return white


@c.inner_kernel
def chi_square(white: Array, error: Array) -> float:
    """`white` is from `whitening`."""
    square = 0.0
    for row in white:
        total = 0.0
        for i in range(len(error)):
            total += row[i] * error[i]
        square += total**2
    return square


@c.inner_kernel
def _add_rows(total: Array, matrix: Array, rows: Array, weights: Array, count: int) -> None:
    """Add so many weighted rows, four at a time. BLAS would wake its threads for this, and they spin."""
    for n in range(0, count - 3, 4):
        a, b, d, e = matrix[rows[n]], matrix[rows[n + 1]], matrix[rows[n + 2]], matrix[rows[n + 3]]
        u, v, w, x = weights[n], weights[n + 1], weights[n + 2], weights[n + 3]
        for j in range(len(total)):
            total[j] += u * a[j] + v * b[j] + w * d[j] + x * e[j]
    for n in range(count - count % 4, count):
        a, u = matrix[rows[n]], weights[n]
        for j in range(len(total)):
            total[j] += u * a[j]


@c.kernel
def _forecast(
    expected: Array, doubt: Array, drift: Array, shared: Array, regressor: Array, mean: Array,
    covariance: Array, drifted: Array,
) -> None:  # fmt: skip
    """Most of a regressor is zero."""
    used, weights = np.empty(len(mean), np.int64), np.empty(len(mean))
    for i, row in enumerate(regressor):
        count = 0
        for k in range(len(mean)):
            used[count], weights[count] = k, row[k] * drifted[0, k]
            expected[i] += weights[count] * mean[k]
            count += row[k] != 0
        _add_rows(shared[i], covariance, used, weights, count)
        for j in range(i + 1 if count else 0):
            own = added = 0.0
            for k in range(len(mean)):
                own += (shared[i, k] * drifted[0, k]) * regressor[j, k]
                added += (row[k] * drifted[1, k]) * regressor[j, k]
            doubt[i, j], doubt[j, i], drift[i, j], drift[j, i] = own, own, added, added


@c.kernel
def _finish(at: Layout, mean: Array, covariance: Array, drifted: Array, gain: Array) -> None:
    """Let the covariance drift, and take gain' gain off it. Keep friction from helping a motion."""
    rows, weights = np.arange(len(gain)), np.empty(len(gain))
    for i, row in enumerate(covariance):
        for j in range(at.size if i < at.friction else at.friction):
            row[j] *= drifted[0, i] * drifted[0, j]
        row[i] += drifted[1, i]
        seen = False
        for n in range(len(gain)):
            weights[n], seen = -gain[n, i], seen or gain[n, i] != 0
        _add_rows(row, gain, rows, weights, len(gain) * seen)
    for k in range(at.friction, at.friction + 2 * at.joints):
        if mean[k] < 0:
            mean -= covariance[k] * (mean[k] / covariance[k, k])


@c.kernel
def _fill_whitening(white: Array, covariance: Array, live: Array) -> None:
    rows = np.flatnonzero(live)
    factor, column = covariance[rows][:, rows], np.empty(len(rows))
    c.cholesky(factor, len(rows))
    for a, i in enumerate(rows):
        column[:] = 0.0
        column[a] = 1.0
        c.whiten(factor, column, len(rows))
        for b in range(len(rows)):
            white[b, i] = column[b]
