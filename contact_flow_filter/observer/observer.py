"""The observer as its callers see it: raw samples in; an observation, or the reason for none, out."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.errors import RobotError
from contact_flow_filter.files import expanded
from contact_flow_filter.observer.calibration import Calibration
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.hindsight import ZEROING
from contact_flow_filter.observer.measurement import Measurements
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.pace import paced, stale_after
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.observer.payload import redeclare
from contact_flow_filter.observer.streams import Streams
from contact_flow_filter.observer.tare import TareWatch
from contact_flow_filter.observer.zeroing import Zeroing
from contact_flow_filter.progress import Progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.settings import Payload, Settings
from contact_flow_filter.values import WRENCH, Array, Fault, Noise, Observation

_JUMP_BACK = 0.25  # [s] an older stamp is a new run, such as a looping bag, and not a late message

_BIAS_STEP = Fault("bias_step", "The base sensor was tared. Its new bias is being learnt.")
_SETTLING = Fault("settling", "The input was interrupted; the observer is settling.")
_NO_WRENCH = Fault(
    "no_wrench",
    "No base wrench is arriving. Check its topic, or set use_base_wrench:=false if there is no sensor.",
)
_BAD_WRENCH = Fault(
    "bad_wrench", "The base wrench is not finite. Check the force/torque sensor and its driver."
)
_STUCK_STAMPS = Fault(
    "stuck_stamps", "The joint states' stamps do not advance. Have the driver stamp each one."
)


class Observer:
    def __init__(self, arm: Arm, settings: Settings) -> None:
        settings = arm.with_sensor_pose(settings)
        self._arm, self._settings = arm, settings
        # Inside, moments are about the sensor, where its channels' errors are independent.
        about = settings.wrench_sensor.xyz
        self.dynamics = Dynamics(arm, settings.gravity, about)
        self._chain = arm.chain._replace(placements=arm.chain.placements.copy())
        self._chain.placements[0, :3, 3] -= about
        self._to_root = np.eye(WRENCH + arm.joint_count)
        self._to_root[3:WRENCH, :3] = np.cross(np.eye(3), about)
        self._to_root = self._to_root[0 if settings.use_base_wrench else WRENCH :]  # the measured channels
        if self.dynamics.parameters[:, 0].sum() < 0.05:
            raise RobotError(
                f"Model mismatch: the links in {arm.urdf.source} have no mass. Add their <inertial> tags."
            )
        self._payload = settings.payload
        self.dynamics.carry(self._payload)
        path = expanded(settings.calibration)
        self._calibration = Calibration.load(path, arm, settings) if settings.calibration else None
        self._no_velocity = np.full(arm.joint_count, np.nan)
        self._integrated = self._settled_at = math.inf
        self.trusting = False
        """Set it to have every sample taken as untouched, as a calibration does."""
        self.reset()

    def reset(self) -> None:
        """Forget all that was learnt, and start again."""
        self._streams, self._tare = Streams(self._arm, self._settings), TareWatch()
        self.momentum = MomentumObserver(self.dynamics, self._settings.observer.bandwidth)
        self._period, self._late, self._bad_wrench = 0.0, 0, False
        self._tared_at = -math.inf
        self.zero()

    def zero(self, meanwhile: Fault = ZEROING) -> None:
        """Take the arm to be untouched now."""
        gravity, channels = np.array(self._settings.gravity), channels_of(self._arm, Settings())
        first = Estimate.prior(self.dynamics.parameters, gravity)
        first = self._calibration.estimate(first) if self._calibration else first
        measurements = Measurements(self._chain, channels, gravity, self.dynamics, self.momentum)
        live = (channels.bodies > 0) | self._settings.use_base_wrench
        self.correction = Correction(measurements, self.momentum, first, live)
        self._zeroing = Zeroing(self.momentum, self.correction, self._settings.use_base_wrench, meanwhile)
        self._answer: Observation | Fault = meanwhile
        self._interrupt()  # the slow band still holds what came before

    def carry(self, payload: Payload) -> None:
        """Declare the load that the arm carries from now on. It is taken to be right to a tenth or so."""
        redeclare(self.correction, self._payload, payload)
        self._payload = payload
        self.dynamics.carry(payload)
        self._zeroing.trust()
        self._interrupt()

    def sensitivity(self, sudden: bool = True) -> tuple[Array, float]:
        """A push that adds e to an observation's residual is felt now if e' inverse(C) e exceeds a threshold.

        Returns C and the threshold. Unless `sudden`, that holds however slowly the push builds up within
        100 s. Ask only while the observer is not blind.
        """
        covariance, threshold = self.correction.sensitivity(sudden)
        return self._to_root @ covariance @ self._to_root.T, threshold

    def add_wrench(self, time: float, wrench: Array) -> None:
        """The base sensor's force and moment, in its own frame."""
        self._bad_wrench = not _finite(wrench)
        if self._bad_wrench or not self._settings.use_base_wrench:
            return
        wrench, tared = self._tare.restore(wrench, self.correction.touched)
        if tared:
            self._tared_at = self._streams.joint_time
            self.correction.change(slice(WRENCH), 0.0, (3 * self._tare.typical_step) ** 2)
        self._streams.add_wrench(time, wrench)

    def add_joints(
        self, time: float, position: Array, effort: Array, velocity: Array | None
    ) -> Observation | Fault:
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
            self._period = paced(self._period, period)
            if period > stale_after(self._period):
                streams.restart()
        self._late = 0
        streams.add_joints(time, position, self._no_velocity if velocity is None else velocity, effort)
        self._integrate()
        self._answer = self._observe(time, position)
        return self._answer

    def _integrate(self) -> None:
        streams, momentum = self._streams, self.momentum
        longest = stale_after(self._period, streams.wrench_period)
        for time, position, velocity, measured in streams.ready():
            if time - self._integrated > longest:
                self._interrupt()
                self._settled_at = time + momentum.settling_time
            if time > self._integrated:
                momentum.update(time, position, velocity, measured, streams.wrench_period)
                self._integrated = time
                if time >= self._settled_at:
                    self._correct(time)

    def _correct(self, time: float) -> None:
        zeroing, correction, was_touched = self._zeroing, self.correction, self.correction.touched
        if refreshed := correction.update(time, zeroing.running or self.trusting):
            self._model = self._to_root @ correction.model @ self._to_root.T
        if refreshed or correction.touched:
            sensor = self._to_root @ correction.fast.passing @ self._to_root.T
            self._noise = Noise(sensor, self._model, self.momentum.correlation_time)
        if (refreshed or correction.touched != was_touched) and not self.trusting:
            zeroing.update(time)
            if zeroing.again:
                self.zero(zeroing.fault or ZEROING)

    def _observe(self, time: float, position: Array) -> Observation | Fault:
        streams, correction = self._streams, self.correction
        longest = stale_after(streams.wrench_period)
        if self._settings.use_base_wrench and time - max(streams.wrench_time, streams.started) > longest:
            return _BAD_WRENCH if self._bad_wrench else _NO_WRENCH
        if self._zeroing.fault:
            return self._zeroing.fault
        if time - self._tared_at < 0.1:
            return _BIAS_STEP
        if self._integrated < self._settled_at or time - self._integrated > longest + self._period:
            return _SETTLING
        lagged, residual = self.momentum.position.copy(), self._to_root @ correction.residual
        return Observation(time, position, lagged, residual, self._noise, correction.touched)

    def _interrupt(self) -> None:
        self.momentum.restart()
        self._integrated, self._settled_at = -math.inf, math.inf

    def _repeat(self, time: float) -> Observation | Fault:
        """A repeated or late sample brings no news; many in a row mean that the stamps are broken."""
        self._late += 1
        if self._late > 20:
            return _STUCK_STAMPS
        return self._answer if isinstance(self._answer, Fault) else self._answer._replace(time=time)

    def _not_finite(self, position: Array, effort: Array) -> Fault:
        field, values = ("effort", effort) if _finite(position) else ("position", position)
        names = [
            name for name, value in zip(self._arm.joint_names, values, strict=True) if not abs(value) < 1e6
        ]
        return Fault(
            f"bad_{field}",
            f"The {field} of {', '.join(names)} is not finite. Have the driver publish that state interface.",
        )


def rehearse(arm: Arm, progress: Progress) -> None:
    """Call every kernel, so that none is left to compile when samples come."""
    observer, still = Observer(arm, Settings()), np.zeros(arm.joint_count)
    for step in progress(range(40), "Compiling the observer (once)"):
        observer.add_wrench(0.01 * step, np.zeros(WRENCH))
        observer.add_joints(0.01 * step, still, still, still)


@c.kernel
def _finite(values: Array) -> bool:
    """Also refuses what no arm can produce, since squares of it would overflow."""
    for value in values:  # noqa: SIM110
        if not abs(value) < 1e6:
            return False
    return True
