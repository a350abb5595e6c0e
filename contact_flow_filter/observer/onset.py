"""The start of a touch on an arm that has proved exact.

The fast band's smoothing is for ringing and friction, and its error model for all the rest. An exact arm
has none of those, so the first stage alone can be tested, uncorrected and against white noise.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer.detector import PLAIN, TOUCH, contact_score
from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.noise import add_along
from contact_flow_filter.observer.parameter_filter import chi_square, whitening
from contact_flow_filter.values import WRENCH, Array

_THRESHOLD = PLAIN * TOUCH


class Onset:
    def __init__(self, momentum: MomentumObserver) -> None:
        self._momentum, self._score = momentum, np.zeros(1)
        self._expected: tuple[Array, ...] = ()

    def expect(self, seen: Measurement, lasting: Array | None) -> None:
        """What each sample is held against until the next step. Without a `lasting` error, none is tested."""
        self._expected = ()
        if lasting is not None:
            momentum = self._momentum
            covariance = lasting + momentum.first_noise()
            white = whitening(covariance, seen.live)
            self._expected = momentum.first, momentum.inertia, covariance, white, *seen[3:6], self._score

    def seen(self) -> bool:
        return bool(self._expected) and _seen(*self._expected)


@c.kernel
def _seen(
    first: Array, inertia: Array, covariance: Array, white: Array, screws: Array, bodies: Array, live: Array,
    last: Array,
) -> bool:  # fmt: skip
    """No verdict rests on one sample: the `last` score must have been half way there, and lower."""
    score = chi_square(white, first[b.RESIDUAL])
    if score > _THRESHOLD / 2:
        outliers = np.diag(first[b.SPIKE] ** 2)
        for j in range(WRENCH, len(inertia)):
            add_along(outliers, inertia[j], first[b.JOLT, j] ** 2)
        score = contact_score(first[b.RESIDUAL], covariance, outliers, screws, bodies, live, 0.0)
    before, last[0] = last[0], score
    return bool(score > max(_THRESHOLD, before) and before > _THRESHOLD / 2)
