"""The observer as its callers see it: raw samples in; an observation, or the reason for none, out."""

import math

import numpy as np
import pinocchio as pin

from contact_flow_filter.errors import RobotError
from contact_flow_filter.files import expanded
from contact_flow_filter.observer.bands import SLOW
from contact_flow_filter.observer.calibration import Calibration
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.declared import redeclare
from contact_flow_filter.observer.diagnosis import Diagnosis
from contact_flow_filter.observer.error_model import layout_of
from contact_flow_filter.observer.hindsight import ZEROING
from contact_flow_filter.observer.lost_zero import LOST_ZERO, LostZero
from contact_flow_filter.observer.measurement import Measurements
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.observer.payload import Fingers, Load
from contact_flow_filter.observer.shaking import Shaking
from contact_flow_filter.observer.zeroing import Zeroing
from contact_flow_filter.progress import Progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import all_channels, measured_channels
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.settings import Payload, Settings
from contact_flow_filter.streams.judge import Judge
from contact_flow_filter.streams.pairing import PairedWrench
from contact_flow_filter.values import WRENCH, Array, Fault, Noise, Observation

_LOADED = 0.1  # [kg] beyond which a load would mislead the checks of the set-up
_ANYTHING = 1e6  # [N or N·m]


class Observer:
    def __init__(self, arm: Arm, settings: Settings) -> None:
        settings = arm.with_sensor_pose(settings)
        self._arm, self._settings = arm, settings
        # Inside, moments are about the sensor, where its channels' errors are independent.
        about = settings.wrench_sensor.xyz
        self.dynamics = Dynamics(arm, settings.gravity, about)
        self._chain = arm.chain._replace(placements=arm.chain.placements.copy())
        self._chain.placements[0, :3, 3] -= about
        self.layout, self.measured = layout_of(arm), measured_channels(arm, settings)
        """The error model's; and which of its channels have a sensor."""
        self._to_root = np.eye(self.layout.channels)
        self._to_root[3:WRENCH, :3] = np.cross(np.eye(3), about)
        self._to_root = self._to_root[self.measured]
        if self.dynamics.parameters[:, 0].sum() < 0.05:
            raise RobotError(
                f"Model mismatch: the links in {arm.urdf.source} have no mass. Add their <inertial> tags."
            )
        self._payload = settings.payload
        self.dynamics.carry(self._payload)
        path = expanded(settings.calibration)
        self._calibration = Calibration.load(path, arm, settings) if settings.calibration else None
        self.stamp = -math.inf
        """That the last answer is for: the sample's own, unless the judge has repaired it."""
        self.setup_fault: Fault | None = None
        """The last fault that was about the zero or the model, and not about the streams."""
        self.fixed_base = True
        """Clear it if a mount carries the arm, whose accelerations are then no fault."""
        self._noise: Noise
        self.trusting = False
        """Set it to have every sample taken as untouched, as a calibration does."""
        self.reset()

    def reset(self) -> None:
        """Forget all that was learnt, and start again."""
        settings = self._settings
        self.judge, self._fingers = Judge(self._arm, settings), Fingers()
        self.momentum = MomentumObserver(
            self.dynamics, settings.observer.bandwidth, settings.use_joint_torques
        )
        self.zero(vouched=False)

    def zero(self, vouched: bool = True) -> None:
        """Take the arm to be untouched now. Unless that is `vouched` for, a calibration must bear it out."""
        self._lost: LostZero | None = None
        self._wary = self._calibration is not None and not vouched
        self.diagnosis = Diagnosis(self._settings, self.layout, self.dynamics.parameters, self.momentum)
        self._attempt(ZEROING)

    def _attempt(self, meanwhile: Fault) -> None:
        gravity, channels = np.array(self._settings.gravity), all_channels(self._arm)
        first = Estimate.prior(self.layout, self.dynamics.parameters, gravity)
        first = self._calibration.estimate(first) if self._calibration else first
        measurements = Measurements(self.layout, self._chain, channels, gravity, self.dynamics, self.momentum)
        load = Load(self.layout.block("payload"), self.dynamics.into_last_body)
        self.correction, self._shaking = Correction(measurements, self.momentum, first, load), Shaking()
        self._believe()
        self._zeroing = Zeroing(self.momentum, self.correction, meanwhile, self._wary)
        self.momentum.restart()  # the slow band still holds what came before

    def carry(self, payload: Payload) -> None:
        """Declare the load that the arm carries from now on. It is taken to be right to a tenth or so."""
        redeclare(self.correction, *map(self.dynamics.inertia_of, (self._payload, payload)))
        self._payload = payload
        self.dynamics.carry(payload)
        self.correction.load.forget()
        self._forget_checks()
        self.momentum.restart()

    def _forget_checks(self) -> None:
        """The readings have changed for a known reason, so they say nothing against the set-up."""
        self._zeroing.trust()
        self.diagnosis = Diagnosis(self._settings, self.layout, self.dynamics.parameters, self.momentum)

    @property
    def payload(self) -> pin.Inertia:
        """What the arm is taken to carry, declared or picked up, in the child link of the last joint."""
        declared, correction = self._payload, self.correction
        found = correction.load.inertia(correction.estimate.mean)
        return pin.Inertia(declared.mass, np.array(declared.com), np.zeros((3, 3))) + found

    def expect_payload(self, grip: Array) -> None:
        """A load is about to be picked up or put down, near a point in the child link of the last joint."""
        if self.correction.load.expect(grip, self.correction.estimate.mean):
            self.correction.renew_load()

    def add_fingers(self, opening: float, grip: Array) -> None:
        """How far apart a gripper's fingers are [m], and the point between them, as for `expect_payload`."""
        if (stirred := self._fingers.stir(opening)) < 0:
            self.expect_payload(grip)
        elif stirred and self.correction.load.let_go(grip, self.correction.estimate):
            self.correction.renew_load()

    def models(self, arm: Arm) -> bool:
        """Whether another description gives the same dynamics, so that all that was learnt still holds."""
        own = self._arm
        masses, own_masses = (Dynamics(each, self._settings.gravity).parameters for each in (arm, own))
        return (
            (arm.joint_names, arm.body_count) == (own.joint_names, own.body_count)
            and all(map(np.allclose, (*arm.chain, arm.base_pose), (*own.chain, own.base_pose)))
            and np.allclose(masses, own_masses)
        )

    def sensitivity(self, sudden: bool = True) -> tuple[Array, float]:
        """A push that adds e to an observation's residual is felt now if e' inverse(C) e exceeds a threshold.

        Returns C and the threshold. Unless `sudden`, that holds however slowly the push builds up within
        100 s. Ask only while the observer is not blind.
        """
        covariance, threshold = self.correction.sensitivity(sudden)
        return self._in_root(covariance + self._dropped), threshold

    def add_wrench(self, time: float, wrench: Array) -> None:
        """The base sensor's force and moment, in its own frame. Without such a sensor it is ignored."""
        self._add_wrench(self.judge.base, time, wrench)

    def add_wrist_wrench(self, time: float, wrench: Array) -> None:
        """The same for the wrist sensor."""
        self._add_wrench(self.judge.wrist, time, wrench)

    def _add_wrench(self, sensor: PairedWrench | None, time: float, wrench: Array) -> None:
        if (
            sensor
            and (doubt := self.judge.add_wrench(sensor, time, wrench, self.correction.touched)) is not None
        ):
            self.correction.change_bias(sensor.channels, doubt)
            self.momentum.restart()  # or else the slow band makes a ramp of the step, and its start is learnt
            if sensor.rough:
                self._forget_checks()
                if self.correction.touched or not self._settings.use_joint_torques:
                    self._lost = LostZero(sensor.channels, doubt, self.momentum.position)

    def add_joints(
        self, time: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Observation | Fault:
        """Each array is in the order of `Arm.joint_names`."""
        judge, before = self.judge, self.judge.time
        if not (fault := judge.add_joints(time, position, effort, velocity)):
            self._integrate()
            unsettled = judge.unsettled(self.momentum.settled)
            named = unsettled if unsettled and not unsettled.passing else None
            self.setup_fault = self.diagnosis.fault(
                self._zeroing.fault, self.correction.touched and not self._loaded
            )
            self.setup_fault = LOST_ZERO if self._lost else self.setup_fault or self._shaking.fault
            fault = named or self.setup_fault or unsettled or self.correction.fault
        self.stamp = time if fault and judge.time == before else judge.stamp
        return fault or self.observation()

    def observation(self) -> Observation:
        """Of the last sample. It holds only if that gave no fault, or `correction.FAINT_TOUCH`."""
        correction = self.correction
        lagged, touched = self.momentum.position.copy(), correction.touched
        residual = self._to_root.dot(correction.placed() if touched else correction.residual)
        load = self._load if touched else None
        return Observation(
            self.stamp, self.judge.joints.position, lagged, residual, self._noise, touched, load
        )

    def _integrate(self) -> None:
        judge, momentum = self.judge, self.momentum
        if judge.live is not self._live:
            self._believe()
        for time, position, velocity, measured, differenced, after_break, followed in judge.ready():
            if after_break:
                momentum.restart()
            momentum.update(time, position, velocity, measured, judge.periods, differenced)
            if momentum.settled and not (followed and self.correction.touched):  # only the last is reported
                self._correct(time)

    def _correct(self, time: float) -> None:
        zeroing, correction, was_touched = self._zeroing, self.correction, self.correction.touched
        refreshed = correction.update(time, zeroing.running or self.trusting)
        if refreshed or correction.touched > was_touched:
            self._describe()
        elif correction.touched and self._varies:
            self._noise = Noise(self._in_root(correction.fast.passing), *self._noise[1:])
        if (refreshed or correction.touched != was_touched) and not self.trusting:
            if loaded := self._loaded:
                zeroing.trust()
            zeroing.update(time)
            if self._lost and self._lost.found(correction, self.momentum.position):
                self._lost = None
                self._forget_checks()
            if self.fixed_base:
                self._shaking.update(time, correction)
            if not loaded and (zeroing.again or not zeroing.running):
                self.diagnosis.update(time, correction, bool(zeroing.fault and not zeroing.fault.passing))
            if zeroing.again:
                self._attempt(zeroing.fault or ZEROING)
        elif self._shaking.fault:
            self._shaking.look(correction)

    @property
    def _loaded(self) -> bool:
        return abs(self.correction.load.borne[SLOW]) > _LOADED

    def _describe(self) -> None:
        """Set what the observations share until the next step."""
        correction = self.correction
        model, passing = correction.model, None
        if correction.touched:
            model, passing = correction.for_placing()
            held = correction.load.inertia(correction.estimate.mean) if correction.load.active else None
            self._load = held.lever.copy() if held and held.mass else None
        self._varies = passing is None
        sensor = self._in_root(correction.fast.passing if passing is None else passing)
        self._noise = Noise(sensor, self._in_root(model + self._dropped), self.momentum.correlation_time)

    def _in_root(self, covariance: Array) -> Array:
        return self._to_root.dot(covariance).dot(self._to_root.T)

    def _believe(self) -> None:
        self.correction.live = self._live = self.judge.live
        # The table of channels that callers have is fixed, so one that was dropped may read anything.
        self._dropped = np.diag(_ANYTHING**2 * (self.measured & ~self._live))


def rehearse(arm: Arm, progress: Progress) -> None:
    """Call every kernel, so that none is left to compile when samples come."""
    observer, still = Observer(arm, Settings()), np.zeros(arm.joint_count)
    for step in progress(range(70), "Compiling the observer (once)"):
        observer.add_wrench(0.01 * step, np.eye(WRENCH)[0] * 20 * (40 <= step < 55))  # a push, and its end
        observer.add_wrist_wrench(0.01 * step, np.zeros(WRENCH))
        observer.add_joints(0.01 * step, still, still + 0.1, still if step < 68 else None)
    observer.correction.rehearse()
