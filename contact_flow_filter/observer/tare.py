"""Noticing that the base sensor was tared in mid-run."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import WRENCH, Array


class TareWatch:
    """A tare is a step, within one sample, to a reading of zero that the model does not expect."""

    def __init__(self) -> None:
        self._state = np.zeros((3, WRENCH))  # the last reading, the typical step, all that tares took off
        self._state[1] = np.inf

    @property
    def typical_step(self) -> Array:
        return np.array(self._state[1])

    def restore(self, wrench: Array, residual: Array) -> tuple[Array, bool]:
        """The reading as it would be without any tare, and whether this sample is one.

        The last `residual` is needed since letting go of a tared sensor also leads to zero.
        """
        return _restore(self._state, wrench, residual)


@c.kernel
def _restore(state: Array, wrench: Array, residual: Array) -> tuple[Array, bool]:
    last, typical, taken = state[0], state[1], state[2]
    at_zero, stepped, known = True, False, typical[0] < np.inf
    for i in range(WRENCH):
        at_zero &= abs(wrench[i]) < 5 * typical[i] + 1e-3
        stepped |= abs(wrench[i] - last[i]) > 8 * typical[i] + 0.05
    pushed = c.norm(c.vector(residual))
    released = pushed > 1.0 and abs(c.norm(c.vector(last)) - pushed) < 0.4 * pushed
    tared = known and at_zero and stepped and not released
    restored = np.empty(WRENCH)
    for i in range(WRENCH):
        if tared:
            taken[i] += last[i] - wrench[i]
        elif known:
            typical[i] += 0.02 * (min(abs(wrench[i] - last[i]), 4 * typical[i] + 1e-3) - typical[i])
        else:
            typical[i] = 0.5
        last[i], restored[i] = wrench[i], wrench[i] + taken[i]
    return restored, tared
