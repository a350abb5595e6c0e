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
from contact_flow_filter.streams import faults, pairing
from contact_flow_filter.streams.joints import DIFFERENCED, FIRST, TIME, JointStream
from contact_flow_filter.streams.pace import stale_after
from contact_flow_filter.streams.pairing import PairedWrench
from contact_flow_filter.values import WRENCH, Array, Fault

_SPARE = 2  # channels that may be dropped, as long as the base's three forces feel every push
_AFTER_TARE = 0.1  # [s]
_MOMENT = 1.0  # [s] a trouble that lasts longer is not passing


class Sample(NamedTuple):
    """Its arrays are overwritten by the next."""

    time: float
    """On a clock that never goes back."""
    position: Array
    velocity: Array
    measured: Array
    """What drives each of `all_channels`: a wrench is its support's, about its sensor. Zero if unmeasured."""
    differenced: bool
    """Whether the velocities are made from the positions."""
    after_break: bool
    """Whether nothing can be integrated from the sample before to this one."""
    followed: bool
    """Whether the next is complete too, as when a slower sensor's value has come."""


class Judge:
    """A joint sample waits for each sensor's next wrench, which is interpolated: holding it is a delay."""

    def __init__(self, arm: Arm, settings: Settings) -> None:
        self._effort_sign, self._count = float(settings.effort_sign), arm.joint_count
        self.joints = JointStream(arm, settings)
        places = [_base] * settings.use_base_wrench + [_wrist] * (arm.wrist_pose is not None)
        self._sensors = np.repeat(pairing.sensor(), len(places))
        self._wrenches = [
            place(arm, settings, self._sensors[k : k + 1], self.joints.record)
            for k, place in enumerate(places)
        ]
        self.base = self._wrenches[0] if settings.use_base_wrench else None
        self.wrist = None if arm.wrist_pose is None else self._wrenches[-1]
        self._dead, self._started, self._troubled, self._given = 0, math.inf, math.inf, -math.inf
        self._tared: tuple[float, Fault | None] = -math.inf, None
        self.dropped: Fault | None = None
        """What is wrong with the measured channels that are not `live`."""
        self._fatal = False
        self.time = self.stamp = -math.inf
        """Of the newest joint sample: on the clock of the `Sample`s, and as repaired on the driver's."""
        self.patience = stale_after(0.0)
        """How far the newest `Sample` may be behind `time` [s]."""
        self.periods = np.zeros(3)
        """Of the base's, the joints' and the wrist's values [s]; zero where they are the samples' own."""
        self._measured = self.live = measured_channels(arm, settings)
        """Which of `all_channels` are measured, and can be believed. A change makes a new array."""
        self._sample = np.zeros(self._count), np.zeros(self._count), np.zeros(len(self.live))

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
        if (doubt := sensor.add(stamp, wrench, touched)) is not None:
            self._tared = self.time, sensor.said.tared
        return doubt

    def add_joints(
        self, stamp: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Fault | None:
        """The fault, if the streams are of no use at present. If there is none, take what is `ready`."""
        joints = self.joints
        fault = joints.add(stamp, position, effort, velocity)
        self.time, self.stamp, self._started, self.patience, dead, troubled, trouble = _look(
            joints.record, self._sensors, self._started, self.periods
        )
        for sensor in self._wrenches:
            if sensor.torques and joints.has_efforts and effort is not None:
                sensor.torques.add(False, self.stamp, self._effort_sign * effort[sensor.shared_joint])
        if trouble and (not fault or fault.passing):
            fault = self._wrenches[troubled].fault(trouble)
        if dead != self._dead:
            self._drop_channels(dead)
        if self._fatal and (not fault or fault.passing):
            fault = self.dropped
        if fault and not fault.passing:
            joints.state.oldest = joints.state.end
            self._troubled = math.inf
        return fault

    def ready(self) -> Iterator[Sample]:
        """Each joint sample that is complete."""
        joints, sample, more = self.joints, self._sample, True
        while more:
            time, differenced, broken, more = _next(
                joints.record, joints.queue, self._sensors, self._given, self._effort_sign, *sample
            )
            if time > self._given:
                self._given = time
                yield Sample(time, *sample, differenced, broken, more)

    def unsettled(self, settled: bool) -> Fault | None:
        """The fault of a caller that is not `settled`, or whose samples are old. If it lasts, its cause."""
        time = self.time
        if time - self._tared[0] < _AFTER_TARE:
            return self._tared[1]
        if settled and (time - self._given < 0.04 or time - self._given <= self.patience):
            self._troubled = math.inf
            return None
        self._troubled = min(self._troubled, time)
        if time - self._troubled < _MOMENT:
            return faults.SETTLING
        for sensor in self._wrenches:
            if not sensor.state.clocks.known:
                return sensor.said.unsteady_clock
            if time - sensor.state.broke < _MOMENT:
                return sensor.said.erratic
        return faults.ERRATIC_JOINTS

    def _drop_channels(self, dead: int) -> None:
        self._dead, self.live = dead, self._measured.copy()
        self.live[WRENCH : WRENCH + self._count] &= self.joints.state.dead >> np.arange(self._count) & 1 == 0
        self.dropped = self.joints.dead_fault()
        for sensor in reversed(self._wrenches):
            self.live[sensor.channels] = ~sensor.spoilt()
            self.dropped = sensor.dead_fault() or self.dropped
        # The arm's own sensors feel the tool too, so the wrist's axes are spare.
        lost = (self._measured & ~self.live)[: WRENCH + self._count].sum()
        suffice = not lost or (lost <= _SPARE and self.live[:3].all() and self.joints.has_efforts)
        self._fatal, self.joints.state.interrupted = not suffice, True


def _base(arm: Arm, settings: Settings, record: Array, joints: Array) -> PairedWrench:
    sensor = arm.with_sensor_pose(settings).wrench_sensor
    pose, first = pose_from(np.array(sensor.xyz), np.array(sensor.rpy)), arm.chain.placements[0].copy()
    first[:3, 3] -= pose[:3, 3]
    # The support's wrench is the opposite of the load on the sensor.
    record["to_support"] = -sensor.sign * np.kron(np.eye(2), pose[:3, :3])
    shared = 0, pin.SE3(first).action @ arm.chain.twists[0]
    return PairedWrench(faults.BASE, record, joints, shared)


def _wrist(arm: Arm, settings: Settings, record: Array, joints: Array) -> PairedWrench:
    record["first_channel"], record["to_support"] = (
        WRENCH + arm.joint_count,
        -settings.wrist_sensor.sign * np.eye(WRENCH),
    )
    shared = -1, pin.SE3(arm.wrist_pose).actionInverse @ arm.chain.twists[-1]
    return PairedWrench(faults.WRIST, record, joints, shared)


@c.kernel
def _look(
    record: Array, sensors: Array, started: float, periods: Array
) -> tuple[float, float, float, float, int, int, int]:
    """The time and the stamp; when the first joint state came; the patience; a bit for each dead channel;
    and the wrench sensor with the gravest trouble, and that trouble."""
    joints = record[0]
    line, stale, burst, dead = joints.timeline, joints.stale_after, 0.0, joints.dead
    started = line.time if started == math.inf and line.time > -math.inf else started
    for k in range(len(sensors)):
        stream = sensors[k].stream
        stale, burst = max(stale, stale_after(stream.period)), max(burst, stream.timeline.burst)
        periods[2 * (sensors[k].first_channel > 0)], dead = stream.period, dead << WRENCH | stream.dead
    patience, troubled, trouble = stale + burst + line.burst, 0, faults.NONE
    for k in range(len(sensors)):
        found = pairing.trouble(sensors[k], joints, started, patience)
        if found and trouble in (faults.NONE, faults.PASSING, faults.OVERDUE):
            troubled, trouble = k, found
    return line.time, line.stamp, started, patience, dead, troubled, trouble


@c.kernel
def _next(
    record: Array, queue: Array, sensors: Array, given: float, effort_sign: float, position: Array,
    velocity: Array, measured: Array,
) -> tuple[float, bool, bool, bool]:  # fmt: skip
    """Take the oldest joint sample, if it is complete. Returns its time, or minus infinity if it is of no
    use; whether it is differenced; whether it follows a break; and whether another may be complete."""
    joints = record[0]
    row, count, until = queue[joints.oldest % len(queue)], len(position), math.inf
    for k in range(len(sensors)):
        until = min(until, pairing.newest_time(sensors[k]))
    if joints.oldest == joints.end or row[TIME] > until:
        return -math.inf, False, False, False
    joints.oldest, time, useful = joints.oldest + 1, row[TIME], row[TIME] > given
    joints.interrupted |= row[FIRST] > 0
    for k in range(len(sensors)):
        useful &= pairing.interpolate(sensors[k], time, measured)
    for j in range(count):
        position[j], velocity[j], measured[WRENCH + j] = (
            row[j],
            row[count + j],
            effort_sign * row[2 * count + j],
        )
    broken = joints.interrupted or time - given > joints.stale_after
    joints.interrupted &= not useful
    more = joints.oldest < joints.end and queue[joints.oldest % len(queue), TIME] <= until
    return time if useful else -math.inf, row[DIFFERENCED] > 0, broken, more
