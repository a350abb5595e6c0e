"""What real joints do and rigid ones do not: they stick, and they ring.

Friction between a joint's sensor and its link keeps its value at rest, and turns over a little travel or
under a push. Positions are measured at the motor, so a link that rings after a release goes unseen.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.observer.learner import Learner
from contact_flow_filter.values import WRENCH, Array

_PRESLIDING = 0.003  # [rad] of travel in which friction turns
_STILL = 0.003  # [rad/s]
_FADING = 0.15  # [s] of the doubt after a turn, and of ringing
_HELD_BACK = 0.1  # standard deviation of what friction takes from a push, as a share of a light one
_LEFT_BEHIND = 0.25  # the same for what it keeps after the release
_RINGING = 0.1  # the same for the first swing after a sudden release
_SUDDEN = 0.04  # [s]

_STATE, _TURNING, _PEAK, _RECENT, _RING, _KEPT = range(6)


class Joints:
    def __init__(self, learner: Learner, joints: int) -> None:
        self._learner, self._friction = learner, Layout.of(joints).friction
        self._rows = np.zeros((6, joints))
        self.friction_state = self._rows[_STATE]
        """From -1 to 1: the share of each joint's friction that acts."""

    def advance(self, period: float, velocity: Array, load: Array, inertia: Array, sensor: Array) -> None:
        """Add passing doubts to the `sensor` covariance, and lasting ones to the learner.

        `load` is the external torque on each joint while the arm is touched, and else zero.
        """
        friction, doubts = self._learner.mean[self._friction], self._learner.variances[self._friction]
        sticky = _turn(self._rows, period, velocity, friction, doubts, self._learner.variances, sensor)
        _bear(self._rows, period, load, sticky, self._learner.variances, inertia, sensor)


@c.kernel
def _turn(
    rows: Array,
    period: float,
    velocity: Array,
    friction: Array,
    doubts: Array,
    variances: Array,
    sensor: Array,
) -> float:
    """Returns the friction's mean square over the joints, since each one's shows only as it turns."""
    sticky = seen = 0.0
    for j in range(len(velocity)):
        sticky += (friction[j] ** 2 + doubts[j]) / len(velocity)
        seen += friction[j] ** 2 / len(velocity)
    for j in range(len(velocity)):
        travel = max(abs(velocity[j]) - _STILL, 0.0) * period
        slipped = -math.expm1(-travel / _PRESLIDING)
        turn = (math.copysign(1.0, velocity[j]) - rows[_STATE, j]) * slipped
        rows[_STATE, j] += turn
        rows[_TURNING, j] = rows[_TURNING, j] * math.exp(-period / _FADING) + abs(turn)
        sensor[WRENCH + j, WRENCH + j] += (
            sticky * rows[_TURNING, j] ** 2 / 2 + 2 * (travel > 0) * rows[_KEPT, j]
        )
        doubts[j] += 0.1 * sticky * abs(turn)
        # No law of friction is exact, and travel undoes what the last push left behind.
        variances[WRENCH + j] += seen * (0.3 * abs(turn) + 0.5 * travel)
        late = 0.1 * slipped * rows[_KEPT, j]
        variances[WRENCH + j] += 3 * late
        rows[_KEPT, j] -= late
    return sticky


@c.kernel
def _bear(
    rows: Array, period: float, load: Array, sticky: float, variances: Array, inertia: Array, sensor: Array
) -> None:
    now = recent = peak = heaviest = noise = 0.0
    for j in range(len(load)):
        now, recent, peak = now + load[j] ** 2, recent + rows[_RECENT, j] ** 2, peak + rows[_PEAK, j] ** 2
        noise += 2 * sensor[WRENCH + j, WRENCH + j]
        heaviest = max(heaviest, inertia[WRENCH + j, WRENCH + j])
    now += noise if now else 0.0  # a dip of the noise is no release
    for j in range(len(load)):
        channel = WRENCH + j
        sensor[channel, channel] += min(sticky, (_HELD_BACK * load[j]) ** 2)
        if 9 * now < peak:
            kept = min(2 * sticky, (_LEFT_BEHIND * rows[_PEAK, j]) ** 2)
            variances[channel] += kept
            rows[_KEPT, j] = max(rows[_KEPT, j], kept)
            rows[_PEAK, j] = 0.0
        rows[_PEAK, j] = max(rows[_PEAK, j], abs(load[j]))

        let_go = abs(rows[_RECENT, j]) if 4 * now < recent else 0.0
        rows[_RING, j] = max(rows[_RING, j] * math.exp(-period / _FADING), _RINGING * let_go)
        rows[_RECENT, j] += (load[j] - rows[_RECENT, j]) * period / (period + _SUDDEN)
        acceleration = rows[_RING, j] / max(inertia[channel, channel], 0.1 * heaviest)
        for a in range(len(sensor)):
            for b in range(len(sensor)):
                sensor[a, b] += acceleration**2 * inertia[a, channel] * inertia[b, channel]
