"""The slow band's mean over its last steps, in which an error that lasts stands out from ringing.

A collision sets the arm ringing, and the slow band's test then allows for swings as large as the force. But a
swing is the second derivative of a small deflection, so its mean over n steps falls as 1/n.
"""

from collections import deque

from contact_flow_filter.observer.measurement import Measurement
from contact_flow_filter.values import Array

_STEPS = 4  # make 0.1 s, a period of an arm's first mode


class Sustained:
    def __init__(self) -> None:
        self._steps: deque[tuple[Array, Array, Array]] = deque(maxlen=_STEPS)

    def clear(self) -> None:
        self._steps.clear()

    def add(self, slow: Measurement, steady: Array) -> Measurement | None:
        """The mean, if there are enough steps. `steady` is the passing noise without the swings."""
        passing = steady + (slow.passing - steady) / _STEPS**2
        self._steps.append((slow.residual / _STEPS, slow.regressor / _STEPS, passing / _STEPS))
        if len(self._steps) < _STEPS:
            return None
        residual, regressor, passing = (sum(rest, first) for first, *rest in zip(*self._steps, strict=True))
        return Measurement(residual, regressor, passing, *slow[3:])
