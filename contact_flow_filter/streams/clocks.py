"""How a wrench sensor's clock relates to the joints'.

The *lead* is how far the joints' newest stamp is ahead of a wrench's when that arrives. A steady lead is
either another clock, and then the streams are paired by arrival; or a delay on the way, and then the stamps
are right. A joint's torque decides, which the sensor measures too.
"""

import math
from collections import deque

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import Array

_BLOCK = 0.04  # [s] over which the lead is averaged
_JITTER = 0.002  # [s] of transport, besides a period of the joints
_TRANSPORT = -0.015, 0.03  # [s] a lead between these is at first put down to transport
_WINDOW = 0.5  # [s] of the two signals that are compared, and the largest lead that transport could make
_CLEARLY = 3.0  # ratio of two misfits that decides between them


def clocks() -> Array:
    return record(
        offset=0.0,  # added to a wrench's stamp, it gives the joints' stamp of the same instant
        known=False,
        lead=math.nan,  # the last steady one
        by_arrival=-1,  # until that is decided
        comparing=0,  # blocks for which the torques have been compared; zero if they are not
        breaks=0,
        leads=0,  # in this block, which has the next four
        total=0.0,
        least=0.0,
        most=0.0,
        start=-math.inf,
        last_mean=math.nan,
    )


@c.inner_kernel
def update(clocks: Record, joints: Record, wrenches: Record) -> bool:
    """Call it for each wrench, with both timelines. Returns whether those before it were placed wrongly."""
    lead, slack, offset = joints.stamp - wrenches.stamp, _JITTER + joints.period, clocks.offset
    if not math.isfinite(lead):
        return False
    expected = offset if math.isnan(clocks.lead) else clocks.lead
    if joints.breaks + wrenches.breaks != clocks.breaks:
        clocks.breaks = joints.breaks + wrenches.breaks
        if abs(lead - expected) > slack + joints.burst + wrenches.burst:
            clocks.known, clocks.leads, clocks.last_mean = False, 0, math.nan
    clocks.known |= abs(lead - expected) <= slack
    if not clocks.leads:
        clocks.start, clocks.total, clocks.least, clocks.most = wrenches.time, 0.0, lead, lead
    clocks.leads, clocks.total = clocks.leads + 1, clocks.total + lead
    clocks.least, clocks.most = min(clocks.least, lead), max(clocks.most, lead)
    if wrenches.time - clocks.start > max(_BLOCK, joints.burst, wrenches.burst):
        # Within a burst, only the last message arrives about when it was measured.
        _end_block(clocks, clocks.total / clocks.leads + (joints.burst - wrenches.burst) / 2, slack)
    return bool(abs(clocks.offset - offset) > slack)


@c.inner_kernel
def _end_block(clocks: Record, mean: float, slack: float) -> None:
    steady, clocks.last_mean, clocks.leads = abs(mean - clocks.last_mean) < slack, mean, 0
    if clocks.least - slack <= 0 <= clocks.most + slack and clocks.most - clocks.least < _WINDOW:
        clocks.offset, clocks.lead, clocks.known, clocks.by_arrival, clocks.comparing = 0.0, 0.0, True, 0, 0
    elif steady:
        if clocks.by_arrival < 0:
            clocks.by_arrival = not _TRANSPORT[0] < mean < _TRANSPORT[1]
        elif not clocks.known or abs(mean) > _WINDOW:  # a clock was set
            clocks.by_arrival, clocks.comparing = 1, 0
        clocks.lead += (mean - clocks.lead) * 0.1
        if not abs(mean - clocks.lead) < slack:
            clocks.lead = mean
        clocks.comparing = (clocks.comparing + 1) * (abs(mean) < _WINDOW)
        clocks.offset, clocks.known = clocks.lead * clocks.by_arrival, True


class Torques:
    """One joint's torque by each of the two sensors, kept while the clocks are `comparing`."""

    def __init__(self) -> None:
        self._torques: tuple[deque[tuple[float, float]], ...] = deque(maxlen=4096), deque(maxlen=4096)
        self._misfits = np.zeros(2)  # by stamps, and by arrival

    def add(self, from_wrench: bool, stamp: float, torque: float) -> None:
        self._torques[from_wrench].append((stamp, torque))

    def decide(self, clocks: Record) -> None:
        """Call it after each block. The verdict holds from the next."""
        lead = float(clocks.lead)
        for torques in self._torques:
            while torques and not 0 <= torques[-1][0] - torques[0][0] <= _WINDOW + abs(lead):
                torques.popleft()
        if min(map(len, self._torques)) < 8:
            return
        (joint_stamps, efforts), (stamps, moments) = (np.array(torques).T for torques in self._torques)
        instants = stamps + np.array([[0.0], [lead]])
        covered = ((instants >= joint_stamps[0]) & (instants <= joint_stamps[-1])).all(axis=0)
        if covered.sum() < 8:
            return
        errors = np.interp(instants[:, covered], joint_stamps, efforts) - moments[covered]
        width = max(len(errors[0]) // 25, 1)  # noise averages out, and a delay's error does not
        errors = errors[:, len(errors[0]) % width :].reshape(2, -1, width).mean(axis=2)
        self._misfits += 0.3 * (errors.var(axis=1) + 1e-4 - self._misfits)
        if self._misfits.max() > _CLEARLY * self._misfits.min():
            clocks.by_arrival = self._misfits.argmin()
