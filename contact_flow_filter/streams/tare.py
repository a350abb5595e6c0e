"""Noticing that a wrench sensor was tared in mid-run, and taking that back if later samples say so."""

import numpy as np

from contact_flow_filter.values import WRENCH, Array

_AWAY = 50  # samples that are neither zero nor touched, after which the sensor's own reading is not zero
_FAR = 4.0  # times the noise; from nearer, an arm that rings can reach zero by chance


class Tare:
    """A tare is a lasting step, within one sample, to a reading of zero from one that no push explains."""

    def __init__(self) -> None:
        self.taken = np.zeros(WRENCH)
        """What tares have taken off the reading."""
        self._before = np.zeros(WRENCH)  # the same before the last one
        self._away = _AWAY - 20  # the noise must be known first

    def note(self, at_zero: bool, touched: bool) -> None:
        """Letting go of a tared sensor also leads to zero; but then the reading was zero before the touch."""
        self._away = 0 if at_zero else self._away + (not touched)

    def explains(self, before: Array, step: Array, typical: Array) -> bool:
        """Whether a `step` from the reading `before` is a tare or its end. `typical` steps are noise."""
        noise = 5 * typical + 1e-3
        for earlier in (self._before, np.zeros(WRENCH)):
            undone = self.taken - earlier
            if (abs(undone) > 2 * noise).any() and (abs(step - undone) < noise + 0.02 * abs(undone)).all():
                self.taken[:], self._before[:] = earlier, 0.0
                return True
        if self._away < _AWAY or (abs(before + step) > noise).any() or np.linalg.norm(before / noise) < _FAR:
            return False
        self._before[:] = self.taken
        self.taken -= step
        return True
