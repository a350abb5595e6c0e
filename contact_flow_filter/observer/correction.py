"""Taking the model's error out of the residual, and telling when what is left is a touch."""

import math
from collections import deque

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import error_model
from contact_flow_filter.observer.detector import Detector
from contact_flow_filter.observer.joints import Joints
from contact_flow_filter.observer.learner import Learner, Lesson
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.values import WRENCH, Array, Noise

_REFRESH = 0.01  # [s] between updates of the noise
_GUARD = 0.08  # [s] a sample is learnt from only if no touch comes within this time of it
_GUARD_AT_REST = 0.2  # longer, since a hand takes its time and nothing needs to be learnt quickly
_UNDOING_AT_REST = np.array([5.0, 60.0, 5.0])  # [s] memories in which what was learnt may go away again
_UNDOING = np.array([0.1, 0.1, 3.0])  # the same in motion, so the first two hold only what is learnt at rest
_CALMING = 0.15  # [s] in which the arm's activity fades


class Correction:
    def __init__(
        self, dynamics: Dynamics, momentum: MomentumObserver, learner: Learner, wrench: bool
    ) -> None:
        self._dynamics, self._momentum, self.learner = dynamics, momentum, learner
        channels = len(momentum.residual)
        self._first = 0 if wrench else WRENCH
        self._detector = Detector(channels, channels - self._first)
        self.regressor = np.zeros((channels, len(learner.mean)))
        self._acceleration_noise = np.zeros(channels - WRENCH)
        self._pending: deque[Lesson] = deque()
        self.activity = 0.0
        self._settled = np.array([learner.mean] * len(_UNDOING))
        self._joints = Joints(learner, channels - WRENCH)
        self.noise = Noise(np.eye(channels), np.eye(channels), 1.0)
        self.residual = np.zeros(channels)
        self.touched = False
        self.lesson: Lesson | None = None
        """The newest independent sample."""
        self.restart()

    def restart(self) -> None:
        """After a gap, or a jump in time."""
        self._pending.clear()
        self._time = self._refreshed = self._sampled = self._touched_at = -math.inf

    def update(self, time: float, wrench_period: float, trusting: bool) -> bool:
        """While `trusting`, the arm is taken to be untouched. Returns whether the noise is new."""
        momentum = self._momentum
        acceleration = error_model.significant(momentum.acceleration, self._acceleration_noise)
        inertial = self._dynamics.regressor(momentum.position, momentum.velocity, acceleration)
        friction = self._joints.friction_state
        error_model.fill_regressor(self.regressor, inertial, momentum.stages, friction, momentum.bandwidth)
        if refreshed := time - self._refreshed > 0.99 * _REFRESH:
            self._refresh(time, wrench_period, acceleration, trusting)
        self.residual = _correct(momentum.residual, self.regressor, self.learner.mean, self._first)
        if not trusting:
            self._detector.judge(self.residual, min(time - self._time, _GUARD))
        if self._detector.touched and not (self.touched or refreshed):
            # A jolt of the arm's own may have come since the noise was last brought up to date.
            self._refresh(time, wrench_period, acceleration, trusting)
            self._detector.reconsider(self.residual)
            refreshed = True
        self.touched, self._time = self._detector.touched, time
        if self._detector.suspect:
            self._touched_at = time
            self._pending.clear()
        return refreshed

    def _refresh(self, time: float, wrench_period: float, acceleration: Array, trusting: bool) -> None:
        momentum, learner = self._momentum, self.learner
        period = _REFRESH if self._refreshed == -math.inf else time - self._refreshed
        self._refreshed = time
        moving = _activity(momentum.velocity, acceleration)
        self.activity = max(moving, self.activity * math.exp(-period / _CALMING))
        learner.elapse(period, self.activity)

        sensor, self._acceleration_noise = momentum.noise(wrench_period)
        own = error_model.without_pushes(self.regressor, momentum.stages, momentum.bandwidth, sensor)
        self._joints.advance(
            period, momentum.velocity, self.residual[WRENCH:] * self.touched, momentum.inertia, sensor
        )
        ripple = _ripple(momentum.inertia, momentum.velocity)
        if self._first:
            sensor[:WRENCH], sensor[:, :WRENCH], ripple[:, :WRENCH] = 0.0, 0.0, 0.0
            np.fill_diagonal(sensor[:WRENCH], 1e12)
        if time - self._sampled > 0.99 * momentum.correlation_time and time - self._touched_at > _GUARD:
            self._sampled = time
            self.lesson = Lesson(
                time, self.regressor.copy(), momentum.residual.copy(), sensor, self.activity, ripple
            )
            self._pending.append(self.lesson)
        guard, undoing = (_GUARD, _UNDOING) if self.activity > 0.02 else (_GUARD_AT_REST, _UNDOING_AT_REST)
        while self._pending and (trusting or time - self._pending[0].time > guard):
            learner.learn(self._pending.popleft())

        model = learner.uncertainty(own, self.activity)
        forgetting = math.inf if trusting else 0.0 if self.touched else period
        _allow_undoing(model, own, learner.mean, self._settled, forgetting / undoing, self.residual)
        if self._first:
            model[:WRENCH], model[:, :WRENCH] = 0.0, 0.0
        self.noise = Noise(sensor + learner.ripple(ripple), model, momentum.correlation_time)
        self._detector.expect(self.noise)


@c.kernel
def _allow_undoing(
    model: Array, regressor: Array, mean: Array, settled: Array, shares: Array, residual: Array
) -> None:
    """What was learnt lately may have been a push too faint to notice, and its end is then no touch.

    Each row of `settled` is an older `mean`, and is brought up to date by its share.
    """
    recent = np.empty(len(residual))
    for row in range(len(settled)):
        for k in range(len(mean)):
            settled[row, k] += min(shares[row], 1.0) * (mean[k] - settled[row, k])
        undone = size = 0.0
        for i in range(len(residual)):
            recent[i] = 0.0
            for k in range(len(mean) if residual[i] else 0):  # none on a channel without a sensor
                recent[i] += regressor[i, k] * (mean[k] - settled[row, k])
            undone, size = undone - recent[i] * residual[i], size + recent[i] ** 2
        for i in range(len(residual) if 0 < undone < 2 * size else 0):
            for j in range(len(residual)):
                model[i, j] += recent[i] * recent[j] / 2


@c.kernel
def _ripple(inertia: Array, velocity: Array) -> Array:
    directions = np.zeros_like(inertia)
    for j in range(len(velocity)):
        for i in range(len(inertia)):
            directions[WRENCH + j, i] = inertia[i, WRENCH + j] * math.sqrt(abs(velocity[j]))
    return directions


@c.kernel
def _activity(velocity: Array, acceleration: Array) -> float:
    """About 1 in brisk motion and 0 at rest. Friction sets in at a crawl, so speed counts early."""
    speed = jolt = 0.0
    for j in range(len(velocity)):
        speed, jolt = speed + velocity[j] ** 2, jolt + acceleration[j] ** 2
    return speed / (speed + 0.5) + jolt / 300


@c.kernel
def _correct(raw: Array, regressor: Array, mean: Array, first: int) -> Array:
    residual = np.zeros(len(raw))
    for i in range(first, len(raw)):
        error = 0.0
        for k in range(len(mean)):
            error += regressor[i, k] * mean[k]
        residual[i] = raw[i] - error
    return residual
