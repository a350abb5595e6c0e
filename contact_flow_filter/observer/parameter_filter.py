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
        square = size, size
        parts = np.zeros(size), np.zeros(square), np.zeros(square), np.zeros(regressor.shape)
        _forecast(*parts, regressor, self.mean, self.covariance, self.drifted)
        return Forecast(*parts)

    def updated(
        self, measured: Array, regressor: Array, noise: Array, live: Array, spare: bool
    ) -> tuple[Array, Array]:
        """The mean and the covariance after a measurement of the channels that are `live`.

        If this estimate is `spare`, its covariance is overwritten.
        """
        mean, covariance = self.present_mean, self.covariance if spare else self.covariance.copy()
        at, forecast = self.at, self.forecast(regressor)
        _update(mean, covariance, self.drifted, *forecast, measured, regressor, noise, live, at.friction)
        _keep_friction(mean, covariance, at.friction, at.joints)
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
    for n in range(len(white)):
        total = 0.0
        for i in range(len(error)):
            total += white[n, i] * error[i]
        square += total**2
    return square


@c.inner_kernel
def _add_rows(totals: Array, i: int, matrix: Array, rows: Array, weights: Array, count: int) -> None:
    """To rows i and i + 1 of `totals`, add so many `rows` of a matrix, each with its own `weights`.

    Four rows at a time into two is five times as fast as one into one. BLAS would wake its threads for this,
    and they spin. `rows` and `weights` need three spare places.
    """
    first, second = totals[i], totals[min(i + 1, len(totals) - 1)]
    for n in range(count, count + 3):
        rows[n], weights[0, n], weights[1, n] = 0, 0.0, 0.0
    paired = i + 1 < len(totals)
    for n in range(0, count, 4):
        a, b, d, e = matrix[rows[n]], matrix[rows[n + 1]], matrix[rows[n + 2]], matrix[rows[n + 3]]
        p, q, r, s = weights[0, n], weights[0, n + 1], weights[0, n + 2], weights[0, n + 3]
        u, v, w, x = weights[1, n], weights[1, n + 1], weights[1, n + 2], weights[1, n + 3]
        for j in range(len(first) * paired):
            aj, bj, dj, ej = a[j], b[j], d[j], e[j]
            first[j] += p * aj + q * bj + r * dj + s * ej
            second[j] += u * aj + v * bj + w * dj + x * ej
        for j in range(len(first) * (not paired)):
            first[j] += p * a[j] + q * b[j] + r * d[j] + s * e[j]


@c.kernel
def _forecast(
    expected: Array, doubt: Array, drift: Array, shared: Array, regressor: Array, mean: Array,
    covariance: Array, drifted: Array,
) -> None:  # fmt: skip
    """Most of a regressor is zero."""
    size, last = len(mean), len(regressor) - 1
    used, weights = np.empty(size + 3, np.int64), np.empty((2, size + 3))
    for i in range(0, len(regressor), 2):
        first, second, count = regressor[i], regressor[min(i + 1, last)], 0
        for k in range(size):
            used[count] = k
            weights[0, count], weights[1, count] = first[k] * drifted[0, k], second[k] * drifted[0, k]
            count += (first[k] != 0) | (second[k] != 0)
        _add_rows(shared, i, covariance, used, weights, count)
    factors, variances = drifted[0], drifted[1]
    for i in range(len(regressor)):
        row, own, total, felt = regressor[i], shared[i], 0.0, 0.0
        for k in range(size):
            total, felt = total + row[k] * factors[k] * mean[k], felt + abs(row[k])
            weights[0, k], weights[1, k] = own[k] * factors[k], row[k] * variances[k]
        expected[i] = total
        for j in range(i + 1 if felt else 0):
            other, old, added = regressor[j], 0.0, 0.0
            for k in range(size):
                old, added = old + weights[0, k] * other[k], added + weights[1, k] * other[k]
            doubt[i, j], doubt[j, i], drift[i, j], drift[j, i] = old, old, added, added


@c.kernel
def _update(
    mean: Array, covariance: Array, drifted: Array, expected: Array, doubt: Array, drift: Array,
    shared: Array, measured: Array, regressor: Array, noise: Array, live: Array, drifting: int,
) -> None:  # fmt: skip
    """`mean` has drifted already. Of the covariance, the first so many parameters are `drifting`."""
    size, count = len(mean), 0
    for i in range(len(live)):
        count += live[i]
    white, gain = np.zeros((count, len(live))), np.zeros((count, size))
    _fill_whitening(white, doubt + drift + noise, live)
    for i in range(len(live)):
        for k in range(size):
            shared[i, k] = shared[i, k] * drifted[0, k] + regressor[i, k] * drifted[1, k]
    for n in range(count):
        innovation = 0.0
        for i in range(len(live)):
            weight = white[n, i]
            innovation += weight * (measured[i] - expected[i])
            for k in range(size * (weight != 0)):
                gain[n, k] += weight * shared[i, k]
        for k in range(size):
            mean[k] += innovation * gain[n, k]
    for i in range(size):
        for j in range(size if i < drifting else drifting):
            covariance[i, j] *= drifted[0, i] * drifted[0, j]
        covariance[i, i] += drifted[1, i]
    rows, weights = np.arange(count + 3), np.empty((2, count + 3))
    for i in range(0, size, 2):
        seen = False
        for n in range(count):
            weights[0, n], weights[1, n] = -gain[n, i], -gain[n, min(i + 1, size - 1)]
            seen |= weights[0, n] != 0 or weights[1, n] != 0
        if seen:
            _add_rows(covariance, i, gain, rows, weights, count)


@c.kernel
def _keep_friction(mean: Array, covariance: Array, first: int, joints: int) -> None:
    """It never helps a motion."""
    for k in range(first, first + 2 * joints):
        if mean[k] < 0:
            excess = mean[k] / covariance[k, k]
            for j in range(len(mean)):
                mean[j] -= covariance[k, j] * excess


@c.kernel
def _fill_whitening(white: Array, covariance: Array, live: Array) -> None:
    rows = np.flatnonzero(live)
    factor, column = np.empty((len(rows), len(rows))), np.empty(len(rows))
    for a, i in enumerate(rows):
        for b in range(a + 1):
            factor[a, b] = covariance[i, rows[b]]
    c.cholesky(factor, len(rows))
    for a, i in enumerate(rows):
        column[:] = 0.0
        column[a] = 1.0
        c.whiten(factor, column, len(rows))
        for b in range(len(rows)):
            white[b, i] = column[b]
