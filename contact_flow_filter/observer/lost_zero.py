"""A wrench sensor whose offset changed by an unknown amount, while the arm may have been touched.

Its new bias is learnt at once, and may hold the touch. So it is learnt again whenever the readings change,
and is believed only once it has fitted through a move.
"""

import numpy as np

from contact_flow_filter.observer.correction import Correction
from contact_flow_filter.observer.unseen import FOLLOWED
from contact_flow_filter.values import Array, Fault

LOST_ZERO = Fault(
    "doubtful_zero",
    "A wrench sensor's offset changed while the arm may have been touched. Let go of the arm, and move it on "
    "or call contacts/zero.",
)


class LostZero:
    def __init__(self, channels: slice, variances: Array, position: Array) -> None:
        """The `variances` are those of a bias that is not known."""
        self._channels, self._variances = channels, variances
        self._position, self._travel = position.copy(), 0.0

    def found(self, correction: Correction, position: Array) -> bool:
        """Call it at each step. Returns whether the bias can be believed."""
        self._travel += float(np.linalg.norm(position - self._position))
        self._position[:] = position
        if correction.touched or correction.doubtful:
            self._travel = 0.0
            if np.all(correction.estimate.drifted[1, self._channels] < self._variances / 2):
                correction.change_bias(self._channels, self._variances)
        return self._travel > FOLLOWED
