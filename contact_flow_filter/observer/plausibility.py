"""Telling a wrong set-up from a push.

A reversed sign or a wrong URDF leaves a residual that a contact could often explain. It gives itself away by
following the model's own load, which a push does not.
"""

import math
from collections import deque

import numpy as np

from contact_flow_filter.observer.bands import BASE, JOINTS
from contact_flow_filter.values import Array, Fault

EFFORT_SIGN = Fault(
    "effort_sign", "The joint efforts have the opposite sign. Reverse the parameter effort_sign."
)
WRENCH_SIGN = Fault(
    "wrench_sign", "The base wrench has the opposite sign. Reverse the parameter wrench_sensor.sign."
)
NO_GRAVITY = Fault(
    "no_gravity",
    "The joint efforts do not include gravity. Have the driver publish the measured link-side torque; "
    "if it has taken gravity out, set gravity:=[0,0,0] and use_base_wrench:=false.",
)
JOINT_MISMATCH = Fault(
    "model_mismatch",
    "Model mismatch: the joint torques do not fit. "
    "If nothing touches the arm, check the URDF's masses and the "
    "parameters gravity and payload.mass, or run 'contact-flow-filter calibrate'.",
)
_WRENCH_MISMATCH = Fault(
    "wrench_mismatch",
    "Model mismatch: the base wrench does not fit. "
    "If nothing touches the arm, check wrench_sensor.xyz, wrench_sensor.rpy and the URDF's masses. "
    "A wrong pose is named once the arm has moved.",
)
_WRIST_SIGN = Fault(
    "wrench_sign", "The wrist wrench has the opposite sign. Reverse the parameter wrist_sensor.sign."
)
_WRIST_MISMATCH = Fault(
    "wrench_mismatch",
    "Model mismatch: the wrist wrench does not fit. If nothing touches the arm, check that wrist_sensor.link "
    "is the frame in which the sensor reports, and the tool's mass in the URDF.",
)
_SIGNS, _MISMATCHES = (
    (WRENCH_SIGN, EFFORT_SIGN, _WRIST_SIGN),
    (_WRENCH_MISMATCH, JOINT_MISMATCH, _WRIST_MISMATCH),
)
HELD = Fault(
    "touched_at_start",
    "The arm bears a load that its calibration lacks. Let go of it, or declare it as the payload. "
    "If nothing touches the arm, call contacts/zero.",
)
DOUBT = Fault("settling", "A push cannot yet be told from a wrong model.")
_MOMENT = 0.2  # [s]
_LEVER = 0.4  # [m] weighs a force against a moment
_CONFIRMING = 2.5  # [N·m] of change in the model's load, which the sensors have followed
_LIGHT = 0.45  # share of the load by which a URDF may be off; Kinova's is by a third
_HELD = 12.0  # chi-square of the joints' residual, under a calibration
_PUSH = 8.0, 100.0  # [N] more than a base sensor's offset moves between runs, and less than a tare
_IMPLAUSIBLE = 35.0  # chi-square of the joints' residual, under the prior


def diagnose(sensor: int, load: Array, weight: Array, error: Array) -> Fault | None:
    """Name the error of a sensor, if it has the marks of a reversed sign or of missing gravity."""
    size = np.linalg.norm(load)
    if np.linalg.norm(error - 2 * load) < 0.5 * size:
        return _SIGNS[sensor]
    if sensor == JOINTS and np.linalg.norm(error - weight) < 0.1 * np.linalg.norm(weight):
        return NO_GRAVITY
    return None


def held_at_start(errors: Array, joints: Array, joint_covariance: Array) -> bool:
    """Whether a calibrated arm is loaded, by the `errors` that the calibration leaves with its own biases."""
    chi_square = errors[joints] @ np.linalg.solve(joint_covariance, errors[joints])
    return bool(chi_square > _HELD or _PUSH[0] < np.linalg.norm(errors[:3]) < _PUSH[1])


def fault_at_zeroing(signals: Array, joints: Array, joint_covariance: Array) -> Fault | None:
    """`signals` are what the model expects of the sensors, gravity's part of it, and the residual.

    `joints` are the channels of the torques that are measured.
    """
    load, weight, raw = signals
    torques = raw[joints]
    named = diagnose(JOINTS, *signals[:, joints]) if np.linalg.norm(weight[joints]) > 3.0 else None
    if named or torques @ np.linalg.solve(joint_covariance, torques) > _IMPLAUSIBLE:
        return named or JOINT_MISMATCH
    # The base sensor bears none of the weight if it was tared, else all of it, and perhaps a plate too.
    borne = 1 - raw[:3] @ load[:3] / (load[:3] @ load[:3] + 1.0)
    return WRENCH_SIGN if borne < -0.5 else _WRENCH_MISMATCH if 0.25 < borne < 0.6 else None


def _followed(squared_load: float, squared_error: float) -> bool:
    return bool(squared_load > _CONFIRMING**2 and squared_error < _LIGHT**2 * squared_load)


class Probation:
    """Until a block of sensors has been seen to follow the model, a residual that mimics its load is no push.

    An arm that yields to a push is accelerated by it, so a push too mimics the load, but only for a moment.
    """

    def __init__(self, signals: Array, sensor: int, block: slice, earlier: Fault | None) -> None:
        """`signals` are the model's load, gravity's part of it, and the uncorrected residual, at zeroing.

        `earlier` is the fault of the last attempt at zeroing.
        """
        self._block, self._sensor, wrench = block, sensor, sensor != JOINTS
        self._start, self._weights = signals, np.ones(signals.shape[1])
        self._weights[block][: 3 * (sensor == BASE)] = _LEVER  # a tool is light, so its newtons count whole
        self._moments = np.zeros((3, 3))  # of the signals' changes, over the recent past
        self._since = math.inf
        self._lately = deque([signals], maxlen=8)
        self._touched = self._pushed = False
        _, weight, error = np.sum(signals[:, self._block] ** 2, axis=1)
        self.over = not wrench and weight > (2 * _CONFIRMING) ** 2 and _followed(weight, error)
        self._fault = earlier if earlier in (EFFORT_SIGN, NO_GRAVITY) and not wrench else None

    def judge(self, time: float, signals: Array, touched: bool) -> Fault | None:
        changes = (self._weights * (signals - self._start))[:, self._block]
        if touched and not self._touched:  # a wrong set-up errs by twice the load's change at most
            load, _, error = np.linalg.norm(
                (self._weights * (signals - self._lately[0]))[:, self._block], axis=1
            )
            self._pushed = error > 3 * load + 0.5
        self._touched = touched
        self._lately.append(signals)
        if touched and self._pushed:
            return self._fault
        self._moments += 0.4 * (changes @ changes.T - self._moments)
        load, weight, error = self._moments.diagonal().tolist()
        if _followed(weight, error):
            self.over = True
            return None
        blatant = weight > _CONFIRMING**2 and error > max(0.7**2 * weight, 0.5**2 * load)
        mimics = self._mimics(load, self._moments[0, 2], error) or self._mimics(
            weight, self._moments[1, 2], error
        )
        if not ((touched or blatant) and mimics):
            self._since = math.inf
            return self._fault
        if self._since == math.inf:
            self._since, self._weight_then = time, weight
        if time - self._since < _MOMENT:
            return self._fault or DOUBT
        fault = diagnose(self._sensor, *changes) or _MISMATCHES[self._sensor]
        if abs(weight - self._weight_then) > 0.5 * weight > 0.5:  # no push follows the weight that far
            self._fault = fault
        return fault

    def _mimics(self, change: float, shared: float, error: float) -> bool:
        # A sensor that is turned reads as large a change as it should, in another direction.
        turned = self._sensor != JOINTS and abs(error - 2 * shared) < 0.3 * change
        return bool(error < 2.5**2 * change and (turned or shared**2 > 0.6 * change * error))
