"""Naming the setting that is wrong, with the value that it should have."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import pinocchio as pin
from scipy.optimize import least_squares

from contact_flow_filter.observer.bands import LOAD, POSITION, RESIDUAL, SLOW
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.plausibility import (
    DOUBT,
    EFFORT_SIGN,
    JOINT_MISMATCH,
    NO_GRAVITY,
    WRENCH_SIGN,
)
from contact_flow_filter.observer.survey import Fit, Survey
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Array, Fault

_SPACING = 0.05  # [rad] of travel between the poses of a survey
_FEW, _MANY, _ALL = 12, 40, 200  # poses that can prove a fault; that clear the set-up; that are looked at
_LIKELY, _PROVEN = 4.0, 20.0  # log-odds
_PAUSE = 0.3  # [s]
_NOISE, _LEFT = 0.15, 0.06  # misfit that the right set-up may leave: for each row, and of the sound one's
_SUDDEN = 0.7  # change of the residual over that of the load, beyond which a touch is a push
_TILT, _TURN, _SHIFT = 0.05, 0.06, 0.02  # [rad, rad, m] which the error model learns

_NOT_TORQUES = (
    "Have the driver publish the torque sensors' readings. If the arm has none, use a base sensor, "
    "and set use_joint_torques:=false."
)
_CURRENTS = Fault(
    "motor_currents",
    "The joint efforts are a small share of the torques that the model expects, as motor currents in amperes "
    f"are. {_NOT_TORQUES}",
)
_FIXED = {"no gravity": NO_GRAVITY, "effort sign": EFFORT_SIGN, "wrench sign": WRENCH_SIGN}


class Finding(NamedTuple):
    fault: Fault
    size: float
    """Times what the error model can learn."""
    proven: bool


class Diagnosis:
    """It outlasts the attempts at zeroing, one of which may well succeed in a pose that hides the fault."""

    def __init__(self, settings: Settings, at: Layout, bodies: Array, momentum: MomentumObserver) -> None:
        """`settings` must place the base sensor."""
        self._settings, self._arm, self._momentum = settings, (at, bodies), momentum
        self._survey, self._pose = Survey(at, bodies), np.full(at.channels, math.inf)
        self._with_pushes = Survey(at, bodies)  # friction turns as suddenly as a push comes
        self._lately: deque[Array] = deque(maxlen=8)
        self._pushed = False
        self._cleared = self._over = False
        self._sound = False
        """Whether the set-up has fitted enough poses that a touch, however slow, is likelier a push."""
        self._time = self._moved = 0.0
        self._verdict: Fault | None = None
        self.finding: Finding | None = None
        """The wrong set-up that explains the poses so far, even if the observer copes with it."""

    def update(self, time: float, correction: Correction, mismatch: bool) -> None:
        """`mismatch` is whether the observer is blind, since the sensors do not fit the model."""
        if self._over:
            return
        band, self._time = self._momentum.bands[SLOW], time
        self._lately.append(band.copy())
        self._pushed = (
            correction.touched and not mismatch and (self._pushed or self._sound or self._sudden(correction))
        )
        if abs(band[POSITION] - self._pose).max() < _SPACING:
            return
        self._pose, self._moved = band[POSITION].copy(), time
        pose = band, correction.slow.regressor, self._momentum.weight(), correction.live
        if not self._cleared and self._with_pushes.poses < _MANY - 1 and not self._verdict:
            self._with_pushes.add(*pose)
            if self._pushed:
                self.finding = self._find(self._with_pushes, ("friction",))[0] or self.finding
        if self._pushed:
            return
        survey = self._survey
        survey.add(*pose)
        troubled = (mismatch or correction.touched) and not (self._verdict or self._cleared)
        if troubled or survey.poses % (16 if self._cleared else 4) == 1:
            self._weigh(mismatch or not correction.touched)
        self._over |= survey.poses >= _ALL

    def fault(self, general: Fault | None, touched: bool) -> Fault | None:
        """The real cause of a `general` fault; or a fault that would otherwise pass for a touch."""
        if finding := self.finding:
            mismatch = general is not None and not general.passing
            if finding.proven and (self._verdict or mismatch or touched or finding.size > 2):
                self._verdict = finding.fault
            if not self._verdict:
                if (
                    touched and not general and (finding.fault.name == _CURRENTS.name or not self._pushed)
                ):  # more poses will tell, if the arm moves on
                    return DOUBT if self._time - self._moved < _PAUSE else finding.fault
                return finding.fault if mismatch else general
        return self._verdict or general

    def _sudden(self, correction: Correction) -> bool:
        changes = (self._lately[-1] - self._lately[0])[[LOAD, RESIDUAL], 3:] * correction.live[3:]
        load, error = np.linalg.norm(changes, axis=1)
        return bool(error > _SUDDEN * (load + 1))

    def _weigh(self, may_restart: bool) -> None:
        finding, fits = self._find(self._survey)
        if fits or not (self.finding and self.finding.proven):
            self.finding = finding
        self._sound |= fits and not finding and self._survey.poses >= _FEW
        if fits:
            self._cleared |= self._survey.poses >= _MANY and not finding
        elif self._cleared:
            self._over = True
        elif may_restart and self._survey.poses >= _FEW:  # there was a push that came slowly
            self._survey = Survey(*self._arm)

    def _find(self, survey: Survey, among: tuple[str, ...] = ()) -> tuple[Finding | None, bool]:
        """Also tells whether any set-up fits."""
        sound = survey.fit("sound")
        fits = survey.fits() if sound.misfit > 2 * _LIKELY + 5 else [sound]
        best = fits[0]
        if best.misfit > 5 + _NOISE * survey.rows + _LEFT * sound.misfit:
            return None, best.name == "sound"
        if (among and best.name not in among) or not (named := self._name(best, survey)) or named[1] <= 1:
            return None, True
        if next(fit for fit in fits if fit.name != best.name).surprise - best.surprise < _LIKELY:
            return None, True
        # What no set-up models is alike from pose to pose, so its false evidence grows with their number.
        # But the sound set-up can scale its masses too, at a price that no number of poses raises.
        needed = _PROVEN * (0.5 if best.name in ("currents", "masses") else max(survey.poses / _MANY, 1.0))
        proven = sound.surprise - best.surprise > needed
        return Finding(*named, bool(proven) and survey.poses >= _FEW), True

    def _name(self, fit: Fit, survey: Survey) -> tuple[Fault, float] | None:
        if fit.name in _FIXED:
            return _FIXED[fit.name], math.inf
        if fit.name == "currents":
            return _CURRENTS, math.inf
        if fit.name == "masses":  # they are learnt, unless the joints bear under half of what they should
            return (JOINT_MISMATCH, math.inf) if survey.fit("currents").mean.min() > 0.5 else None
        if fit.name == "friction":
            return _friction(fit.mean)
        if fit.name == "gravity":
            return _gravity(np.array(self._settings.gravity), fit.mean)
        return _sensor_pose(self._settings, fit) if fit.name == "sensor" else None


def _friction(friction: Array) -> tuple[Fault, float]:
    """A hand that leads the arm is no such friction: it helps the motion."""
    message = (
        f"The joint efforts hold up to {friction.max():.0f} N·m of friction, as torques that are worked out "
        f"from motor currents do. {_NOT_TORQUES}"
    )
    return Fault("motor_currents", message), float(np.median(friction) / 2 * (friction.min() > -1.0))


def _gravity(given: Array, error: Array) -> tuple[Fault, float] | None:
    found = given + error
    if not 0.7 < (share := np.linalg.norm(found) / 9.81) < 1.3:  # wrong masses change its size
        return None
    found /= share
    angle = math.atan2(np.linalg.norm(np.cross(found, given)), found @ given) if given.any() else math.pi
    message = (
        f"The arm's base is tilted: gravity is about {math.degrees(angle):.0f} degrees from what is set. "
        f"If nothing touches the arm, set gravity:={_listed(found)}."
    )
    return Fault("gravity", message), angle / _TILT


def _sensor_pose(settings: Settings, fit: Fit) -> tuple[Fault, float]:
    """The rigid move that is nearest to the fitted map from the true wrench to the measured one."""
    values, vectors = np.linalg.eigh(fit.covariance)
    white = vectors.T / np.sqrt(values.clip(1e-8))[:, None]

    def errors(move: Array) -> Array:
        turn = pin.exp3(move[:3])
        return np.array(white @ (np.append(np.eye(3) - turn, turn @ pin.skew(move[3:])) - fit.mean))

    x, y, _ = (np.eye(3) - fit.mean[:9].reshape(3, 3)).T  # the axes about which the weight's moment shows
    u, _, vt = np.linalg.svd(np.column_stack([x, y, np.cross(x, y)]))
    first = pin.log3(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt)
    move = least_squares(errors, np.append(first, np.zeros(3)), method="lm", max_nfev=60).x
    turn, sensor = pin.exp3(move[:3]), settings.wrench_sensor
    xyz, rpy = sensor.xyz + move[3:], pin.rpy.matrixToRpy(turn.T @ pin.rpy.rpyToMatrix(*sensor.rpy))
    message = (
        f"The base sensor is turned or shifted. The motion suggests about wrench_sensor.xyz:={_listed(xyz)} "
        f"and wrench_sensor.rpy:={_listed(rpy)}. Measure the mounting, and set them."
    )
    size = max(np.linalg.norm(pin.log3(turn)) / _TURN, np.linalg.norm(move[3:]) / _SHIFT)
    return Fault("sensor_pose", message), float(size)


def _listed(values: Array) -> str:
    return str((values.round(2) + 0).tolist()).replace(" ", "")
