"""Whether a residual is a touch."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array, Noise

_SMOOTHING = 0.03  # [s]
_SUSPENSE = 0.2  # [s] in which a faint residual must turn into a touch, or else is learnt
_PLAIN = 8.0  # thresholds, beyond which one sample is enough


def touch_threshold(channels: int) -> float:
    """Gaussian noise exceeds this chi-square about once in a billion samples."""
    return 40 + 2.4 * channels


class Detector:
    """A plain push counts at once. A faint one must show in a smoothed residual, as a glitch does not."""

    def __init__(self, channels: int, measured: int) -> None:
        self._threshold = touch_threshold(measured)
        self._factors = np.array([np.eye(channels)] * 2)
        self._smoothed = np.zeros((2, channels))  # and room to work in
        self._suspected = 0.0
        self.touched = self.suspect = False
        """A suspect residual may be the start of a touch, and is not to be learnt from."""

    def expect(self, noise: Noise) -> None:
        _factor(self._factors, noise.sensor, noise.model, noise.correlation_time)

    def reconsider(self, residual: Array) -> None:
        """Judge the sample that began a touch again, by newer noise."""
        self.touched = False
        self.judge(residual, 0.0)

    def judge(self, residual: Array, period: float) -> None:
        now, smoothed = _surprises(self._factors, self._smoothed, residual, period)
        now, smoothed = now / self._threshold, smoothed / self._threshold
        if self.touched:
            self.touched = now > (0.4 if smoothed > 3 else 0.1) and (smoothed > 0.4 or now > 1)
            if not self.touched and smoothed > 1:  # a release: what is left in the smoothing is no touch
                self._smoothed[0], smoothed = 0.0, 0.0
        else:
            self.touched = now > _PLAIN or (now > 0.4 and smoothed > 1)
        self._suspected = self._suspected + period if smoothed > 0.7 else 0.0
        self.suspect = self.touched or 0 < self._suspected < _SUSPENSE


@c.kernel
def _factor(factors: Array, sensor: Array, model: Array, correlation_time: float) -> None:
    for row, share in enumerate((1.0, correlation_time / (correlation_time + 1.5 * _SMOOTHING))):
        for i in range(len(sensor)):
            for j in range(i + 1):
                factors[row, i, j] = share * sensor[i, j] + model[i, j]
        c.cholesky(factors[row], len(sensor))


@c.kernel
def _surprises(factors: Array, smoothed: Array, residual: Array, period: float) -> tuple[float, float]:
    for i in range(len(residual)):
        smoothed[0, i] += (residual[i] - smoothed[0, i]) * period / (period + _SMOOTHING)
        smoothed[1, i] = residual[i]
    now = c.whiten(factors[0], smoothed[1], len(residual))
    for i in range(len(residual)):
        smoothed[1, i] = smoothed[0, i]
    return now, c.whiten(factors[1], smoothed[1], len(residual))
