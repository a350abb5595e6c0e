"""From a driver's stamps to times that can be integrated over.

A stamp that breaks the rhythm is a hypothesis, and its sample is left out. If the next stamp returns to the
rhythm, it was a wrong one. If the next goes on from it, samples were lost or the clock was set. If the next
is almost the same, the messages were stamped on receipt, in a burst; they are then spread out at their mean
period.
"""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.streams.pace import pace, stale_after, tick
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import Array

SLOWEST = 40.0
"""The lowest rate of messages [Hz]."""
_ODD = 3.5  # periods between two stamps, beyond which the next stamp must bear the second out
_CROWDED = 0.25  # periods between two stamps of one burst
_RECEIPT = 2e-4  # [s] the most that it takes to receive a message
_LONGEST_BURST = 0.1  # [s]
_LONGEST_GAP = 10.0  # [s] a longer one may be a step of the clock, and counts as this long
_PATIENCE = 20  # refused stamps in a row that mean broken stamps
_REFUSED = math.nan


def timeline() -> Array:
    return record(
        stamp=-math.inf,  # of the last sample that was placed, as repaired, on the driver's clock
        shift=0.0,  # from that clock to one that never goes back
        time=-math.inf,  # the same instant, on that other clock
        period=0.0,
        pace=pace(SLOWEST),
        breaks=0,  # counts the gaps and the steps of the clock
        burst=0.0,  # [s] for which the stream pauses between its bursts; zero if it has none
        adrift=False,  # whether the last stamp was refused for being far from all before it
        raw=-math.inf,
        odd=math.nan,
        odd_run=0,
        refused=0,
        crowding=0.0,
        slew=0.0,
        group=1,  # samples stamped together
        group_before=math.nan,  # the stamp before them
        span=0.0,  # over the count, it is the period
        count=0.0,
    )


@c.inner_kernel
def stuck(line: Record) -> bool:
    return bool(line.refused > _PATIENCE or (line.refused > 1 and line.refused * line.period > 0.08))


@c.kernel
def place(line: Record, stamp: float, duplicate: bool) -> bool:
    """Whether the sample is the next in time. A `duplicate` has the values of the one before."""
    line.adrift = False
    repaired = _repaired(line, stamp, duplicate)
    if math.isnan(repaired):
        line.refused += 1
        return False
    line.raw, line.stamp, line.time = stamp, repaired, repaired + line.shift
    line.odd, line.odd_run, line.refused = math.nan, 0, 0
    tick(line.pace, line.time)
    return True


@c.inner_kernel
def _repaired(line: Record, stamp: float, duplicate: bool) -> float:
    gap, period = stamp - line.raw, line.period
    if line.raw == -math.inf and math.isfinite(stamp):
        return stamp
    if (duplicate and stamp in (line.raw, line.odd)) or not math.isfinite(stamp) or -_ODD * period <= gap < 0:
        return _REFUSED
    if 0 <= gap < (_CROWDED * period if period else 1e-4):
        if not (line.stamp - stamp > period > 0 and gap > _RECEIPT):
            return _crowded(line, stamp)
        line.period = line.span = gap  # it has sped up
        line.count, line.group, line.group_before, line.crowding = 1.0, 1, math.nan, 0.0
    elif not 0 < gap <= (_LONGEST_BURST if line.burst else _ODD * period if period else 2.0):
        return _out_of_rhythm(line, stamp)
    return _spaced(line, stamp)


@c.inner_kernel
def _crowded(line: Record, stamp: float) -> float:
    line.crowding += (0.05 if line.period else 1.0) * (1 - line.crowding)
    if line.crowding > 0.3 and line.period:
        line.burst = line.burst if line.burst else line.period
        if line.stamp - stamp > _LONGEST_BURST / 4:
            return _REFUSED
        line.group += 1
        return float(line.stamp + line.period + line.slew)
    line.group, line.raw = line.group + 1, stamp
    return stamp if line.period and stamp > line.stamp else _REFUSED


@c.inner_kernel
def _spaced(line: Record, stamp: float) -> float:
    _close_group(line)
    line.crowding *= 0.95
    if line.crowding < 0.3 or not line.period:
        line.burst, line.raw = 0.0, stamp
        return stamp if stamp > line.stamp else _REFUSED
    # The last message of a burst has waited least, so its stamp is the one to steer by.
    behind, line.burst = line.raw - line.stamp, max(stamp - line.raw, 0.9 * line.burst)
    if behind > 3 * line.period:
        line.stamp, behind = line.raw, 0.0
    line.slew = line.period * min(max(behind / (4 * line.burst + 10 * line.period), -0.2), 0.2)
    return float(line.stamp + line.period + line.slew)


@c.inner_kernel
def _out_of_rhythm(line: Record, stamp: float) -> float:
    since, first = stamp - line.odd, line.odd
    ahead, crowded = first - line.raw, 0 <= since < _CROWDED * line.period
    if crowded and 0 < ahead <= _LONGEST_BURST:
        _close_group(line)
        line.group, line.crowding, line.slew, line.burst = 2, 1.0, 0.0, ahead
        return float(line.stamp + 2 * line.period)
    line.odd, line.odd_run = stamp, line.odd_run + 1 if 0 < since <= 2.0 else 0
    if line.odd_run < (1 if ahead > 0 else 2):  # two late messages are no step back
        line.adrift = not abs(stamp - line.raw) <= stale_after(line.period)
        return _REFUSED
    gap, line.breaks = stamp - line.stamp, line.breaks + 1
    if not 0 < gap <= _LONGEST_GAP:
        line.shift += (_LONGEST_GAP if gap > 0 else 2 * stale_after(line.period)) - gap
    _close_group(line)
    line.group_before = first
    tick(line.pace, max(first + line.shift, line.pace.time))
    return stamp


@c.inner_kernel
def _close_group(line: Record) -> None:
    span, group = line.raw - line.group_before, line.group
    if span > 0:
        if line.count > 30:  # a dropout is no change of rate
            span = min(span, 10 * group * line.period)
        line.span, line.count = 0.98 * line.span + span, 0.98 * line.count + group
        line.period = line.span / line.count
    line.group, line.group_before = 1, line.raw
