"""The slow band's mean over its last steps, in which an error that lasts stands out from ringing.

A collision sets the arm ringing, and the slow band's test then allows for swings as large as the force. But a
swing is the second derivative of a small deflection, so its mean over n steps falls as 1/n.
"""

from collections import deque
from functools import reduce
from operator import add

from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.values import Array

_STEPS = 4  # make 0.1 s, a period of an arm's first mode


class Sustained:
    def __init__(self) -> None:
        self._steps: deque[tuple[Array, Array, Array, Array]] = deque(maxlen=_STEPS)
        self._calm = _STEPS

    def clear(self) -> None:
        self._steps.clear()

    def add(self, slow: Measurement, steady: Array) -> Measurement | None:
        """The mean, if there are enough steps, and swings have outweighed the `steady` noise in any."""
        swings = slow.passing - steady
        self._steps.append((slow.residual, slow.regressor.copy(), steady, swings))
        self._calm = 0 if (swings - steady).diagonal().dot(slow.live) > 0 else self._calm + 1
        if not self._calm < _STEPS == len(self._steps):
            return None
        residual, regressor, steady, swings = (
            reduce(add, own) / _STEPS for own in zip(*self._steps, strict=True)
        )
        return Measurement(residual, regressor, steady + swings / _STEPS**2, *slow[3:])
