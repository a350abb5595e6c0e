"""Noticing that the base sensor was tared in mid-run."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import WRENCH, Array

_AWAY = 50  # samples that are neither zero nor touched, after which the sensor's own reading is not zero


class TareWatch:
    """A tare is a step, within one sample, to a reading of zero from one that no push explains."""

    def __init__(self) -> None:
        self._state = np.zeros((3, WRENCH))  # the last reading, the typical step, all that tares took off
        self._state[1] = np.inf
        self._away = _AWAY

    @property
    def typical_step(self) -> Array:
        return np.array(self._state[1])

    def restore(self, wrench: Array, touched: bool) -> tuple[Array, bool]:
        """The reading as it would be without any tare, and whether this sample is one.

        Letting go of a tared sensor also leads to zero; but then the reading was zero before the touch.
        """
        restored, at_zero, tared = _restore(self._state, wrench, self._away >= _AWAY)
        self._away = 0 if at_zero else self._away + (not touched)
        return restored, tared


@c.kernel
def _restore(state: Array, wrench: Array, possible: bool) -> tuple[Array, bool, bool]:
    last, typical, taken = state[0], state[1], state[2]
    at_zero, stepped, known = True, False, typical[0] < np.inf
    for i in range(WRENCH):
        at_zero &= abs(wrench[i]) < 5 * typical[i] + 1e-3
        stepped |= abs(wrench[i] - last[i]) > 8 * typical[i] + 0.05
    at_zero &= known
    tared = possible and at_zero and stepped
    restored = np.empty(WRENCH)
    for i in range(WRENCH):
        if tared:
            taken[i] += last[i] - wrench[i]
        elif known:
            typical[i] += 0.02 * (min(abs(wrench[i] - last[i]), 4 * typical[i] + 1e-3) - typical[i])
        else:
            typical[i] = 0.5
        last[i], restored[i] = wrench[i], wrench[i] + taken[i]
    return restored, at_zero, tared
