"""The momentum observer.

The base counts as six more degrees of freedom, which its sensor drives. One observer then gives the base
wrench and the joint torques with the same lag, and no acceleration is measured. Over one sample period,

    external = (change of momentum M v, less the part due to the change of M) / dt + C v + g - measured,

and two first-order stages smooth this. The kinematics pass through the same stages, to lag as much.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.values import WRENCH, Array

_RESIDUAL, _MEASURED, _POSITION, _VELOCITY, _ACCELERATION = range(5)
_JITTER_TIME = 0.5  # [s] over which the sensors' white noise is averaged


class MomentumObserver:
    """Its arrays are views that each `update` overwrites."""

    def __init__(self, dynamics: Dynamics, bandwidth: float) -> None:
        self._dynamics, self.bandwidth = dynamics, bandwidth
        size = WRENCH + len(dynamics.parameters)
        self._stages = np.zeros((2, 5, size))
        self._previous = np.zeros((5, size))
        self.inertia = np.zeros((size, size))
        self._slopes = np.zeros((2, size))
        self._jitter = np.zeros((2, size))
        self._clock = np.zeros(3)  # samples since the start, samples in the jitter, typical period
        self._time = 0.0
        self.residual, self.measured = self._stages[1, :2]
        self.position, self.velocity, self.acceleration = self._stages[1, _POSITION:, WRENCH:]

    def restart(self) -> None:
        """Forget the last sample, after a gap that cannot be integrated over."""
        self._clock[0] = 0

    def update(self, time: float, position: Array, velocity: Array, measured: Array) -> None:
        """`measured` is what drives the arm: the support's wrench on it, then the joint torques."""
        inertia, bias = self._dynamics.terms(position, velocity)
        period, self._time = time - self._time, time
        _advance(
            self._stages, self._previous, self.inertia, self._slopes, self._jitter, self._clock,
            self.bandwidth, period, inertia, bias, position, velocity, measured,
        )  # fmt: skip

    def weight(self) -> Array:
        """What the sensors would read if the arm stood still in its lagged pose."""
        return self._dynamics.terms(self.position, 0 * self.velocity)[1]

    @property
    def stages(self) -> Array:
        """The residual and the measurement after each stage; their difference gives the rate of change."""
        return self._stages

    @property
    def correlation_time(self) -> float:
        return max(4 / self.bandwidth, float(self._clock[2]))

    def noise(self, wrench_period: float) -> tuple[Array, Array]:
        """What the sensors' white noise leaves: the residual's covariance, the acceleration's variance."""
        return _propagate(self._jitter, self.inertia, self.bandwidth, self._clock[2], wrench_period)


@c.kernel
def _advance(
    stages: Array, previous: Array, previous_inertia: Array, slopes: Array, jitter: Array, clock: Array,
    bandwidth: float, period: float, inertia: Array, bias: Array, position: Array, velocity: Array,
    measured: Array,
) -> None:  # fmt: skip
    now = np.zeros_like(previous)
    for i in range(len(bias)):
        now[_RESIDUAL, i], now[_MEASURED, i] = bias[i] - measured[i], measured[i]
    for j in range(len(position)):
        now[_POSITION, WRENCH + j], now[_VELOCITY, WRENCH + j] = position[j], velocity[j]
    mean, gain = np.zeros_like(previous), 1.0
    _blend(mean, now, 1.0)
    if clock[0]:
        _blend(mean, previous, 0.5)
        for j in range(WRENCH, len(bias)):
            mean[_ACCELERATION, j] = (now[_VELOCITY, j] - previous[_VELOCITY, j]) / period
            for i in range(len(bias)):
                mean[_RESIDUAL, i] += (inertia[i, j] + previous_inertia[i, j]) / 2 * mean[_ACCELERATION, j]
        gain = _gain(bandwidth, period)
        _measure_jitter(now, previous, slopes, jitter, clock, period)
    _blend(stages[0], mean, gain)
    _blend(stages[1], stages[0], gain)
    _blend(previous, now, 1.0)
    _blend(previous_inertia, inertia, 1.0)
    clock[0] += 1


@c.inner_kernel
def _blend(matrix: Array, towards: Array, share: float) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = (1 - share) * matrix[i, j] + share * towards[i, j]


@c.inner_kernel
def _gain(bandwidth: float, period: float) -> float:
    """Nearly proportional to the period, so that the momentum's changes add up over uneven samples."""
    return min(bandwidth * period / (1 + bandwidth * period / 2), 1.0)


@c.inner_kernel
def _measure_jitter(
    now: Array, previous: Array, slopes: Array, jitter: Array, clock: Array, period: float
) -> None:
    """White noise shows in second differences, where motion and pushes hardly do."""
    clock[1] += clock[0] > 1
    weight = max(1 / max(clock[1], 1.0), period / _JITTER_TIME)
    clock[2] += max(weight, period / 0.05 if period < 0.05 else 1.0) * (period - clock[2])
    for row, signal in enumerate((_MEASURED, _VELOCITY)):
        for i in range(now.shape[1]):
            slope = (now[signal, i] - previous[signal, i]) / period
            if clock[0] > 1:
                variance = ((slope - slopes[row, i]) * period) ** 2 / 6
                if clock[1] > 30:  # a knock is not noise
                    variance = min(variance, 25 * jitter[row, i] + 1e-10)
                jitter[row, i] += weight * (variance - jitter[row, i])
            slopes[row, i] = slope


@c.kernel
def _propagate(
    jitter: Array, inertia: Array, bandwidth: float, period: float, wrench_period: float
) -> tuple[Array, Array]:
    period = max(period, 1e-5)
    gain = _gain(bandwidth, period)
    passed = gain * (2 - 2 * gain + gain**2) / (2 - gain) ** 3  # of white noise, through both stages
    differenced = 2 * gain**3 / (2 - gain) ** 3 / period**2  # of its rate of change
    acceleration = differenced * jitter[1]
    covariance = np.zeros_like(inertia)
    for i in range(len(inertia)):
        # Interpolating a slow wrench hides its noise from second differences, and makes it last longer.
        slowness = max(wrench_period / period, 1.0) ** 4 if i < WRENCH else 1.0
        covariance[i, i] = passed * slowness * jitter[0, i] + (0.01 if i < 3 else 0.002) ** 2
        for k in range(len(inertia)):
            for j in range(WRENCH, len(inertia)):
                covariance[i, k] += inertia[i, j] * acceleration[j] * inertia[k, j]
    return covariance, acceleration[WRENCH:]
