"""Telling when a touch has ended, although the arm rings and the slow band lags."""

import math

import numpy as np

from contact_flow_filter.observer.detector import RELEASE, TOUCH
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.values import Array

_FADED = 0.35  # of a touch's recent peak; under it in both bands, what is left may be ringing
_PEAK_TIME = 0.3  # [s] for which that peak is remembered


class Fading:
    """The sizes of one touch. `residual` is the corrected fast band, and `held` the corrected slow one."""

    def __init__(self, first_noise: Array) -> None:
        self.first_noise = np.array(first_noise)
        """The slow band's passing covariance as the touch began."""
        self._peak = self._greatest = 0.0

    def note(self, residual: Array) -> None:
        self._greatest = max(self._greatest, _length(residual))

    def step(self, period: float, held: Array) -> None:
        self._peak = max(self._peak * math.exp(-period / _PEAK_TIME), _length(held))

    def faded(self, residual: Array, held: Array, fast: Measurement, lasting: Array) -> bool:
        """Whether the slow band merely lags behind the fall, or has fallen too."""
        return _length(residual) < _FADED * max(self._peak, _length(held)) and (
            _length(held) < _FADED * self._peak or fast.score(held - residual, lasting, TOUCH) > TOUCH
        )

    def excused(self, held: Array, calm: Measurement, lasting: Array) -> bool:
        """Whether the slow band shows no touch under its `calm` noise: no jolt may pass for the end."""
        return _length(held) < self._peak and calm.score(held, lasting, RELEASE) < RELEASE

    def lingers(self, residual: Array) -> bool:
        """Whether so much is left that it may be the doubt that has grown."""
        return _length(residual) > _FADED * self._greatest

    def is_back(self, residual: Array) -> bool:
        return 0 < (1 - _FADED) * self._peak < _length(residual)


def _length(values: Array) -> float:
    return math.sqrt(values.dot(values))
