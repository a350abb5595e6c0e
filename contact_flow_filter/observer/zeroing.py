"""Zeroing, and the time after it in which the set-up is not yet trusted."""

import math

import numpy as np

from contact_flow_filter.observer import plausibility
from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.values import WRENCH, Fault

_DURATION = 0.18  # [s] of data in which the arm is taken to be untouched

ZEROING = Fault("zeroing", "Zeroing the sensors. Do not touch the arm for a moment.")


class Zeroing:
    """One attempt. If it turns out to be spoilt, `again` asks for the next."""

    def __init__(
        self, momentum: MomentumObserver, correction: Correction, has_wrench: bool, fault: Fault
    ) -> None:
        self._momentum, self._correction, self._has_wrench = momentum, correction, has_wrench
        self._prior = correction.learner.mean.copy(), correction.learner.covariance.copy()
        self._left, self._time = _DURATION, math.inf
        self._release = plausibility.Release()
        self._probations: list[plausibility.Probation] = []
        self.fault: Fault | None = fault
        self.again = False

    @property
    def running(self) -> bool:
        return self._left > 0

    def trust(self) -> None:
        """The model was changed on purpose, so a change of its load proves nothing."""
        self._release.watching = False
        self._probations.clear()

    def update(self, time: float) -> None:
        momentum, correction = self._momentum, self._correction
        if self._left > 0:
            self._left -= min(max(time - self._time, 0.0), 0.05)
            self._time = time
            if self._left <= 0:
                self._finish()
            return
        self.fault = None
        for probation in self._probations:
            if not probation.over:
                load = momentum.measured + momentum.residual
                fault = probation.judge(time, load, momentum.residual - self._raw, correction.touched)
                self.fault = self.fault if self.fault and not self.fault.passing else fault or self.fault
        if self._release.watching:
            raw = momentum.residual - self._expected
            held, self.again = self._release.judge(
                time, raw, correction.residual, correction.touched, self._has_wrench
            )
            self.fault = self.fault or (ZEROING if held else None)

    def _finish(self) -> None:
        momentum, lesson, (mean, covariance) = self._momentum, self._correction.lesson, self._prior
        assert lesson is not None
        self._raw = momentum.residual - self._correction.residual
        self._expected = lesson.regressor @ mean
        load, joints = momentum.measured + momentum.residual, lesson.regressor[WRENCH:]
        doubt = (
            joints @ covariance @ joints.T
            + lesson.sensor[WRENCH:, WRENCH:]
            + lesson.activity * np.eye(len(joints))
        )
        self.fault = plausibility.fault_at_zeroing(
            load - self._expected, self._raw - self._expected, doubt, self._has_wrench
        )
        self.again = self.fault is not None
        self._probations = [plausibility.Probation(load, wrench) for wrench in {False, self._has_wrench}]
