"""Bringing the joint stream and the wrench stream to common instants."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.pace import paced
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array

_OTHER_CLOCK = 0.25  # [s] stamps further apart than this do not come from one clock


class Streams:
    """A joint sample waits for the next wrench, which is then interpolated: holding it would be a delay."""

    def __init__(self, arm: Arm, settings: Settings) -> None:
        sensor = settings.wrench_sensor
        pose = pose_from(np.array(sensor.xyz), np.array(sensor.rpy))
        # The support's wrench on the arm is the opposite of the load on the sensor. Moments stay about it.
        self._to_support = -sensor.sign * np.kron(np.eye(2), pose[:3, :3])
        self._effort_sign = float(settings.effort_sign)
        self._cutoff = settings.observer.effort_cutoff
        self._use_wrench = settings.use_base_wrench
        self._turns = 2 * math.pi * np.linalg.norm(arm.chain.twists[:, 3:], axis=1)
        self._joints: deque[tuple[float, Array]] = deque(maxlen=256)
        self._wrenches: deque[tuple[float, Array]] = deque(maxlen=2048)
        self._last: Array | None = None
        self._no_wrench = np.zeros(WRENCH)
        self._clock_offset = 0.0
        self.joint_time = self.wrench_time = -math.inf
        """Of the newest samples, on the joints' clock."""
        self.started = math.inf
        self.wrench_period = 0.0

    def restart(self) -> None:
        self._joints.clear()
        self._last = None

    def add_wrench(self, time: float, wrench: Array) -> None:
        lead = self.joint_time - time
        if abs(lead) <= _OTHER_CLOCK:
            self._clock_offset = 0.0
        elif lead > -math.inf:  # pair by arrival
            near = abs(lead - self._clock_offset) <= _OTHER_CLOCK
            self._clock_offset += (lead - self._clock_offset) * (0.02 if near else 1.0)
        time += self._clock_offset
        period = time - self.wrench_time
        if -_OTHER_CLOCK < period <= 0:
            return
        if 0 < period < _OTHER_CLOCK:
            self.wrench_period = paced(self.wrench_period, period)
        else:
            self._wrenches.clear()
        self._wrenches.append((time, wrench))
        self.wrench_time = time

    def add_joints(self, time: float, position: Array, velocity: Array, effort: Array) -> None:
        sample = np.array((position, velocity, effort))
        last, period = self._last, time - self.joint_time
        self._last, self.joint_time = sample, time
        self.started = min(self.started, time)
        if last is None:
            self._smoothed = effort
            return
        if self._cutoff:
            smoothed, self._smoothed = self._smoothed, effort
            sample[2] = smoothed + (effort - smoothed) / -math.expm1(-2 * math.pi * self._cutoff * period)
        if _unwrap(sample, last, self._turns):
            self._joints.append((time, sample))
        else:  # a difference of positions is the velocity halfway between them
            halfway = (sample + last) / 2
            halfway[1] = (sample[0] - last[0]) / period
            self._joints.append((time - period / 2, halfway))

    def ready(self) -> Iterator[tuple[float, Array, Array, Array]]:
        """Time, position, velocity and all that drives the arm, for each joint sample that is complete."""
        joints, wrenches = self._joints, self._wrenches
        while joints and (not self._use_wrench or (wrenches and joints[0][0] <= self.wrench_time)):
            time, sample = joints.popleft()
            before = after = self._no_wrench
            share = 0.0
            if self._use_wrench:
                while len(wrenches) > 1 and wrenches[1][0] <= time:
                    wrenches.popleft()
                (start, before), (end, after) = wrenches[0], wrenches[min(1, len(wrenches) - 1)]
                if time < start:
                    continue
                share = (time - start) / (end - start) if end > start else 0.0
            measured = _drive(self._to_support, before, after, share, self._effort_sign, sample)
            yield time, sample[0], sample[1], measured


@c.kernel
def _unwrap(sample: Array, last: Array, turns: Array) -> bool:
    """Undo whole turns between two samples, and tell whether the velocity is usable."""
    usable = True
    for j in range(len(turns)):
        if turns[j]:
            sample[0, j] -= turns[j] * round((sample[0, j] - last[0, j]) / turns[j])
        usable &= math.isfinite(sample[1, j])
    return usable


@c.kernel
def _drive(to_support: Array, before: Array, after: Array, share: float, sign: float, sample: Array) -> Array:
    measured = np.zeros(WRENCH + sample.shape[1])
    for i in range(WRENCH):
        for k in range(WRENCH):
            measured[i] += to_support[i, k] * (before[k] + share * (after[k] - before[k]))
    for j in range(sample.shape[1]):
        measured[WRENCH + j] = sign * sample[2, j]
    return measured
