"""Whether a driver's velocities are the rates of its positions."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array

UNKNOWN, AGREE, DISAGREE, POSITION_STUCK = range(4)
STUCK, _MISSED, _ERROR, _SPEED, _SMOOTH, _AGREED, _SAME_POSITION, _SAME_VELOCITY = range(8)
MOVING = 0.02
"""[rad/s]"""
_MEMORY = 0.05  # [s]
_SLACK = 0.08, 0.2, 0.3  # [rad/s]; shares of the speed and of its recent change, for jitter and for lag
_ASTRAY = 0.01  # [rad] that a position has missed, and still lacks when the joint has stopped
_SUDDEN = 0.03, 30.0  # [rad/s], [rad/s²]: a step of a velocity that no joint makes


def comparison(joints: int) -> Array:
    """The state of `compare`."""
    return np.zeros((_SAME_VELOCITY + 1, joints))


@c.inner_kernel
def compare(state: Array, sample: Array, last: Array, elapsed: float) -> int:
    """The samples begin with positions, then velocities. `elapsed` is zero after a gap.

    Of a position that stands still and a velocity that does not, the one that broke off is the wrong one.
    """
    joints, verdict = state.shape[1], UNKNOWN
    share = -math.expm1(-elapsed / _MEMORY)
    copied = True
    for j in range(joints):
        copied &= sample[joints + j] == sample[j]
    for j in range(joints):
        velocity, before, moved = sample[joints + j], last[joints + j], sample[j] - last[j]
        if moved:
            state[STUCK, j] = state[_MISSED, j] = 0.0
        if math.isnan(velocity):
            state[_ERROR, j] = 0.0
            continue
        if elapsed == 0 or math.isnan(before):
            state[_ERROR, j], state[_SPEED, j], state[_SMOOTH, j] = 0.0, abs(velocity), velocity
            state[_AGREED, j] = abs(velocity) < MOVING
            continue
        state[_ERROR, j] += share * (moved / elapsed - (velocity + before) / 2 - state[_ERROR, j])
        state[_SPEED, j] += share * (abs(velocity) - state[_SPEED, j])
        state[_SMOOTH, j] += share * (velocity - state[_SMOOTH, j])
        state[_SAME_POSITION, j] = 0.0 if moved else state[_SAME_POSITION, j] + elapsed
        state[_SAME_VELOCITY, j] = 0.0 if velocity != before else state[_SAME_VELOCITY, j] + elapsed
        slack = _SLACK[0] + _SLACK[1] * state[_SPEED, j] + _SLACK[2] * abs(velocity - state[_SMOOTH, j])
        if state[_SAME_VELOCITY, j] > 0.03 or state[_SAME_POSITION, j] > 0.03:
            slack = MOVING / 2
        wrong = abs(state[_ERROR, j]) > slack or (copied and abs(velocity) > MOVING / 2)
        if moved:
            state[_AGREED, j] = not wrong
        if abs(velocity - before) > _SUDDEN[0] + _SUDDEN[1] * elapsed or copied:
            state[_AGREED, j] = 0.0
        behind = wrong and state[_AGREED, j] > 0 and state[_SAME_VELOCITY, j] < state[_SAME_POSITION, j]
        behind &= abs(velocity) > MOVING / 2
        state[_MISSED, j] += behind * velocity * elapsed
        state[STUCK, j] = behind or abs(state[_MISSED, j]) > _ASTRAY
        found = POSITION_STUCK if state[STUCK, j] else DISAGREE if wrong else UNKNOWN
        verdict = max(verdict, found, AGREE * (abs(moved) > 10 * MOVING * elapsed))
    return verdict
