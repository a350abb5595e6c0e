"""A hypothesis: some contacts, with their points and forces in each frame of a window.

It is one Gaussian component of the belief. All vectors are in the frame of their contact's body.
"""

import math
from typing import Any

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.window import FRAMES
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

MAX_CONTACTS = 3
POINT, DIRECTION, SIZE, STATE = 0, 3, 6, 7
"""Where each part starts in a contact's state. The force is its size times its unit direction."""

Record = Any

HYPOTHESIS = np.dtype(
    [
        ("count", np.int64),
        ("frames", np.int64),
        ("fresh", np.int64),  # 1 until the sizes of a new contact's force have been fitted
        ("ending", np.int64, MAX_CONTACTS),  # the newest frames in which the next fit starts from no force
        ("weight", float),  # logarithmic
        ("misfit", float),  # the newest frame's innovation chi-square
        ("times", float, FRAMES),  # of the frames that it was last fitted to
        ("states", float, (FRAMES, MAX_CONTACTS, STATE)),
        ("faces", np.int64, MAX_CONTACTS),
        ("centres", float, (MAX_CONTACTS, 3)),  # of the patch of surface that the component stands for
        ("slid_until", float, MAX_CONTACTS),  # -inf for a contact that sticks, inf for one that slides
        ("spreads", float, (MAX_CONTACTS, 3, 3)),  # each newest point's covariance
        ("existence", float, MAX_CONTACTS),  # the probability that the contact still presses
    ],
    align=True,
)


def untouched() -> Array:
    """The hypothesis of no contact, in an array of its own."""
    hypotheses = np.zeros(1, HYPOTHESIS)
    hypotheses["frames"] = 1
    return hypotheses


def joined(*parts: Array) -> Array:
    """As bytes, since NumPy joins records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(HYPOTHESIS)


def path_of(hypothesis: Record, k: int) -> tuple[Array, Array]:
    """A contact's point and its force, in each frame."""
    states = hypothesis["states"][: hypothesis["frames"], k]
    return states[:, POINT:DIRECTION], states[:, DIRECTION:SIZE] * states[:, SIZE, None]


@c.inner_kernel
def point_of(hypothesis: Record, k: int) -> c.Vector:
    return c.vector(hypothesis.states[hypothesis.frames - 1, k], POINT)


@c.inner_kernel
def place_of(hypothesis: Record, k: int, poses: Array, surface: Surface) -> c.Vector:
    """A contact's point in the root link."""
    return c.to_root(poses[surface.bodies[hypothesis.faces[k]]], point_of(hypothesis, k))


@c.inner_kernel
def force_in(state: Array) -> c.Vector:
    return c.scale(c.vector(state, DIRECTION), state[SIZE])


@c.kernel
def add_contact(hypothesis: Record, face: int, point: c.Vector, force: c.Vector) -> None:
    """It sticks, and has no force until it is fitted."""
    k = hypothesis.count
    hypothesis.count, hypothesis.fresh = k + 1, 1
    hypothesis.faces[k], hypothesis.slid_until[k] = face, -math.inf
    c.store(hypothesis.centres[k], 0, point)
    for state in hypothesis.states[:, k]:
        c.store(state, POINT, point)
        c.store(state, DIRECTION, c.scale(c.add(force, (0.0, 0.0, 1e-9)), 1 / (c.norm(force) + 1e-9)))
        state[SIZE] = 0.0


@c.kernel
def drop_contact(hypothesis: Record, k: int) -> None:
    """The last contact takes its slot."""
    last = hypothesis.count = hypothesis.count - 1
    hypothesis.faces[k], hypothesis.slid_until[k] = hypothesis.faces[last], hypothesis.slid_until[last]
    hypothesis.existence[k] = hypothesis.existence[last]
    for a in range(3):
        hypothesis.centres[k, a] = hypothesis.centres[last, a]
        c.store(hypothesis.spreads[k, a], 0, c.vector(hypothesis.spreads[last, a]))
    for i in range(FRAMES):
        for a in range(STATE):
            hypothesis.states[i, k, a] = hypothesis.states[i, last, a]


def dead_contact(hypothesis: Record) -> int:
    """The contact that has most likely died, or -1. The last is kept, since the arm is touched."""
    existence = hypothesis["existence"][: hypothesis["count"]].tolist()
    return existence.index(min(existence)) if len(existence) > 1 and min(existence) < 0.5 else -1


def drop_dead(hypotheses: Array) -> None:
    for hypothesis in hypotheses:
        if (k := dead_contact(hypothesis)) >= 0:
            drop_contact(hypothesis, k)
