"""The observer as its callers see it: raw samples in; an observation, or the reason for none, out."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.error_model import prior_covariance
from contact_flow_filter.observer.learner import Learner
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.streams import Streams
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.settings import Payload, Settings
from contact_flow_filter.values import WRENCH, Array, Fault, Observation

STALE = 0.04
"""[s] without data, or five of its periods, after which a stream has stopped."""
_JUMP_BACK = 0.25  # [s] an older stamp is a new run, such as a looping bag, and not a late message

ZEROING = Fault("zeroing", "Zeroing the sensors. Do not touch the arm for a moment.")
_SETTLING = Fault("settling", "The input was interrupted; the observer is settling.")
_NO_WRENCH = Fault(
    "no_wrench", "No base wrench is arriving. Check its topic, or set use_base_wrench:=false if there is no sensor."
)
_BAD_WRENCH = Fault("bad_wrench", "The base wrench is not finite. Check the force/torque sensor and its driver.")
_STUCK_STAMPS = Fault("stuck_stamps", "The joint states' stamps do not advance. Have the driver stamp each one.")


class Observer:
    def __init__(self, arm: Arm, settings: Settings) -> None:
        self._arm, self._settings = arm, settings
        self._dynamics = Dynamics(arm, settings.gravity)
        self._dynamics.carry(settings.payload)
        self._no_velocity = np.full(arm.joint_count, np.nan)
        self.reset()

    def reset(self) -> None:
        """Forget all that was learnt, and start again."""
        self._streams = Streams(self._arm, self._settings)
        self._momentum = MomentumObserver(self._dynamics, self._settings.observer.bandwidth)
        self._period = 0.0
        self._late = 0
        self._bad_wrench = False
        self._answer: Observation | Fault = ZEROING
        self.zero()
        self._interrupt()

    def zero(self) -> None:
        """Take the arm to be untouched now."""
        covariance = prior_covariance(self._dynamics.parameters)
        learner = Learner(np.zeros(len(covariance)), covariance, WRENCH + self._arm.joint_count)
        self._correction = Correction(self._dynamics, self._momentum, learner, self._settings.use_base_wrench)

    def carry(self, payload: Payload) -> None:
        """Declare the load that the arm carries from now on."""
        self._dynamics.carry(payload)
        self._interrupt()

    def add_wrench(self, time: float, wrench: Array) -> None:
        """The base sensor's force and moment, in its own frame."""
        self._bad_wrench = not _finite(wrench)
        if not self._bad_wrench:
            self._streams.add_wrench(time, wrench)

    def add_joints(self, time: float, position: Array, velocity: Array | None, effort: Array) -> Observation | Fault:
        """Each array is in the order of `Arm.joint_names`."""
        streams = self._streams
        period = time - streams.joint_time
        if not (_finite(position) and _finite(effort)):
            return self._not_finite(position, effort)
        if period < -_JUMP_BACK:
            self.reset()
            streams = self._streams
        elif period <= 0:
            return self._repeat(time)
        elif period < math.inf:
            self._period += (min(period, 3 * self._period) - self._period) * 0.05 if self._period else period
            if period > max(STALE, 5 * self._period):
                streams.restart()
        self._late = 0
        streams.add_joints(time, position, self._no_velocity if velocity is None else velocity, effort)
        self._integrate()
        self._answer = self._observe(time, position)
        return self._answer

    def _integrate(self) -> None:
        streams, momentum = self._streams, self._momentum
        longest = max(STALE, 5 * self._period, 5 * streams.wrench_period)
        for time, position, velocity, measured in streams.ready():
            if time - self._integrated > longest:
                self._interrupt()
                self._settled_at = time + 10 / momentum.bandwidth
            if time > self._integrated:
                momentum.update(time, position, velocity, measured)
                self._integrated = time
                if time >= self._settled_at:
                    self._correction.update(time, streams.wrench_period)

    def _observe(self, time: float, position: Array) -> Observation | Fault:
        streams, correction = self._streams, self._correction
        if self._settings.use_base_wrench and time - streams.wrench_time > max(STALE, 5 * streams.wrench_period):
            return _BAD_WRENCH if self._bad_wrench else _NO_WRENCH
        if correction.zeroing_left > 0:
            return ZEROING
        if self._integrated < self._settled_at or time - self._integrated > max(STALE, 5 * streams.wrench_period):
            return _SETTLING
        lagged = self._momentum.position.copy()
        return Observation(time, position, lagged, correction.residual, correction.noise, correction.touched)

    def _interrupt(self) -> None:
        self._momentum.restart()
        self._correction.restart()
        self._integrated, self._settled_at = -math.inf, math.inf

    def _repeat(self, time: float) -> Observation | Fault:
        """A repeated or late sample brings no news; many in a row mean that the stamps are broken."""
        self._late += 1
        if self._late > 20:
            return _STUCK_STAMPS
        return self._answer if isinstance(self._answer, Fault) else self._answer._replace(time=time)

    def _not_finite(self, position: Array, effort: Array) -> Fault:
        field, values = ("effort", effort) if _finite(position) else ("position", position)
        names = [name for name, value in zip(self._arm.joint_names, values, strict=True) if not abs(value) < 1e6]
        return Fault(
            f"bad_{field}",
            f"The {field} of {', '.join(names)} is not finite. Have the driver publish that state interface.",
        )


@c.kernel
def _finite(values: Array) -> bool:
    """Also refuses what no arm can produce, since squares of it would overflow."""
    for value in values:  # noqa: SIM110
        if not abs(value) < 1e6:
            return False
    return True
