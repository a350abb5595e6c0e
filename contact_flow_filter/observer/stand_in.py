"""Joint torques for an arm that has only a base sensor. They tell how its joints bend, not what touches it.

Of all the swings that would give the base its unexplained wrench, the one with the least energy is taken.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import WRENCH, Array

_STEADY = 0.3  # [s] What lasts longer is the sensor's bias, or a push, and no swing.
_RIGID = 1.0, 0.05  # [kg, kg·m²] A direction in which the joints can move less than this is not theirs.


@c.kernel
def fill_efforts(
    measured: Array, steady: Array, period: float, inertia: Array, bias: Array, joints: int
) -> None:
    """`bias` is what gravity and the velocity take. `steady` is the lasting part of the base's residual."""
    share, quick = -math.expm1(-period / _STEADY), np.empty(WRENCH)
    for a in range(WRENCH):
        steady[a] += share * (measured[a] - bias[a] - steady[a])
        quick[a] = measured[a] - bias[a] - steady[a]
    own = slice(WRENCH, WRENCH + joints)
    factor, reach, seen = (
        inertia[own, own] + 1e-6 * np.eye(joints),
        inertia[:WRENCH, own].copy(),
        np.eye(WRENCH),
    )
    c.cholesky(factor, joints)
    for a in range(WRENCH):
        c.whiten(factor, reach[a], joints)
        for b in range(a + 1):
            seen[a, b] = (a == b) * _RIGID[a // 3] + reach[a] @ reach[b]
    c.solve(seen, quick, WRENCH)
    for j in range(WRENCH, WRENCH + joints):
        measured[j] = bias[j]
        for a in range(WRENCH):
            measured[j] += inertia[j, a] * quick[a]
