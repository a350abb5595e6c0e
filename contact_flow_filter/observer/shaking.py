"""Telling a base that shakes or accelerates from a touch.

An acceleration loads every link by its own mass. A touch loads one link; a base sensor shows which it is.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.detector import shrunk
from contact_flow_filter.values import WRENCH, Array, Fault

_BASE_MOVING = Fault(
    "base_moving",
    "The arm's base shakes or accelerates, which hides light touches. Stiffen its stand; or, if a rail or a "
    "lift carries it, put that in the URDF and publish its joint.",
)
_UNDECIDED = Fault("settling", "Something touches the arm, or its base moves.")
_FREEDOM = 2.0  # chi-square that a contact's three further numbers explain of noise, in half of all cases
_MISFIT = 0.02  # share of its chi-square that wrong masses leave unexplained
_SURE = 6.0  # bound on the sum of the scores, so that the verdict can turn quickly
_MEMORY = 1.0  # [s] for which a verdict carries over to the next touch


class Shaking:
    def __init__(self) -> None:
        self._score, self._time = 0.0, -math.inf
        self.fault: Fault | None = None

    def update(self, time: float, correction: Correction) -> None:
        """Call it when a touch begins or ends, and at each step of one."""
        self.fault = None
        if not (correction.touched and correction.live[:3].all() and correction.live[WRENCH]):
            self._score = max(self._score, 0.0)
            return
        earlier = self._score * (time - self._time < _MEMORY)
        self._score, self._time = min(max(earlier + _lead(correction) + _FREEDOM, -_SURE), _SURE), time
        if self._score > _FREEDOM / 2:
            self.fault = _BASE_MOVING if self._score == _SURE else _UNDECIDED

    def look(self, correction: Correction) -> None:
        """Call it at the other samples. A push that grows need not wait for the next step."""
        if self.fault is _UNDECIDED and self._score + _lead(correction) < -_SURE:
            self._score, self.fault = -_SURE, None


def _lead(correction: Correction) -> float:
    """By how much chi-square an acceleration explains the error better than contacts do."""
    error, lasting, passing = correction.sharpest()
    fast = correction.fast._replace(passing=passing)
    loads = fast.regressor[:, correction.estimate.at.block("tilt")]
    explained, whole, rows = _by_acceleration(error, loads, lasting, passing, fast.live)
    # Two pushes are often nearer to an acceleration than to one, but they do not fit it.
    return explained - max(fast.score(error, lasting), whole * (1 - _MISFIT) - 3 * rows)


@c.kernel
def _by_acceleration(
    error: Array, loads: Array, lasting: Array, passing: Array, live: Array
) -> tuple[float, float, int]:
    """The chi-square that the three columns of `loads` explain; the whole; and the number of channels."""
    rows = np.flatnonzero(live)
    factor, columns, gram = shrunk(lasting, passing, rows), np.empty((4, len(rows))), np.zeros((4, 4))
    c.cholesky(factor, len(rows))
    for a in range(4):
        for n, i in enumerate(rows):
            columns[a, n] = loads[i, a] if a < 3 else error[i]
        c.whiten(factor, columns[a], len(rows))
        for b in range(a + 1):
            for n in range(len(rows)):
                gram[a, b] += columns[a, n] * columns[b, n]
    return c.solve(gram, gram[3], 3), gram[3, 3], len(rows)
