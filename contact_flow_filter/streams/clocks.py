"""How a wrench sensor's clock relates to the joints'."""

import math
from collections import deque

import numpy as np

from contact_flow_filter.streams.stamps import Timeline

_BLOCK = 0.04  # [s] over which the lead is averaged
_JITTER = 0.002  # [s] of transport, besides a period of the joints
_TRANSPORT = -0.015, 0.03  # [s] a lead between these is at first put down to transport
_WINDOW = 0.5  # [s] of the two signals that are compared, and the largest lead that transport could make
_CLEARLY = 3.0  # ratio of two misfits that decides between them


class Clocks:
    """The *lead* is how far the joints' newest stamp is ahead of a wrench's when that arrives.

    A steady lead is either another clock, and then the streams are paired by arrival; or a delay on the way,
    and then the stamps are right. A joint's torque decides, which the sensor measures too.
    """

    def __init__(self, joints: Timeline, wrenches: Timeline) -> None:
        self._joints, self._wrenches = joints, wrenches
        self.offset = 0.0
        """Added to a wrench's stamp, it gives the joints' stamp of the same instant."""
        self.known = False
        self.lead = math.nan
        """The last steady one."""
        self.comparing = False
        """Whether `add_torque` is wanted."""
        self._by_arrival: bool | None = None
        self._breaks = 0
        self._leads: list[float] = []
        self._block_start, self._last_mean = -math.inf, math.nan
        self._torques: tuple[deque[tuple[float, float]], ...] = deque(maxlen=4096), deque(maxlen=4096)
        self._misfits = np.zeros(2)  # by stamps, and by arrival

    def update(self) -> bool:
        """Call it for each wrench. Returns whether the wrenches before it were placed wrongly."""
        joints, wrenches, offset = self._joints, self._wrenches, self.offset
        lead, slack = joints.stamp - wrenches.stamp, _JITTER + joints.period
        if not math.isfinite(lead):
            return False
        expected = offset if math.isnan(self.lead) else self.lead
        if joints.breaks + wrenches.breaks != self._breaks:
            self._breaks = joints.breaks + wrenches.breaks
            if abs(lead - expected) > slack + joints.burst + wrenches.burst:
                self.known, self._leads, self._last_mean = False, [], math.nan
        self.known |= abs(lead - expected) <= slack
        if not self._leads:
            self._block_start = wrenches.time
        self._leads.append(lead)
        if wrenches.time - self._block_start > max(_BLOCK, joints.burst, wrenches.burst):
            self._end_block(slack)
        return abs(self.offset - offset) > slack

    def add_torque(self, from_wrench: bool, stamp: float, torque: float) -> None:
        """That joint's torque, as one of the two sensors has it."""
        self._torques[from_wrench].append((stamp, torque))

    def _end_block(self, slack: float) -> None:
        leads, self._leads = self._leads, []
        # Within a burst, only the last message arrives about when it was measured.
        mean = sum(leads) / len(leads) + (self._joints.burst - self._wrenches.burst) / 2
        steady, self._last_mean = abs(mean - self._last_mean) < slack, mean
        if min(leads) - slack <= 0 <= max(leads) + slack and max(leads) - min(leads) < _WINDOW:
            self.offset, self.lead, self.known, self._by_arrival = 0.0, 0.0, True, False
            self._compare(False)
        elif steady:
            if self._by_arrival is None:
                self._by_arrival = not _TRANSPORT[0] < mean < _TRANSPORT[1]
            elif not self.known or abs(mean) > _WINDOW:  # a clock was set
                self._by_arrival = True
                self._compare(False)
            self.lead += (mean - self.lead) * 0.1
            if not abs(mean - self.lead) < slack:
                self.lead = mean
            self._compare(abs(mean) < _WINDOW)
            self.offset, self.known = self.lead * self._by_arrival, True

    def _compare(self, wanted: bool) -> None:
        self.comparing = wanted
        if not wanted:
            self._misfits[:] = 0.0
            for torques in self._torques:
                torques.clear()
            return
        for torques in self._torques:
            while torques and not 0 <= torques[-1][0] - torques[0][0] <= _WINDOW + abs(self.lead):
                torques.popleft()
        if min(map(len, self._torques)) < 8:
            return
        (joint_stamps, efforts), (stamps, moments) = (np.array(torques).T for torques in self._torques)
        instants = stamps + np.array([[0.0], [self.lead]])
        covered = ((instants >= joint_stamps[0]) & (instants <= joint_stamps[-1])).all(axis=0)
        if covered.sum() < 8:
            return
        errors = np.interp(instants[:, covered], joint_stamps, efforts) - moments[covered]
        width = max(len(errors[0]) // 25, 1)  # noise averages out, and a delay's error does not
        errors = errors[:, len(errors[0]) % width :].reshape(2, -1, width).mean(axis=2)
        self._misfits += 0.3 * (errors.var(axis=1) + 1e-4 - self._misfits)
        if self._misfits.max() > _CLEARLY * self._misfits.min():
            self._by_arrival = bool(self._misfits.argmin())
