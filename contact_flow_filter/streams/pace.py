"""How often a stream's samples come, and when it counts as stopped or too slow."""

import math
from collections import deque

_STALE = 0.04  # [s]
_INTERVALS = 16  # over which a rate is judged


def stale_after(*periods: float) -> float:
    """Seconds without a sample, for the slowest of some streams."""
    return max(_STALE, 5 * max(periods))


def paced(period: float, gap: float) -> float:
    """The running mean `period` after one more `gap`. A dropout counts only as a long gap."""
    return period + 0.05 * (min(gap, 3 * period) - period) if period else gap


class Pace:
    """The rate of some event, which should be at least `slowest` [Hz]."""

    def __init__(self, slowest: float) -> None:
        self._longest = 1 / slowest
        self._intervals: deque[float] = deque(maxlen=_INTERVALS)
        self.time = -math.inf
        self.period = 0.0
        self.slow = False

    def tick(self, time: float) -> None:
        gap, self.time, intervals = time - self.time, time, self._intervals
        if gap == math.inf:
            return
        intervals.append(gap)
        self.period = paced(self.period, gap)
        if len(intervals) > 2 and (self.slow or gap > self._longest or len(intervals) < _INTERVALS):
            # Two dropouts are no low rate.
            usual = sorted(intervals)[:-2]
            period, was_slow = sum(usual) / len(usual), self.slow
            latest = min(list(intervals)[-3:])
            period = max(period, latest * (latest > 2 * self._longest))
            self.slow = period > self._longest
            if was_slow or self.slow or len(intervals) < _INTERVALS:
                self.period = period

    @property
    def catching_up(self) -> bool:
        """Whether it has been `slow`, but is twice as fast as it need be of late."""
        return self.rate * self._longest > 2

    @property
    def rate(self) -> float:
        """Of late [Hz]."""
        return 1 / sorted(list(self._intervals)[-3:])[len(self._intervals) > 1]
