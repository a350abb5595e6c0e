"""Telling a lone wrong sample from a real step, by the samples that follow it."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array

PLAIN, WITHHELD, STEP, JUMP = range(4)
"""A sample continues those before it; or it waits to be borne out; or it bears out a step, or a huge one."""
LAST, TYPICAL, SUSPECT, RAMP, _SLOPE, _LEAST, _HUGE, _COUNTS = range(8)
_SEEN, _WAITING = range(2)
_FAR = 8.0  # typical steps
_HUGE_WAIT = 0.01  # [s] for which a huge step must last
_HARDEST = 100.0  # [rad/s²] acceleration of a joint
_JITTER = 0.015  # [s] by which a real driver's positions can be older than their stamps


def gate(least: Array, huge: Array) -> Array:
    """The state of `screen`. A step of a channel under its `least` is never doubted."""
    state = np.zeros((_COUNTS + 1, len(least)))
    state[_LEAST], state[_HUGE] = least, huge
    return state


@c.inner_kernel
def screen(state: Array, values: Array, positions: int, elapsed: float, periods: float) -> int:
    """Judge `values`, `elapsed` seconds or so many `periods` after the last that passed; 0 after a gap.

    The first so many are `positions`, which are expected to keep their slope.
    """
    counts = state[_COUNTS]
    if elapsed == 0:
        counts[_SEEN] = 0
    far = borne_out = huge = dwarfed = False
    jolt = 1.0  # one that has been borne out on any channel shakes them all
    for i in range(positions, len(values)):
        jolt = max(jolt, abs(state[RAMP, i]) / _allowed(state, i, 1.0, False))
    for i in range(len(values) if counts[_SEEN] > 1 else 0):
        step, suspect = values[i] - state[LAST, i] - state[_SLOPE, i] * elapsed, state[SUSPECT, i]
        allowed = jolt * _allowed(state, i, periods, i < positions)
        allowed += 2 * max(np.sign(step) * state[RAMP, i], 0.0)
        if abs(step) > allowed:
            far = True
            # To leave out each peak of a vibration would shift its mean, so near misses widen the gate.
            state[TYPICAL, i] *= 1 + 0.5 * (abs(step) < 2 * allowed)
            motion = _HARDEST * elapsed**2 + _JITTER * abs(state[_SLOPE, i]) if i < positions else 0.0
            huge |= abs(step) > state[_HUGE, i] + motion
            borne_out |= counts[_WAITING] > 0 and 0.1 < suspect / step < 2
            dwarfed |= abs(step) > 10 * max(abs(suspect), allowed)
    borne_out &= not dwarfed  # by another step, which must wait in its turn
    if far and not (borne_out and (elapsed > _HUGE_WAIT or not huge)):
        for i in range(0 if borne_out else len(values)):
            state[SUSPECT, i] = values[i] - state[LAST, i] - state[_SLOPE, i] * elapsed
        counts[_WAITING] = 1
        return WITHHELD
    for i in range(len(values)):
        step = values[i] - state[LAST, i] - state[_SLOPE, i] * elapsed
        state[LAST, i], state[RAMP, i] = values[i], 0.0
        if not counts[_SEEN]:
            state[_SLOPE, i] = 0.0
        elif abs(step) < math.inf and not huge:
            state[RAMP, i] = step
            state[_SLOPE, i] += (i < positions) * step / elapsed
            if step and counts[_SEEN] > 1:
                size = min(abs(step), _allowed(state, i, 1.0, False))
                state[TYPICAL, i] += max(0.05, 1 / counts[_SEEN]) * (size - state[TYPICAL, i])
    counts[_SEEN], counts[_WAITING] = 1 if huge else counts[_SEEN] + 1, 0
    return JUMP if huge else STEP if far else PLAIN


@c.inner_kernel
def _allowed(state: Array, i: int, periods: float, position: bool) -> float:
    stretch = max(periods, 1.0)
    return float(state[_LEAST, i] + _FAR * state[TYPICAL, i] * (stretch if position else math.sqrt(stretch)))
