"""How often a stream's samples come, and when it counts as stopped or too slow."""

import math

import numpy as np
from numba.extending import register_jitable

from contact_flow_filter import compiled as c
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import Array

_STALE = 0.04  # [s]
_INTERVALS = 16  # over which a rate is judged


@register_jitable
def stale_after(period: float) -> float:
    """Seconds without a sample."""
    return max(_STALE, 5 * period)


@register_jitable
def paced(period: float, gap: float) -> float:
    """The running mean `period` after one more `gap`. A dropout counts only as a long gap."""
    return period + 0.05 * (min(gap, 3 * period) - period) if period else gap


def pace(slowest: float) -> Array:
    """The rate of some event, which should be at least `slowest` [Hz]."""
    return record(
        longest=1 / slowest, intervals=np.zeros(_INTERVALS), count=0, time=-math.inf, period=0.0, slow=False
    )


@c.inner_kernel
def tick(pace: Record, time: float) -> None:
    gap, pace.time = time - pace.time, time
    if gap == math.inf:
        return
    pace.intervals[pace.count % _INTERVALS] = gap
    pace.count, pace.period = pace.count + 1, paced(pace.period, gap)
    young = pace.count < _INTERVALS
    if pace.count > 2 and (pace.slow or gap > pace.longest or young):
        latest, was_slow = min(_latest(pace, 0), _latest(pace, 1), _latest(pace, 2)), pace.slow
        period = max(_usual(pace), latest * (latest > 2 * pace.longest))
        pace.slow = period > pace.longest
        if was_slow or pace.slow or young:
            pace.period = period


@register_jitable
def rate(pace: Record) -> float:
    """Of late: by the median of three intervals [Hz]."""
    first, second, third = _latest(pace, 0), _latest(pace, 1), _latest(pace, 2)
    return 1 / max(min(first, second), min(max(first, second), third))


@c.inner_kernel
def catching_up(pace: Record) -> bool:
    """Whether it has been slow, but is twice as fast as it need be of late."""
    return bool(rate(pace) * pace.longest > 2)


@register_jitable
def _latest(pace: Record, before: int) -> float:
    return float(pace.intervals[(pace.count - 1 - before) % _INTERVALS])


@c.inner_kernel
def _usual(pace: Record) -> float:
    """The mean interval without the two longest: two dropouts are no low rate."""
    total = longest = second = 0.0
    for i in range(_INTERVALS):
        gap = pace.intervals[i]
        total, longest, second = total + min(gap, second), max(longest, gap), max(second, min(longest, gap))
    return total / (min(pace.count, _INTERVALS) - 2)
