"""Noticing that a wrench sensor was tared in mid-run, and taking that back if later samples say so.

A tare is a lasting step, within one sample, to a reading of zero from one that no push explains.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import WRENCH, Array

_AWAY = 50  # samples that are neither zero nor touched, after which the sensor's own reading is not zero
_FAR = 4.0  # times the noise; from nearer, an arm that rings can reach zero by chance


def tare() -> Array:
    return record(
        taken=np.zeros(WRENCH),  # what tares have taken off the reading
        earlier=np.zeros(WRENCH),  # the same before the last one
        away=_AWAY - 20,  # the noise must be known first
    )


@c.inner_kernel
def noise_of(typical_step: float) -> float:
    return 5 * typical_step + 1e-3


@c.inner_kernel
def note(tare: Record, at_zero: bool, touched: bool) -> None:
    """Letting go of a tared sensor also leads to zero; but then the reading was zero before the touch."""
    tare.away = 0 if at_zero else tare.away + (not touched)


@c.inner_kernel
def explains(tare: Record, before: Array, step: Array, typical: Array) -> bool:
    """Whether a `step` from the reading `before` is a tare or its end. `typical` steps are noise."""
    for kept in (1.0, 0.0):  # back to before the last tare, or before all
        large, alike = False, True
        for i in range(WRENCH):
            undone, noise = tare.taken[i] - kept * tare.earlier[i], noise_of(typical[i])
            large |= abs(undone) > 2 * noise
            alike &= abs(step[i] - undone) < noise + 0.02 * abs(undone)
        if large and alike:
            for i in range(WRENCH):
                tare.taken[i], tare.earlier[i] = kept * tare.earlier[i], 0.0
            return True
    to_zero, distance = tare.away >= _AWAY, 0.0
    for i in range(WRENCH):
        to_zero &= abs(before[i] + step[i]) <= noise_of(typical[i])
        distance += (before[i] / noise_of(typical[i])) ** 2
    tared = bool(to_zero and distance >= _FAR**2)
    for i in range(WRENCH * tared):
        tare.taken[i], tare.earlier[i] = tare.taken[i] - step[i], tare.taken[i]
    return tared
