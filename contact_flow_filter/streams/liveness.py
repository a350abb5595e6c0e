"""Whether a sensor's channels still measure.

A real sensor dithers, so one that stands still has stopped, or has reached the end of its range. How soon
that is certain depends on how often the channel repeats a value by chance. A simulator without noise never
dithers, and may stand still for ever.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams import faults
from contact_flow_filter.streams.pace import catching_up
from contact_flow_filter.streams.state import Record
from contact_flow_filter.values import Array

VALUE, DEAD, _PEAK, _STEP, _BEND, _QUANTUM, _SIZE, _DITHER, _CHANGES, _REPEATS, _RUN, _HELD, _STOP = range(13)
SLOWEST = 25.0
"""The lowest rate of new values [Hz]. A verdict takes two to come or to go, and must not take 0.1 s."""
_CERTAIN = 20.0  # log-odds against a run of equal values
_SOONEST, _LATEST = 0.03, 0.08  # [s] for which old values may stand in for new ones
_REVIVAL = 8  # timely changes after which a channel is believed again
_ROUNDING = 1e-5  # a smaller change is a simulator's arithmetic
_MEMORY = 30  # changes


def watch(channels: int) -> Array:
    """The state of `listen`."""
    state = np.zeros((_STOP + 1, channels))
    state[[VALUE, _STOP]], state[_QUANTUM], state[_REPEATS] = np.nan, np.inf, 0.3
    return state


@c.inner_kernel
def has_changed(state: Array) -> bool:
    changes = 0.0
    for i in range(state.shape[1]):
        changes += state[_CHANGES, i]
    return changes > 0


def clips(state: Array, channel: int) -> bool:
    """Whether a channel has stood still at the largest value that it ever had."""
    return bool(abs(state[_STOP, channel]) == state[_PEAK, channel])


@c.inner_kernel
def listen(state: Array, values: Array, elapsed: float) -> tuple[bool, bool, int]:
    """Whether any value is new; whether the sensor dithers; and a bit for each channel that is dead."""
    new = False
    for i in range(len(values)):
        new |= values[i] != state[VALUE, i]
    dithering = seasoned = dead = 0
    for i in range(len(values)):
        if new:
            _note(state, i, values[i], elapsed)
        dithering += _dithers(state, i)
        seasoned += _dithers(state, i) and state[_CHANGES, i] > 12
    for i in range(len(values)):
        if state[_CHANGES, i] == 0 and 2 * seasoned >= len(values) - 1 and state[_HELD, i] > _LATEST:
            state[DEAD, i] = _REVIVAL  # it has never moved, and its fellows do
        dead |= (state[DEAD, i] > 0) << i
    return new, dithering >= 2, dead


@c.inner_kernel
def _note(state: Array, i: int, value: float, elapsed: float) -> None:
    step, state[VALUE, i] = value - state[VALUE, i], value
    state[_PEAK, i] = max(state[_PEAK, i], abs(value))
    if step == 0:
        state[_RUN, i] += 1
        state[_HELD, i] += elapsed
        chance = max(state[_REPEATS, i], _coarseness(state, i), 0.02)
        certain = state[_HELD, i] > _SOONEST and -state[_RUN, i] * math.log(chance) > _CERTAIN
        if (certain and _dithers(state, i)) or (value == state[_STOP, i] and state[_RUN, i] > 1):
            state[DEAD, i] = _REVIVAL
            if abs(value) == state[_PEAK, i] > 0:
                state[_STOP, i] = value  # the end of its range, which is known at once the next time
    elif abs(step) < math.inf:
        state[_CHANGES, i] += 1
        weight, bend = 1 / min(state[_CHANGES, i], _MEMORY), step - state[_STEP, i]
        state[_QUANTUM, i] = min(state[_QUANTUM, i], abs(step))
        zigzag = (step * state[_STEP, i] < 0 and abs(step) > _ROUNDING) or (
            bend * state[_BEND, i] < 0 and abs(bend) > 2.5 * state[_QUANTUM, i] + _ROUNDING
        )
        state[_DITHER, i] += weight * (zigzag - state[_DITHER, i])
        state[_SIZE, i] += weight * (abs(step) - state[_SIZE, i])
        if state[DEAD, i] < _REVIVAL:
            run = state[_RUN, i]
            share = min((run + 1) / min(state[_CHANGES, i] + 3, 100), 0.5)
            state[_REPEATS, i] += share * (run / (run + 1) - state[_REPEATS, i])
        state[DEAD, i] = max(state[DEAD, i] - 1, 0)
        state[_STEP, i], state[_BEND, i], state[_RUN, i], state[_HELD, i] = step, bend, 0, 0


@c.inner_kernel
def _coarseness(state: Array, i: int) -> float:
    """A bound on the chance that rounding alone repeats a value."""
    return float(min(1.2 * (state[_QUANTUM, i] / state[_SIZE, i]) ** 2, 1.0))


@c.inner_kernel
def _dithers(state: Array, i: int) -> bool:
    return bool(state[_CHANGES, i] > 3 and state[_DITHER, i] > 0.3 and _coarseness(state, i) < 0.9)


@c.inner_kernel
def trouble(freshness: Record, timeline: Record) -> int:
    """What is wrong with the pace of a stream's messages, or with the `freshness` of their values."""
    age, period = timeline.time - freshness.time, timeline.period
    if timeline.pace.slow:
        return faults.PASSING if catching_up(timeline.pace) else faults.SLOW
    if freshness.slow and age < 3 * freshness.period:
        return faults.HELD
    if not age > max(_SOONEST, min(6 * freshness.period, _LATEST), 2.5 * period):
        return faults.NONE
    by_chance = 2 * _SOONEST + min(_CERTAIN * max(freshness.period - period, 0.0), 0.4)
    return faults.FROZEN if age > by_chance else faults.OVERDUE
