"""The normal equations of a hypothesis.

A contact has six unknowns in each frame. Each frame's terms involve only that frame and the one before, so
each has a system of its own: the upper triangle over the earlier frame's unknowns, its own, and last the
right-hand side.
"""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import MAX_CONTACTS
from contact_flow_filter.filter.window import FRAMES
from contact_flow_filter.values import Array

BLOCK = 6
STEP, TURN, GROWTH = 0, 3, 5
"""Among a push's unknowns: its point's step, two turns of its force, and the change in its size.

A grasp's are the changes in its force and in its moment over `GRIP`.
"""


class Workspace(NamedTuple):
    systems: Array
    """One for each frame, and one for the newest frame's marginal."""
    jacobian: Array
    """A row for each unknown of a system, then the innovation."""
    bases: Array
    """The two axes along which a push turns, or the one along which a grasp grows; (frames, contacts, 6)."""
    steps: Array
    rows: Array
    """Room for a choice of unknowns."""


def workspace(channels: int) -> Workspace:
    size = BLOCK * MAX_CONTACTS
    return Workspace(
        np.zeros((FRAMES + 1, 2 * size + 1, 2 * size + 1)),
        np.zeros((2 * size + 1, channels)),
        np.zeros((FRAMES, MAX_CONTACTS, 6)),
        np.zeros((FRAMES + 1, size)),
        np.zeros(size, np.int64),
    )


@c.inner_kernel
def inner(rows: Array, a: int, b: int) -> float:
    total = 0.0
    for j in range(rows.shape[1]):
        total += rows[a, j] * rows[b, j]
    return total


@c.inner_kernel
def fill_products(system: Array, rows: Array, last: int, precision: float) -> None:
    """Of each of the first `last` rows with those from it to row `last`; nine at a time, for speed."""
    for a in range(0, last, 3):
        for b in range(a, last, 3):
            first = second = third = (0.0, 0.0, 0.0)
            for j in range(rows.shape[1]):
                others = c.vector(rows[:, j], b)
                first = c.add(first, others, rows[a, j])
                second = c.add(second, others, rows[a + 1, j])
                third = c.add(third, others, rows[a + 2, j])
            c.store(system[a], b, c.scale(first, precision))
            c.store(system[a + 1], b, c.scale(second, precision))
            c.store(system[a + 2], b, c.scale(third, precision))
        first = (0.0, 0.0, 0.0)
        for j in range(rows.shape[1]):
            first = c.add(first, c.vector(rows[:, j], a), rows[last, j])
        c.store(system[:, last], a, c.scale(first, precision))


@c.inner_kernel
def hold(system: Array, size: int, at: int, excess: float, precision: float) -> None:
    """Add the term that one unknown should undo `excess`."""
    system[at, at] += precision
    system[at, 2 * size] -= precision * excess


@c.inner_kernel
def tie(system: Array, size: int, at: int, excess: float, precision: float) -> None:
    """The same for the difference of an unknown from its like in the frame before."""
    hold(system, size, size + at, excess, precision)
    hold(system, size, at, -excess, precision)
    system[at, size + at] -= precision


@c.inner_kernel
def pull(system: Array, size: int, at: int, axis: c.Vector, excess: float, precision: float) -> None:
    """The same for a point's step along a unit `axis`."""
    for a in range(3):
        system[at + a, 2 * size] -= precision * excess * axis[a]
        for b in range(a, 3):
            system[at + a, at + b] += precision * axis[a] * axis[b]


@c.inner_kernel
def hold_along(system: Array, size: int, at: int, axis: Array, excess: float, precision: float) -> None:
    """The same for all of a contact's unknowns."""
    for a in range(BLOCK):
        system[at + a, 2 * size] -= precision * excess * axis[a]
        for b in range(a, BLOCK):
            system[at + a, at + b] += precision * axis[a] * axis[b]
