"""From a driver's stamps to times that can be integrated over."""

import math

from contact_flow_filter.streams.pace import Pace, stale_after

SLOWEST = 40.0
"""The lowest rate of messages [Hz]."""
_ODD = 3.5  # periods between two stamps, beyond which the next stamp must bear the second out
_CROWDED = 0.25  # periods between two stamps of one burst
_RECEIPT = 2e-4  # [s] the most that it takes to receive a message
_LONGEST_BURST = 0.1  # [s]
_LONGEST_GAP = 10.0  # [s] a longer one may be a step of the clock, and counts as this long
_PATIENCE = 20  # refused stamps in a row that mean broken stamps


class Timeline:
    """A stamp that breaks the rhythm is a hypothesis, and its sample is left out.

    If the next stamp returns to the rhythm, it was a wrong one. If the next goes on from it, samples were
    lost or the clock was set. If the next is almost the same, the messages were stamped on receipt, in a
    burst; they are then spread out at their mean period.
    """

    def __init__(self) -> None:
        self.stamp = -math.inf
        """Of the last sample that was placed, as repaired, on the driver's clock."""
        self.shift = 0.0
        """From that clock to one that never goes back."""
        self.time = -math.inf
        """The same instant, on that other clock."""
        self.period = 0.0
        self.pace = Pace(SLOWEST)
        self.breaks = 0
        """Counts the gaps and the steps of the clock."""
        self.burst = 0.0
        """How long the stream pauses between its bursts; zero if it has none [s]."""
        self.adrift = False
        """Whether the last stamp was refused for being far from all before it."""
        self._raw = -math.inf
        self._odd, self._odd_run, self._refused = math.nan, 0, 0
        self._crowding = self._slew = 0.0
        self._group, self._group_before = 1, math.nan  # samples stamped together, and the stamp before them
        self._span = self._count = 0.0  # whose ratio is the period

    @property
    def stuck(self) -> bool:
        return self._refused > _PATIENCE or (self._refused > 1 and self._refused * self.period > 0.08)

    def place(self, stamp: float, duplicate: bool) -> bool:
        """Whether the sample is the next in time. A `duplicate` has the values of the one before."""
        gap, period = stamp - self._raw, self.period
        self.adrift = False
        if self._raw == -math.inf and math.isfinite(stamp):
            return self._accept(stamp, stamp)
        if (duplicate and stamp in (self._raw, self._odd)) or not math.isfinite(stamp):
            return self._refuse()
        if 0 <= gap < (_CROWDED * period or 1e-4):
            return self._crowded(stamp)
        if 0 < gap <= (_LONGEST_BURST if self.burst else _ODD * period or 2.0):
            return self._spaced(stamp)
        if -_ODD * period <= gap < 0:
            return self._refuse()
        return self._out_of_rhythm(stamp)

    def _crowded(self, stamp: float) -> bool:
        if self.stamp - stamp > self.period > 0 and stamp - self._raw > _RECEIPT:  # it has sped up
            self.period = self._span = stamp - self._raw
            self._count, self._group, self._group_before, self._crowding = 1.0, 1, math.nan, 0.0
            return self._spaced(stamp)
        self._crowding += 0.05 * (1 - self._crowding)
        if not self.period:
            self._crowding = 1.0
        if self._crowding > 0.3 and self.period:
            self.burst = self.burst or self.period
            if self.stamp - stamp > _LONGEST_BURST / 4:
                return self._refuse()
            self._group += 1
            return self._accept(stamp, self.stamp + self.period + self._slew)
        self._group += 1
        self._raw = stamp
        return self._accept(stamp, stamp) if self.period and stamp > self.stamp else self._refuse()

    def _spaced(self, stamp: float) -> bool:
        self._close_group()
        self._crowding *= 0.95
        if self._crowding < 0.3 or not self.period:
            self.burst = 0.0
            if stamp > self.stamp:
                return self._accept(stamp, stamp)
            self._raw = stamp
            return self._refuse()
        # The last message of a burst has waited least, so its stamp is the one to steer by.
        behind, self.burst = self._raw - self.stamp, max(stamp - self._raw, 0.9 * self.burst)
        if behind > 3 * self.period:
            self.stamp, behind = self._raw, 0.0
        self._slew = self.period * min(max(behind / (4 * self.burst + 10 * self.period), -0.2), 0.2)
        return self._accept(stamp, self.stamp + self.period + self._slew)

    def _out_of_rhythm(self, stamp: float) -> bool:
        since, first = stamp - self._odd, self._odd
        ahead, crowded = first - self._raw, 0 <= since < _CROWDED * self.period
        if crowded and 0 < ahead <= _LONGEST_BURST:
            self._close_group()
            self._group, self._crowding, self._slew, self.burst = 2, 1.0, 0.0, ahead
            return self._accept(stamp, self.stamp + 2 * self.period)
        self._odd, self._odd_run = stamp, self._odd_run + 1 if 0 < since <= 2.0 else 0
        if self._odd_run < (1 if ahead > 0 else 2):  # two late messages are no step back
            self.adrift = not abs(stamp - self._raw) <= stale_after(self.period)
            return self._refuse()
        gap, self.breaks = stamp - self.stamp, self.breaks + 1
        if not 0 < gap <= _LONGEST_GAP:
            self.shift += (_LONGEST_GAP if gap > 0 else 2 * stale_after(self.period)) - gap
        self._close_group()
        self._group_before = first
        self.pace.tick(max(first + self.shift, self.pace.time))
        return self._accept(stamp, stamp)

    def _close_group(self) -> None:
        span, group = self._raw - self._group_before, self._group
        if span > 0:
            if self._count > 30:  # a dropout is no change of rate
                span = min(span, 10 * group * self.period)
            self._span, self._count = 0.98 * self._span + span, 0.98 * self._count + group
            self.period = self._span / self._count
        self._group, self._group_before = 1, self._raw

    def _accept(self, raw: float, repaired: float) -> bool:
        self._raw, self.stamp, self.time = raw, repaired, repaired + self.shift
        self._odd, self._odd_run, self._refused = math.nan, 0, 0
        self.pace.tick(self.time)
        return True

    def _refuse(self) -> bool:
        self._refused += 1
        return False
