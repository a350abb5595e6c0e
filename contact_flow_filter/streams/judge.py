"""The one place that judges the streams, and brings what is left of them to common instants."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import measured_channels
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Settings
from contact_flow_filter.streams import faults
from contact_flow_filter.streams.joints import JointStream
from contact_flow_filter.streams.pairing import PairedWrench
from contact_flow_filter.values import WRENCH, Array, Fault

_SPARE = 2  # channels that may be dropped, as long as the base's three forces feel every push
_AFTER_TARE = 0.1  # [s]
_MOMENT = 1.0  # [s] a trouble that lasts longer is not passing


class Sample(NamedTuple):
    time: float
    """On a clock that never goes back."""
    position: Array
    velocity: Array
    measured: Array
    """What drives each of `all_channels`: a wrench is its support's, about its sensor. Zero if unmeasured."""
    after_break: bool
    """Whether nothing can be integrated from the sample before to this one."""


class Judge:
    """A joint sample waits for each sensor's next wrench, which is interpolated: holding it is a delay."""

    def __init__(self, arm: Arm, settings: Settings) -> None:
        self._effort_sign, self._count = float(settings.effort_sign), arm.joint_count
        self.joints = JointStream(arm, settings)
        self.base = _base(arm, settings, self.joints) if settings.use_base_wrench else None
        self.wrist = None if arm.wrist_pose is None else _wrist(arm, settings, self.joints)
        self._wrenches = [sensor for sensor in (self.base, self.wrist) if sensor]
        self._dead = [0] * (1 + len(self._wrenches))
        self._started = self._troubled = math.inf
        self._given = -math.inf
        self.dropped: Fault | None = None
        """What is wrong with the measured channels that are not `live`."""
        self._fatal, self._broken = False, True
        self.time = -math.inf
        """Of the newest joint sample, on the clock of the `Sample`s."""
        self._measured = self.live = measured_channels(arm, settings)
        """Which of `all_channels` are measured, and can be believed. A change makes a new array."""

    @property
    def patience(self) -> float:
        """How far the newest `Sample` may be behind `time` [s]."""
        stale, burst = self.joints.stale_after, 0.0
        for sensor in self._wrenches:
            stale, burst = max(stale, sensor.stream.stale_after), max(burst, sensor.stream.timeline.burst)
        return stale + burst + self.joints.timeline.burst

    @property
    def periods(self) -> tuple[float, float, float]:
        """Of the base's, the joints' and the wrist's values [s]; zero where they are the samples' own."""
        base, wrist = self.base, self.wrist
        return base.stream.period if base else 0.0, 0.0, wrist.stream.period if wrist else 0.0

    @property
    def notes(self) -> list[str]:
        """What is amiss, although the streams can be used."""
        if self.dropped and not self._fatal:
            return [f"{self.dropped.message} Meanwhile the other channels are used.", *self.repairs]
        return self.repairs

    @property
    def repairs(self) -> list[str]:
        return self.joints.notes + [note for sensor in self._wrenches for note in sensor.notes]

    def add_wrench(self, sensor: PairedWrench, stamp: float, wrench: Array, touched: bool) -> Array | None:
        """A reading in its sensor's frame. `touched` is the present belief.

        If it is a tare, returns the variances which that adds to the sensor's biases.
        """
        broken, doubt = sensor.add(stamp, wrench, touched)
        self._broken |= broken
        return doubt

    def add_joints(
        self, stamp: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Fault | None:
        """The fault, if the streams are of no use at present. If there is none, take what is `ready`."""
        joints = self.joints
        fault = joints.add(stamp, position, effort, velocity)
        self.time = joints.timeline.time
        if self._started == math.inf and self.time > -math.inf:
            self._started = self.time
        dead = [joints.dead]
        for sensor in self._wrenches:
            dead.append(sensor.stream.dead)
            if sensor.clocks.comparing and joints.has_efforts and effort is not None:
                torque = self._effort_sign * effort[sensor.shared_joint]
                sensor.clocks.add_torque(False, joints.timeline.stamp, torque)
            if not fault or fault.passing:
                fault = sensor.fault(self._started, self.patience) or fault
        if dead != self._dead:
            self._drop_channels(dead)
        if self._fatal and (not fault or fault.passing):
            fault = self.dropped
        if fault and not fault.passing:
            joints.samples.clear()
            self._troubled = math.inf
        return fault

    def ready(self) -> Iterator[Sample]:
        """Each joint sample that is complete."""
        samples, count, until = self.joints.samples, self._count, math.inf
        for sensor in self._wrenches:
            until = min(until, sensor.samples[-1][0] if sensor.samples else -math.inf)
        while samples and samples[0][0] <= until:
            time, sample, first = samples.popleft()
            measured, gap = np.zeros(len(self.live)), time - self._given
            self._broken |= first
            for sensor in self._wrenches:
                if not (around := sensor.around(time)):
                    gap = 0.0
                    break
                _interpolate(measured[sensor.channels], sensor.to_support, *around)
            if gap <= 0:
                continue
            broken = self._broken or gap > self.joints.stale_after
            self._given, self._broken = time, False
            np.multiply(sample[2 * count :], self._effort_sign, measured[WRENCH : WRENCH + count])
            yield Sample(time, sample[:count], sample[count : 2 * count], measured, broken)

    def unsettled(self, settled: bool) -> Fault | None:
        """The fault of a caller that is not `settled`, or whose samples are old. If it lasts, its cause."""
        time = self.time
        for sensor in self._wrenches:
            if time - sensor.tared < _AFTER_TARE:
                return sensor.said.tared
        if settled and (time - self._given < 0.04 or time - self._given <= self.patience):
            self._troubled = math.inf
            return None
        self._troubled = min(self._troubled, time)
        if time - self._troubled < _MOMENT:
            return faults.SETTLING
        for sensor in self._wrenches:
            if not sensor.clocks.known:
                return sensor.said.unsteady_clock
            if time - sensor.broke < _MOMENT:
                return sensor.said.erratic
        return faults.ERRATIC_JOINTS

    def _drop_channels(self, dead: list[int]) -> None:
        self._dead, self.live = dead, self._measured.copy()
        self.live[WRENCH : WRENCH + self._count] &= self.joints.dead >> np.arange(self._count) & 1 == 0
        self.dropped = self.joints.dead_fault() if self.joints.dead else None
        for sensor in reversed(self._wrenches):
            self.live[sensor.channels] = ~sensor.spoilt()
            self.dropped = sensor.stream.dead_fault() if sensor.stream.dead else self.dropped
        # The arm's own sensors feel the tool too, so the wrist's axes are spare.
        lost = (self._measured & ~self.live)[: WRENCH + self._count].sum()
        suffice = not lost or (lost <= _SPARE and self.live[:3].all() and self.joints.has_efforts)
        self._fatal, self._broken = not suffice, True


def _base(arm: Arm, settings: Settings, joints: JointStream) -> PairedWrench:
    sensor = arm.with_sensor_pose(settings).wrench_sensor
    pose, first = pose_from(np.array(sensor.xyz), np.array(sensor.rpy)), arm.chain.placements[0].copy()
    first[:3, 3] -= pose[:3, 3]
    # The support's wrench is the opposite of the load on the sensor.
    to_support = -sensor.sign * np.kron(np.eye(2), pose[:3, :3])
    shared = 0, pin.SE3(first).action @ arm.chain.twists[0]
    return PairedWrench(faults.BASE, slice(0, WRENCH), to_support, joints, shared)


def _wrist(arm: Arm, settings: Settings, joints: JointStream) -> PairedWrench:
    first, to_support = WRENCH + arm.joint_count, -settings.wrist_sensor.sign * np.eye(WRENCH)
    shared = -1, pin.SE3(arm.wrist_pose).actionInverse @ arm.chain.twists[-1]
    return PairedWrench(faults.WRIST, slice(first, first + WRENCH), to_support, joints, shared)


@c.kernel
def _interpolate(measured: Array, to_support: Array, before: Array, after: Array, share: float) -> None:
    for i in range(WRENCH):
        for k in range(WRENCH):
            measured[i] += to_support[i, k] * (before[k] + share * (after[k] - before[k]))
