"""Telling a wrong set-up from a push.

A reversed sign or a wrong URDF leaves a residual that a contact could often explain. It gives itself away by
following the model's own load, which a push does not.
"""

import math

import numpy as np

from contact_flow_filter.values import WRENCH, Array, Fault

_EFFORT_SIGN = Fault(
    "effort_sign", "The joint efforts have the opposite sign. Reverse the parameter effort_sign."
)
_WRENCH_SIGN = Fault(
    "wrench_sign", "The base wrench has the opposite sign. Reverse the parameter wrench_sensor.sign."
)
_NO_GRAVITY = Fault(
    "no_gravity",
    "The joint efforts do not include gravity. Have the driver publish the measured link-side torque; "
    "if it has taken gravity out, set gravity:=[0,0,0] and use_base_wrench:=false.",
)
JOINT_MISMATCH = Fault(
    "model_mismatch",
    "Model mismatch: the joint torques do not fit. If nothing touches the arm, check the URDF's masses and the "
    "parameters gravity and payload.mass, or run 'contact-flow-filter calibrate'.",
)
_WRENCH_MISMATCH = Fault(
    "wrench_mismatch",
    "Model mismatch: the base wrench does not fit. Check wrench_sensor.xyz, wrench_sensor.rpy and the URDF's masses.",
)
_DOUBT = Fault("settling", "A push cannot yet be told from a wrong model.")
_MOMENT = 0.2  # [s]
_LEVER = 0.4  # [m] weighs a force against a moment
_CONFIRMING = 5.0  # [N·m] of change in the model's load, which the sensors have followed
_IMPLAUSIBLE = 80.0  # chi-square of the joints' residual, under the prior


def diagnose(wrench: bool, load: Array, error: Array) -> Fault | None:
    """Name the error of a block of channels, if it has the marks of a reversed sign or of missing gravity."""
    size = np.linalg.norm(load)
    if np.linalg.norm(error - 2 * load) < 0.5 * size:
        return _WRENCH_SIGN if wrench else _EFFORT_SIGN
    if not wrench and np.linalg.norm(error - load) < 0.2 * size:
        return _NO_GRAVITY
    return None


def fault_at_zeroing(load: Array, raw: Array, joint_covariance: Array, has_wrench: bool) -> Fault | None:
    """`load` is what the model expects of the sensors, and `raw` is that less what they measure."""
    torques = raw[WRENCH:]
    named = diagnose(False, load[WRENCH:], torques) if np.linalg.norm(load[WRENCH:]) > 3.0 else None
    if named or torques @ np.linalg.solve(joint_covariance, torques) > _IMPLAUSIBLE:
        return named or JOINT_MISMATCH
    if not has_wrench:
        return None
    # The sensor bears none of the weight if it was tared, else all of it, and perhaps a plate too.
    borne = 1 - raw[:3] @ load[:3] / (load[:3] @ load[:3] + 1.0)
    return _WRENCH_SIGN if borne < -0.5 else _WRENCH_MISMATCH if 0.25 < borne < 0.6 else None


class Probation:
    """Until a block of sensors has been seen to follow the model, a residual that mimics its load is no push.

    An arm that yields to a push is accelerated by it, so a push too mimics the load, but only for a moment.
    """

    def __init__(self, load: Array, wrench: bool) -> None:
        self._block = slice(WRENCH) if wrench else slice(WRENCH, None)
        self._start, self._wrench = load, wrench
        self._weights = np.where(np.arange(len(load)) < 3, _LEVER, 1.0)
        self._moments = np.zeros((2, 2))  # of the load's change and the error, over the recent past
        self._since = math.inf
        self._fault: Fault | None = None
        self.over = False

    def judge(self, time: float, load: Array, raw_change: Array, touched: bool) -> Fault | None:
        """`raw_change` is that of the uncorrected residual since zeroing."""
        pair = (self._weights * [load - self._start, raw_change])[:, self._block]
        self._moments += 0.1 * (pair @ pair.T - self._moments)
        (change, shared), (_, error) = self._moments.tolist()
        if not touched or (error < 0.25**2 * change and change > 1.0):
            self._since, self._fault = math.inf, None
            self.over = change > _CONFIRMING**2 and error < 0.25**2 * change
        elif error < 2.5**2 * change and self._mimics(change, shared, error):
            self._since = min(self._since, time)
            if time - self._since < _MOMENT:
                return _DOUBT
            mismatch = _WRENCH_MISMATCH if self._wrench else JOINT_MISMATCH
            self._fault = diagnose(self._wrench, *pair) or self._fault or mismatch
        elif not self._fault:
            self._since = math.inf
        return self._fault

    def _mimics(self, change: float, shared: float, error: float) -> bool:
        # A sensor that is turned reads as large a change as it should, in another direction.
        turned = self._wrench and abs(error - 2 * shared) < 0.3 * change
        return turned or shared**2 > 0.7 * change * error


class Release:
    """If the arm was held while it was zeroed, letting go looks like a push that undoes what was learnt."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._undone_since: float | None = None
        self.watching = True

    def judge(
        self, time: float, raw: Array, residual: Array, touched: bool, has_wrench: bool
    ) -> tuple[bool, bool]:
        """Whether the residual may be such a release, and whether it has turned out to be one."""
        if not touched:
            self.watching &= self._since is None or time - self._since < 0.1
            self._since = None
            return False, False
        self._since = time if self._since is None else self._since
        weights = np.ones(len(raw))
        # The wrench counts only if it is untared, and so has a known zero.
        weights[:WRENCH] = (
            [_LEVER / 2] * 3 + [0.5] * 3 if has_wrench and np.linalg.norm(raw[:3]) < 60 else 0.0
        )
        learnt, change = weights * (raw - residual), weights * residual
        size = np.linalg.norm(learnt)
        undone = -(change @ learnt) / (size**2 + 1e-9)
        if (
            size < 2.0
            or undone > 1.5
            or undone * size < 0.85 * np.linalg.norm(change)
            or time - self._since > 2.0
        ):
            self._undone_since = None
            self.watching = time - self._since < 0.1
            return False, False
        if undone < 0.6:
            self._undone_since = None
        elif self._undone_since is None:
            self._undone_since = time
        return True, self._undone_since is not None and time - self._undone_since > 0.08
