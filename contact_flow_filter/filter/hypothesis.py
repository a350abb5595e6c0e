"""A hypothesis: some contacts, with their points and forces in each frame of a window.

It is one Gaussian component of the belief. All vectors are in the frame of their contact's body.
"""

import math
from typing import Any

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import per_moment, sensitivities
from contact_flow_filter.filter.window import FRAMES
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import GRIP, Array

MAX_CONTACTS = 3
POINT, DIRECTION, TWIST, SIZE, STATE = 0, 3, 6, 9, 10
"""Where each part starts in a contact's state.

The force is the size times the direction, and the moment over `GRIP` is the size times the twist. Direction
and twist together have unit length, and a push has no twist.
"""
_FAINTEST = 0.5  # [N] the least peak: a contact gains nothing by being fainter still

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
        ("grasps", np.int64, MAX_CONTACTS),  # 1 for a grasp, whose face is the nearest to its point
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
    """A contact's point, and its wrench about its body's origin, in each frame."""
    states = hypothesis["states"][: hypothesis["frames"], k]
    points, directions = states[:, POINT:DIRECTION], states[:, DIRECTION:TWIST]
    moments = np.cross(points, directions) + GRIP * states[:, TWIST:SIZE]
    return points, np.hstack([directions, moments]) * states[:, SIZE, None]


@c.inner_kernel
def point_of(hypothesis: Record, k: int) -> c.Vector:
    return c.vector(hypothesis.states[hypothesis.frames - 1, k], POINT)


@c.inner_kernel
def place_of(hypothesis: Record, k: int, poses: Array, surface: Surface) -> c.Vector:
    """A contact's point in the root link."""
    return c.to_root(poses[surface.bodies[hypothesis.faces[k]]], point_of(hypothesis, k))


@c.inner_kernel
def alike(first: Record, k: int, second: Record, j: int, bodies: Array) -> bool:
    """Whether two hypotheses' contacts are of one kind and on one body."""
    return bool(bodies[first.faces[k]] == bodies[second.faces[j]] and first.grasps[k] == second.grasps[j])


@c.inner_kernel
def force_in(state: Array) -> c.Vector:
    return c.scale(c.vector(state, DIRECTION), state[SIZE])


@c.inner_kernel
def moment_in(state: Array) -> c.Vector:
    return c.scale(c.vector(state, TWIST), GRIP * state[SIZE])


@c.inner_kernel
def reading_of(state: Array, maps: Array, i: int) -> float:
    """What a contact adds to channel i, given its body's map."""
    by_force = sensitivities(maps, i, c.vector(state, POINT), force_in(state))[1]
    return c.dot(by_force, force_in(state)) + c.dot(per_moment(maps, i), moment_in(state))


@c.inner_kernel
def peak_of(hypothesis: Record, k: int) -> tuple[int, float]:
    """The frame in which a force is largest, and its size there."""
    top = 0
    for i in range(hypothesis.frames):
        top = i if hypothesis.states[i, k, SIZE] > hypothesis.states[top, k, SIZE] else top
    return top, max(hypothesis.states[top, k, SIZE], _FAINTEST)


@c.kernel
def add_contact(hypothesis: Record, face: int, point: c.Vector, force: c.Vector) -> None:
    """A push that sticks, and has no force until it is fitted."""
    k = hypothesis.count
    hypothesis.count, hypothesis.fresh = k + 1, 1
    hypothesis.faces[k], hypothesis.grasps[k], hypothesis.slid_until[k] = face, 0, -math.inf
    c.store(hypothesis.centres[k], 0, point)
    for state in hypothesis.states[:, k]:
        c.store(state, POINT, point)
        c.store(state, DIRECTION, c.scale(c.add(force, (0.0, 0.0, 1e-9)), 1 / (c.norm(force) + 1e-9)))
        state[TWIST:] = 0.0


@c.kernel
def drop_contact(hypothesis: Record, k: int) -> None:
    """The last contact takes its slot."""
    last = hypothesis.count = hypothesis.count - 1
    hypothesis.faces[k], hypothesis.slid_until[k] = hypothesis.faces[last], hypothesis.slid_until[last]
    hypothesis.existence[k], hypothesis.grasps[k] = hypothesis.existence[last], hypothesis.grasps[last]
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
