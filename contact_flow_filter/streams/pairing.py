"""A wrench sensor's stream, brought to the instants of the joint states."""

import math
from collections import deque

import numpy as np

from contact_flow_filter.streams import faults
from contact_flow_filter.streams.clocks import Clocks
from contact_flow_filter.streams.joints import JointStream
from contact_flow_filter.streams.wrench import WrenchStream
from contact_flow_filter.values import Array, Fault

_SILENT_SENSOR = 0.1  # [s] for which one sensor may never have changed while the other dithers


class PairedWrench:
    def __init__(
        self, said: faults.WrenchFaults, channels: slice, to_support: Array, joints: JointStream,
        shared: tuple[int, Array],
    ) -> None:  # fmt: skip
        """`to_support` takes a reading to its channels. `shared` is a joint whose torque the sensor bears
        too, and the row that takes those channels to it."""
        self.said, self.channels, self.to_support, self._joints = said, channels, to_support, joints
        self.shared_joint, self._to_joint = shared[0], shared[1] @ to_support
        self.stream = WrenchStream(said)
        self.clocks = Clocks(joints.timeline, self.stream.timeline)
        self.samples: deque[tuple[float, Array]] = deque(maxlen=2048)
        """On the joints' clock."""
        self._heard = self.tared = self.broke = -math.inf
        """When the last message, tare and break came."""

    @property
    def notes(self) -> list[str]:
        notes = [self.said.bursts] if self.stream.timeline.burst else []
        return notes + [self.said.other_clock(-offset) for offset in [self.clocks.offset] if offset]

    def add(self, stamp: float, wrench: Array, touched: bool) -> tuple[bool, Array | None]:
        """Whether the samples before it cannot be continued; and the variances that a tare adds."""
        stream, clocks, samples, timeline = self.stream, self.clocks, self.samples, self._joints.timeline
        self._heard = now = timeline.time
        if (restored := stream.add(stamp, wrench, touched)) is None:
            return False, None
        stamp = stream.timeline.stamp
        broken = clocks.update() or stream.jumped or not clocks.known
        if clocks.comparing:
            clocks.add_torque(True, stamp, self._to_joint @ restored)
        time = stamp + clocks.offset + timeline.shift
        if broken or (samples and not 0 < time - samples[-1][0] <= stream.stale_after):
            samples.clear()
            self.broke = now
        samples.append((time, restored))
        if not stream.tared:
            return broken, None
        self.tared = now
        return broken, self.to_support**2 @ (3 * stream.noise) ** 2

    def around(self, time: float) -> tuple[Array, Array, float] | None:
        """The readings before and after a time that is not beyond the last, and its share of the way."""
        samples = self.samples
        while len(samples) > 1 and samples[1][0] <= time:
            samples.popleft()
        (start, before), (end, after) = samples[0], samples[len(samples) > 1]
        return (
            None if time < start else (before, after, (time - start) / (end - start) if end > start else 0.0)
        )

    def fault(self, started: float, patience: float) -> Fault | None:
        """`started` is when the first joint state came."""
        joints, stream, clocks = self._joints, self.stream, self.clocks
        time = joints.timeline.time
        if time - self._heard > patience and time - started > patience:
            # After a gap in the joint states, the wrench gets its time to come too.
            return self.said.missing if time - joints.resumed > patience else faults.SETTLING
        if fault := stream.fault():
            return fault
        if clocks.lead - clocks.offset > patience - 0.01:
            return self.said.late(clocks.lead)
        if time - started > _SILENT_SENSOR and joints.has_efforts and joints.dithers != stream.dithers:
            if joints.dithers and not stream.has_changed and stream.period:
                return self.said.frozen
            if stream.dithers and not joints.has_changed:
                return faults.FROZEN_EFFORTS
        return None

    def spoilt(self) -> Array:
        """Which of its channels a dead axis reaches."""
        return np.array(
            abs(self.to_support) @ (self.stream.dead >> np.arange(len(self.to_support)) & 1) > 0.01
        )
