"""The momentum observer.

The base counts as six more degrees of freedom, which its sensor drives; so does a tool behind a wrist sensor.
One observer then gives every channel with the same lag, and no acceleration is measured. Over one period,

    external = (change of momentum M v, less the part due to the change of M) / dt + C v + g - measured,

which is then smoothed into two bands.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer.stand_in import fill_efforts
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.values import WRENCH, Array

PRESLIDING = 0.002
"""[rad] of travel from no friction to all of it; strain-wave gears take 1 to 5 mrad."""
_SETTLING = 13.5  # of a stage's time constants, after which three stages have forgotten a start
_JITTER_MEMORY = 500  # samples, which fix a variance to 10%
_USUAL = 2.5  # standard deviations of a second difference; what lies beyond may be an outlier
_KNOCK = 16.0  # variances beyond which a second difference is no noise

_SINCE_RESTART, _SAMPLES, _VELOCITIES, _AGE, _PERIOD, _GAINS_PERIOD = range(6)
_VARIANCE, _SLOPE = range(2)


class MomentumObserver:
    """Its arrays are views that each `update` overwrites."""

    def __init__(self, dynamics: Dynamics, bandwidth: float, has_efforts: bool) -> None:
        self._steady = None if has_efforts else np.zeros(WRENCH)
        self._dynamics, self._corner = dynamics, 1.6 * bandwidth  # with half a sample, a lag of 2 / bandwidth
        self.settled = False
        """Whether the residual is of use, which takes a moment after a restart."""
        size = dynamics.size
        self._stages = np.zeros((6, b.FILTERED, size))  # the last sample, then each stage
        self._jitter = np.zeros((2, 2, size))  # of the measurements and of the velocities
        self._gains = np.zeros((2, 3))
        self._clock = np.zeros(6)
        self._time, self._differenced = 0.0, False
        self.inertia = np.zeros((size, size))
        self.bands = np.zeros((2, b.ROWS, size))
        self.residual, self.measured = self.bands[b.FAST, : b.POSITION]
        self.position = self.bands[b.FAST, b.POSITION, dynamics.joints]
        self.first = self._stages[1]
        """The `FILTERED` rows after the first stage alone."""
        self.felt = self._stages[3, b.FELT]
        """Write the touch's part of the fast residual here, and the slow band knows its own."""

    def restart(self) -> None:
        """Forget the last sample, after a gap that cannot be integrated over."""
        self._clock[_SINCE_RESTART] = self.felt[:] = 0
        self.settled = False

    def update(
        self,
        time: float,
        position: Array,
        velocity: Array,
        measured: Array,
        periods: Array,
        differenced: bool,
    ) -> None:
        """`measured` is what drives each coordinate, and `periods` are those of each sensor's values [s]."""
        if differenced != self._differenced:  # the new source's noise would all pass for outliers
            self._differenced, self._clock[_VELOCITIES] = differenced, 0
        inertia, bias = self._dynamics.terms(position, velocity)
        period, self._time = time - self._time, time
        if self._steady is not None:
            since = period if self._clock[_SINCE_RESTART] else math.inf
            fill_efforts(measured, self._steady, since, inertia, bias, len(position))
        self.settled = _advance(
            self._stages, self.bands, self.inertia, self._jitter, self._gains, self._clock,
            self._corner, period, periods, inertia, bias, position, velocity, measured,
        )  # fmt: skip

    def count_as_felt(self, untouched: Array) -> None:
        """What the slow band holds beyond an `untouched` residual is the tail of a touch that has ended."""
        self._stages[4:, b.FELT] = self._stages[4:, b.RESIDUAL] - untouched

    def first_noise(self) -> Array:
        """The covariance that white noise leaves in the residual of `first`."""
        share = self._corner * float(self._clock[_PERIOD])
        gain, (measured, velocity) = share / (2 + share), self._jitter[_VARIANCE]
        swings = velocity * gain * 2 * self._corner**2 / (share * (1 + share))
        return np.add(np.diag(gain * measured), self.inertia * swings @ self.inertia)

    def weight(self) -> Array:
        """What the sensors would read if the arm stood still in the slow band's pose."""
        position = self.bands[b.SLOW, b.POSITION, self._dynamics.joints]
        return self._dynamics.terms(position, 0 * position)[1]

    @property
    def unsmoothed(self) -> float:
        """The share of the fast band's variance that is left in the slow band, which starts as its copy."""
        return math.exp(-b.SLOW_CORNER * max(self._clock[_AGE] - _SETTLING / self._corner, 0.0))

    @property
    def correlation_time(self) -> float:
        """[s] in which the fast band gives one independent sample."""
        return max(16 / 3 / self._corner, float(self._clock[_PERIOD]))


@c.kernel
def _advance(
    stages: Array, bands: Array, last_inertia: Array, jitter: Array, gains: Array, clock: Array,
    corner: float, period: float, periods: Array, inertia: Array, bias: Array, position: Array,
    velocity: Array, measured: Array,
) -> bool:  # fmt: skip
    last, now = stages[0], np.zeros_like(stages[0])
    for i in range(len(bias)):
        now[b.RESIDUAL, i] = bias[i] - measured[i]
        now[b.MEASURED, i] = measured[i]
    for j in range(WRENCH, WRENCH + len(position)):
        now[b.EFFORT, j] = measured[j]
        now[b.POSITION, j], now[b.VELOCITY, j] = position[j - WRENCH], velocity[j - WRENCH]
        travel = (now[b.POSITION, j] - last[b.POSITION, j]) * (clock[_SAMPLES] > 0)
        now[b.STICK, j] = min(max(last[b.STICK, j] + travel / PRESLIDING, -1.0), 1.0)
    mean, slowness = now.copy(), np.ones(len(bias))
    if clock[_SINCE_RESTART]:
        b.blend(mean, last, 0.5, b.EFFORT)
        for j in range(WRENCH, WRENCH + len(position)):
            mean[b.ACCELERATION, j] = (now[b.VELOCITY, j] - last[b.VELOCITY, j]) / period
            for i in range(len(bias)):
                mean[b.RESIDUAL, i] += (inertia[i, j] + last_inertia[i, j]) / 2 * mean[b.ACCELERATION, j]
        clock[_SAMPLES], clock[_VELOCITIES] = clock[_SAMPLES] + 1, clock[_VELOCITIES] + 1
        clock[_AGE] += period
        clock[_PERIOD] += max(1 / clock[_SAMPLES], min(period / 0.05, 1.0)) * (period - clock[_PERIOD])
        for i in range(len(bias)):
            slowness[i] = max(periods[b.sensor_of(i, len(position))] / clock[_PERIOD], 1.0)
        _measure_jitter(now, last, jitter, clock, period, slowness, mean)
    else:
        clock[_AGE], period = 0.0, math.inf
    if abs(clock[_PERIOD] - clock[_GAINS_PERIOD]) > 0.05 * clock[_PERIOD]:
        clock[_GAINS_PERIOD] = clock[_PERIOD]
        b.white_noise_gains(corner, clock[_PERIOD], gains)
    b.smooth(stages[1:], mean, corner, period, clock[_AGE] - 0.6 * _SETTLING / corner)
    b.blend(last, now, 1.0, b.FILTERED)
    b.blend(last_inertia, inertia, 1.0, len(inertia))
    clock[_SINCE_RESTART] += 1
    noise = jitter[_VARIANCE].copy()
    noise[0] *= slowness  # a slow sensor's noise lasts longer
    b.describe(bands, stages[1:], noise, gains, corner, period, clock[_PERIOD] * slowness.max())
    return bool(clock[_AGE] * corner >= _SETTLING)


@c.inner_kernel
def _measure_jitter(
    now: Array, last: Array, jitter: Array, clock: Array, period: float, slowness: Array, out: Array
) -> None:
    """White noise shows in second differences, where motion and pushes hardly do. So does a lone outlier."""
    variances, slopes = jitter[_VARIANCE], jitter[_SLOPE]
    for row, (signal, count) in enumerate(((b.MEASURED, clock[_SAMPLES]), (b.VELOCITY, clock[_VELOCITIES]))):
        weight = 1 / min(max(count - 1, 1.0), _JITTER_MEMORY)
        for i in range(now.shape[1]):
            slope = (now[signal, i] - last[signal, i]) / max(period, clock[_PERIOD])
            if clock[_SINCE_RESTART] > 1:
                kink = (slope - slopes[row, i]) * clock[_PERIOD]
                variance = kink**2 / 6 * slowness[i] ** 3  # interpolation hides noise
                if count > _KNOCK:
                    variance = min(variance, _KNOCK * slowness[i] * variances[row, i] + 1e-10)
                variances[row, i] += weight * (variance - variances[row, i])
                usual = _USUAL * math.sqrt(6 * variances[row, i])
                outlier = (
                    max(abs(kink) * slowness[i] - usual, 0.0) / 2 * slowness[i]
                )  # its area, in one sample
                out[b.SPIKE + row, i] = outlier / clock[_PERIOD] if signal == b.VELOCITY else outlier
            slopes[row, i] = slope
