"""Velocities from positions.

Many drivers sample at an even pace and stamp a little late. Dividing by their stamps would bury a moving arm
in noise. Others sample unevenly and stamp truly. So both clocks are tried, and the smoother one is believed.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array

_STAMPED, _EVEN, _CLOCK = range(3)
_TIME, _PERIOD, _COUNT, _ROUGHNESS = range(4)
_MEMORY = 200  # samples
_CLEARLY = 4.0  # times as smooth must the even clock be


def differences(joints: int) -> Array:
    """The state of `difference`: the last velocities by each clock, then the even clock."""
    return np.zeros((_CLOCK + 1, max(joints, _ROUGHNESS + 2)))


@c.inner_kernel
def difference(state: Array, halfway: Array, sample: Array, before: Array, time: float, gap: float) -> None:
    """Fill the sample between two that are `gap` apart: a difference is the velocity halfway."""
    clock, joints = state[_CLOCK], len(sample) // 3
    if not clock[_COUNT] or abs(time - gap - clock[_TIME]) > 2 * clock[_PERIOD]:
        clock[_TIME], clock[_PERIOD], clock[_COUNT] = time - gap, gap, 1
    # An alpha-beta filter, which is a straight line through all the stamps until its memory is full.
    ticks, count = max(round((time - clock[_TIME]) / clock[_PERIOD]), 1), min(clock[_COUNT] + 1, _MEMORY)
    late = time - clock[_TIME] - ticks * clock[_PERIOD]
    even = max(ticks * clock[_PERIOD] + 2 * (2 * count - 1) / (count * (count + 1)) * late, gap / 100)
    clock[_PERIOD] += 6 / (count * (count + 1)) * late / ticks
    clock[_TIME], clock[_COUNT] = clock[_TIME] + even, count
    for which in (_STAMPED, _EVEN):
        period, kink = even if which == _EVEN else gap, 0.0
        for j in range(joints):
            velocity = (sample[j] - before[j]) / period
            kink, state[which, j] = kink + (velocity - state[which, j]) ** 2, velocity
        clock[_ROUGHNESS + which] += (kink - clock[_ROUGHNESS + which]) / min(count, _MEMORY / 10)
    which = _EVEN if _CLEARLY * clock[_ROUGHNESS + _EVEN] < clock[_ROUGHNESS + _STAMPED] else _STAMPED
    for i in range(len(sample)):
        halfway[i] = state[which, i - joints] if joints <= i < 2 * joints else (sample[i] + before[i]) / 2
