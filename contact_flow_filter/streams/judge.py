"""The one place that judges the streams, and brings what is left of them to common instants."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Settings
from contact_flow_filter.streams import faults
from contact_flow_filter.streams.clocks import Clocks
from contact_flow_filter.streams.joints import JointStream
from contact_flow_filter.streams.wrench import WrenchStream
from contact_flow_filter.values import WRENCH, Array, Fault

_SPARE = 2  # channels that may be dropped, as long as the base's three forces feel every push
_AFTER_TARE = 0.1  # [s]
_MOMENT = 1.0  # [s] a trouble that lasts longer is not passing
_SILENT_SENSOR = 0.1  # [s] for which one sensor may never have changed while the other dithers


class Sample(NamedTuple):
    time: float
    """On a clock that never goes back."""
    position: Array
    velocity: Array
    measured: Array
    """What drives the arm: the support's wrench on it, about the sensor, then the joint torques."""
    after_break: bool
    """Whether nothing can be integrated from the sample before to this one."""


class Judge:
    """A joint sample waits for the next wrench, which is then interpolated: holding it would be a delay."""

    def __init__(self, arm: Arm, settings: Settings) -> None:
        sensor = arm.with_sensor_pose(settings).wrench_sensor
        pose = pose_from(np.array(sensor.xyz), np.array(sensor.rpy))
        # The support's wrench on the arm is the opposite of the load on the sensor.
        self._to_support = -sensor.sign * np.kron(np.eye(2), pose[:3, :3])
        self._effort_sign, self._use_wrench = float(settings.effort_sign), settings.use_base_wrench
        self._count = arm.joint_count
        self._first_axis = _first_axis(arm, pose[:3, 3]) @ self._to_support
        self.joints, self.wrench = JointStream(arm, settings), WrenchStream()
        self.clocks = Clocks(self.joints.timeline, self.wrench.timeline)
        self._wrenches: deque[tuple[float, Array]] = deque(maxlen=2048)
        self._no_wrench, self._dead = np.zeros(WRENCH), (0, 0)
        self._started = self._troubled = math.inf
        self._heard = self._tared = self._given = self._wrench_broke = -math.inf
        self.dropped: Fault | None = None
        """What is wrong with the channels that are not `live`."""
        self._fatal, self._broken = False, True
        self.time = -math.inf
        """Of the newest joint sample, on the clock of the `Sample`s."""
        self.live = np.arange(WRENCH + self._count) >= WRENCH * (not self._use_wrench)
        """Which of the measured channels can be believed. A change makes a new array."""
        self.bias_doubt: Array | None = None
        """The variances that tares have added to the wrench's bias. Whoever takes them sets it to None."""

    @property
    def patience(self) -> float:
        """How far the newest `Sample` may be behind `time` [s]."""
        joints, wrench = self.joints, self.wrench
        waiting = joints.timeline.burst + wrench.timeline.burst
        return max(joints.stale_after, wrench.stale_after) + waiting

    @property
    def notes(self) -> list[str]:
        """What is amiss, although the streams can be used."""
        if self.dropped and not self._fatal:
            return [f"{self.dropped.message} Meanwhile the other channels are used.", *self.repairs]
        return self.repairs

    @property
    def repairs(self) -> list[str]:
        notes = self.joints.notes
        if self.wrench.timeline.burst:
            notes.append("The base wrench is stamped in bursts, and is spread out evenly.")
        if offset := self.clocks.offset:
            notes.append(
                f"The base wrench's clock is {-offset:+.2f} s off, so it is paired by arrival. "
                "Synchronise the clocks."
            )
        return notes

    def add_wrench(self, stamp: float, wrench: Array, touched: bool) -> None:
        """The base sensor's reading, in its own frame. `touched` is the present belief."""
        if not self._use_wrench:
            return
        stream, clocks, wrenches = self.wrench, self.clocks, self._wrenches
        self._heard = self.time
        if (restored := stream.add(stamp, wrench, touched)) is None:
            return
        stamp = stream.timeline.stamp
        if clocks.update() or stream.jumped or not clocks.known:
            wrenches.clear()
            self._broken, self._wrench_broke = True, self.time
        if clocks.comparing:
            clocks.add_torque(True, stamp, self._first_axis @ restored)
        if stream.tared:
            self._tared = self.time
            doubt = self._to_support**2 @ (3 * stream.noise) ** 2
            self.bias_doubt = doubt if self.bias_doubt is None else self.bias_doubt + doubt
        time = stamp + clocks.offset + self.joints.timeline.shift
        if wrenches and not 0 < time - wrenches[-1][0] <= stream.stale_after:
            wrenches.clear()
            self._wrench_broke = self.time
        wrenches.append((time, restored))

    def add_joints(
        self, stamp: float, position: Array, effort: Array, velocity: Array | None
    ) -> Fault | None:
        """The fault, if the streams are of no use at present. If there is none, take what is `ready`."""
        joints = self.joints
        fault = joints.add(stamp, position, effort, velocity)
        self.time = joints.timeline.time
        if self._started == math.inf and self.time > -math.inf:
            self._started = self.time
        if self.clocks.comparing:
            self.clocks.add_torque(False, joints.timeline.stamp, self._effort_sign * effort[0])
        if (joints.dead, self.wrench.dead) != self._dead:
            self._drop_channels()
        if self._use_wrench and (not fault or fault.passing):
            fault = self._wrench_fault() or fault
        if self._fatal and (not fault or fault.passing):
            fault = self.dropped
        if fault and not fault.passing:
            joints.samples.clear()
            self._troubled = math.inf
        return fault

    def ready(self) -> Iterator[Sample]:
        """Each joint sample that is complete."""
        samples, wrenches, count = self.joints.samples, self._wrenches, self._count
        while samples and (not self._use_wrench or (wrenches and samples[0][0] <= wrenches[-1][0])):
            time, sample, first = samples.popleft()
            before = after = self._no_wrench
            share, gap = 0.0, time - self._given
            self._broken |= first
            if self._use_wrench:
                while len(wrenches) > 1 and wrenches[1][0] <= time:
                    wrenches.popleft()
                (start, before), (end, after) = wrenches[0], wrenches[min(1, len(wrenches) - 1)]
                if time < start:
                    continue
                share = (time - start) / (end - start) if end > start else 0.0
            if gap <= 0:
                continue
            broken = self._broken or gap > self.joints.stale_after
            self._given, self._broken = time, False
            measured = _drive(self._to_support, before, after, share, self._effort_sign, sample)
            yield Sample(time, sample[:count], sample[count : 2 * count], measured, broken)

    def unsettled(self, settled: bool) -> Fault | None:
        """The fault of a caller that is not `settled`, or whose samples are old. If it lasts, its cause."""
        time = self.time
        if time - self._tared < _AFTER_TARE:
            return faults.BIAS_STEP
        if settled and (time - self._given < 0.04 or time - self._given <= self.patience):
            self._troubled = math.inf
            return None
        self._troubled = min(self._troubled, time)
        if time - self._troubled < _MOMENT:
            return faults.SETTLING
        if self._use_wrench and not self.clocks.known:
            return faults.WRENCH_CLOCK
        return faults.ERRATIC_WRENCH if time - self._wrench_broke < _MOMENT else faults.ERRATIC_JOINTS

    def _wrench_fault(self) -> Fault | None:
        time, wrench, clocks = self.time, self.wrench, self.clocks
        if time - self._heard > 0.04 and time - max(self._heard, self._started) > self.patience:
            # After a gap in the joint states, the wrench gets its time to come too.
            return faults.NO_WRENCH if time - self.joints.resumed > self.patience else faults.SETTLING
        if fault := wrench.fault():
            return fault
        if clocks.lead - clocks.offset > 0.03 and clocks.lead - clocks.offset > self.patience - 0.01:
            return faults.late_wrench(clocks.lead)
        if time - self._started > _SILENT_SENSOR:
            if self.joints.dithers and not wrench.dithers and not wrench.has_changed and wrench.period:
                return faults.FROZEN_WRENCH
            if wrench.dithers and not self.joints.dithers and not self.joints.has_changed:
                return faults.FROZEN_EFFORTS
        return None

    def _drop_channels(self) -> None:
        efforts, axes = self._dead = self.joints.dead, self.wrench.dead
        dead_axes = axes >> np.arange(WRENCH) & 1
        spoilt = abs(self._to_support) @ dead_axes > 0.01
        self.live = np.append(~spoilt & self._use_wrench, efforts >> np.arange(self._count) & 1 == 0)
        self.dropped = self.wrench.dead_fault() if axes else self.joints.dead_fault() if efforts else None
        suffice = self.live[:3].all() and np.sum(~self.live) <= _SPARE
        self._fatal, self._broken = bool(self.dropped and not suffice), True


def _first_axis(arm: Arm, about: Array) -> Array:
    """The row that takes the support's wrench, about a point, to the first joint's torque."""
    pose, twist = arm.chain.placements[0], arm.chain.twists[0]
    slide, turn = pose[:3, :3] @ twist[:3], pose[:3, :3] @ twist[3:]
    return np.append(slide + np.cross(turn, about - pose[:3, 3]), turn)


@c.kernel
def _drive(to_support: Array, before: Array, after: Array, share: float, sign: float, sample: Array) -> Array:
    joints = len(sample) // 3
    measured = np.zeros(WRENCH + joints)
    for i in range(WRENCH):
        for k in range(WRENCH):
            measured[i] += to_support[i, k] * (before[k] + share * (after[k] - before[k]))
    for j in range(joints):
        measured[WRENCH + j] = sign * sample[2 * joints + j]
    return measured
