"""What it tells, if the URDF alone has fitted the sensors all along.

The error model must allow for a real arm's friction until each joint has turned round. But an arm that has
moved with no error at all, as simulated ones do, has none. A touch on it can be placed better for that.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.values import Array

_MEMORY = 0.2  # [rad] of travel, far more than friction takes to build up
_STEPS = 8  # over which the slow band's own noise averages out
_MARGIN = 4.0  # on the largest mean square of late
_EXACT = 0.15, 0.05, 0.03  # [N, N·m, N·m] a third of the least friction that a real joint has
_LEAST = 0.1, 0.01, 0.01  # [N, N·m, N·m] that a simulator's own arithmetic may leave in a jolt


class Exactness:
    def __init__(self, at: Layout) -> None:
        kinds = at.per_channel(1, 2, 3)
        kinds[at.sensors[-1]] += 10
        alike = kinds[:, None] == kinds
        self._pool = alike / alike.sum(axis=0)
        self._exact, self._least = at.per_channel(*_EXACT) ** 2, at.per_channel(*_LEAST) ** 2
        self._error = np.zeros(at.channels)
        self._squares = np.ones(at.channels)  # [N², N²·m²] for each kind of channel of each sensor
        self.lasting: Array | None = None
        """If the arm has proved exact, the covariance of the error that it may still have."""

    def note(self, raw: Array, travel: float) -> None:
        """The uncorrected slow band of an untouched arm, which has moved so far since the last [rad]."""
        exact = _note(self._error, self._squares, raw, self._pool, math.exp(-travel / _MEMORY), self._exact)
        self.lasting = np.diag(_MARGIN * self._squares + self._least) if exact else None

    def doubt(self, channels: slice, variances: Array) -> None:
        """Some channels may have gained an error, so the arm has to prove exact again."""
        self._squares[channels] += variances
        self.lasting = None

    def narrow(self, lasting: Array) -> tuple[Array, Array]:
        """Fuse an error that has the covariance `lasting` with the news that it is small.

        Returns the share of its mean that must be taken back, as a matrix, and its new covariance.
        """
        undone = np.linalg.solve(lasting + np.diag(_MARGIN * self._squares + 1e-9), lasting).T
        return undone, lasting - undone @ lasting


@c.kernel
def _note(error: Array, squares: Array, raw: Array, pool: Array, kept: float, exact: Array) -> bool:
    for i in range(len(raw)):
        error[i] += (raw[i] - error[i]) / _STEPS
    within = True
    for i in range(len(raw)):
        square = 0.0
        for j in range(len(raw)):
            square += pool[i, j] * error[j] ** 2
        squares[i] = max(squares[i] * kept, square)
        within &= squares[i] < exact[i]
    return within
