"""The rate of a stream, its gaps, and whether it has stopped."""

import math
import time

from contact_flow_filter.streams.pace import paced, stale_after


class Meter:
    """Staleness goes by arrival time, since stamps may be on any clock. Drops go by stamps."""

    def __init__(self) -> None:
        self.dropped = 0
        self._count = 0
        self._period = 0.0
        self._stamp = math.nan
        self._arrival = -math.inf

    def tick(self, stamp: float) -> None:
        gap, self._stamp, self._arrival = stamp - self._stamp, stamp, time.monotonic()
        self._count += 1
        if 0 < gap < 60.0:
            if gap >= 1.6 * self._period > 0:
                self.dropped += round(gap / self._period) - 1
                self._period *= 1.001  # the driver may have slowed down for good
            else:
                self._period = paced(self._period, gap)

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._arrival > stale_after(self._period)

    def figures(self, name: str, seconds: float) -> dict[str, str]:
        rate, self._count = self._count / seconds, 0
        return {f"{name} rate [Hz]": f"{rate:.0f}", f"{name} dropped": str(self.dropped)}
