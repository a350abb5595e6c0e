"""Zeroing, and the time after it in which the set-up is not yet trusted."""

import math

import numpy as np

from contact_flow_filter.observer.bands import BASE, JOINTS, LOAD, RESIDUAL, SLOW, WRIST
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.hindsight import ZEROING, Hindsight, Prior
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.plausibility import (
    HELD,
    JOINT_MISMATCH,
    Probation,
    fault_at_zeroing,
    held_at_start,
)
from contact_flow_filter.values import Array, Fault

_DURATION = 0.17  # [s] of data in which the arm is taken to be untouched


class Zeroing:
    """One attempt. If it turns out to be spoilt, `again` asks for the next."""

    def __init__(self, momentum: MomentumObserver, correction: Correction, fault: Fault, wary: bool) -> None:
        """Be `wary` if the first estimate is a calibration, and no one has said that the arm is untouched."""
        self._calibrated = correction.estimate.mean.copy() if wary else None
        self._momentum, self._correction, self._sensors = momentum, correction, correction.estimate.at.sensors
        self._prior = Prior(correction)
        self._left, self._time = _DURATION, math.inf
        self._hindsight: Hindsight | None = None
        self._probations: list[Probation] = []
        self.fault: Fault | None = fault
        self.again = False

    @property
    def running(self) -> bool:
        return self._left > 0

    def trust(self) -> None:
        """The model was changed on purpose, so a change of its load proves nothing."""
        self._hindsight, self._probations = None, []

    def update(self, time: float) -> None:
        correction = self._correction
        if self.running:
            self._left -= min(max(time - self._time, 0.0), 0.05)
            self._time = time
            if self.running or self._finish():
                return
        self._probations = [probation for probation in self._probations if not probation.over]
        faults = [
            probation.judge(time, self._signals(), correction.touched) for probation in self._probations
        ]
        if self._hindsight:
            faults.append(self._hindsight.judge(time, self._momentum.residual, any(faults)))
            self.again = self._hindsight.spoilt
        self.fault = min(filter(None, faults), key=lambda fault: fault.passing, default=None)

    def _finish(self) -> bool:
        """Returns whether what was learnt is too far from the model to be believed."""
        fits = self._correction.adopt()
        signals, live = self._signals(), self._correction.live
        joints = np.arange(len(live))[self._sensors[JOINTS]][live[self._sensors[JOINTS]]]
        doubt = self._prior.doubt()[np.ix_(joints, joints)]
        fast = np.array([*signals[:2], self._momentum.residual])
        calibrated = np.array([*signals[:2], self._prior.correct(signals[2])])
        earlier, self.fault = self.fault, fault_at_zeroing(calibrated, joints, doubt)
        if self._calibrated is not None and self.fault in (None, JOINT_MISMATCH):
            errors = (signals[2] - self._correction.slow.regressor @ self._calibrated) * live
            self.fault = HELD if held_at_start(errors, joints, doubt) else None
        self._probations = [
            Probation(signals, sensor, self._sensors[sensor], earlier)
            for sensor in (JOINTS, BASE, WRIST)
            if live[self._sensors[sensor]].any()
        ]
        self._hindsight = Hindsight(self._correction, self._prior, fast)
        self.fault = self.fault or (None if fits else ZEROING)  # a push came or went meanwhile
        self.again = self.fault is not None
        return self.again

    def _signals(self) -> Array:
        momentum = self._momentum
        load, residual = momentum.bands[SLOW, [LOAD, RESIDUAL]]
        return np.array([load, momentum.weight(), residual]) * self._correction.live
