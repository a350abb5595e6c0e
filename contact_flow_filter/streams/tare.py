"""Noticing that a wrench sensor was tared in mid-run, and taking that back if later samples say so.

A tare is a lasting step, within one sample, to a reading of zero from one that no push explains. If the
stream paused meanwhile, or a touch changed at once, the step also holds what really changed, so it gives the
new offset only roughly.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.streams.state import Record, record
from contact_flow_filter.values import WRENCH, Array

NONE, EXACT, ROUGH = range(3)
"""How well a change of the sensor's offset is known."""
ROUGHNESS = np.repeat([100.0, 50.0], 3)
"""[N, N·m] by which a rough one may be out."""
_ABRUPT = 80.0  # [N] from one message to the next: under an arm's weight, and more than a hand does
_AWAY = 50  # samples that are neither zero nor touched, after which the sensor's own reading is not zero
_FAR = 4.0  # times the noise; from nearer, an arm that rings can reach zero by chance


def tare() -> Array:
    return record(
        taken=np.zeros(WRENCH),  # what tares have taken off the reading
        earlier=np.zeros(WRENCH),  # the same before the last one
        doubt=np.zeros(WRENCH),  # the variances of the last one's error, which its undoing has too
        rough=False,  # whether any of it is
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
def judge(
    tare: Record, before: Array, step: Array, typical: Array, beside: Array, paused: bool, touched: bool
) -> int:
    """Take a `step` from the reading `before` out if it is one of the offset. `typical` steps are noise.

    `beside` are the steps before and after it, whose size the real change within it has too.
    """
    size, left = c.norm(c.vector(step)), c.norm(c.add(c.vector(before), c.vector(step)))
    # The arm's own jolts are as large, but seldom end so near to zero.
    abrupt = size > max(_ABRUPT, (2 if paused else 10) * left)
    for i in range(3):  # an axis that reads exactly zero is dead, and not offset
        abrupt &= before[i] * (before[i] + step[i]) != 0
    zeroed = _zeroed(tare, before, step, typical)
    if _undone(tare, step, typical, 0.4 * max(_ABRUPT, size) if paused else 0.1 * size):
        found = ROUGH if tare.rough else EXACT
    elif zeroed or abrupt:
        found = ROUGH if paused or (touched and not zeroed) else EXACT
        for i in range(WRENCH):
            tare.taken[i], tare.earlier[i] = tare.taken[i] - step[i], tare.taken[i]
            first, second = c.vector(beside[0], i - i % 3), c.vector(beside[1], i - i % 3)
            tare.doubt[i] = (c.dot(first, first) + c.dot(second, second)) / 3
    else:
        return NONE
    tare.rough |= found == ROUGH
    return found


@c.inner_kernel
def _undone(tare: Record, step: Array, typical: Array, slack: float) -> bool:
    """`slack` is what a touch or the arm's motion may have added to the step."""
    for kept in (1.0, 0.0):  # back to before the last tare, or before all
        large, alike = False, True
        for i in range(WRENCH):
            undone, noise = tare.taken[i] - kept * tare.earlier[i], noise_of(typical[i]) + slack
            large |= abs(undone) > 2 * noise
            alike &= abs(step[i] - undone) < noise + 0.02 * abs(undone)
        if large and alike:
            for i in range(WRENCH):
                tare.taken[i], tare.earlier[i] = kept * tare.earlier[i], 0.0
            return True
    return False


@c.inner_kernel
def _zeroed(tare: Record, before: Array, step: Array, typical: Array) -> bool:
    to_zero, distance = tare.away >= _AWAY, 0.0
    for i in range(WRENCH):
        to_zero &= abs(before[i] + step[i]) <= noise_of(typical[i])
        distance += (before[i] / noise_of(typical[i])) ** 2
    return bool(to_zero and distance >= _FAR**2)
