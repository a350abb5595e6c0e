"""What a particle is.

Particle i of every contact's set forms one joint hypothesis, kept in one record. Each is a Gaussian kernel
over its contacts' points and forces, not a bare point: evidence then accumulates in the kernel, and no
resampling noise limits the accuracy. All vectors are in the frame of their contact's body.
"""

from typing import Any

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import MAX_JOINTS
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import WRENCH, Array

MAX_CONTACTS = 3
BLOCK = 6
"""Contact k has its point at `BLOCK * k` in a state, and its force at `BLOCK * k + FORCE`."""
FORCE = 3
STATE = BLOCK * MAX_CONTACTS

Record = Any

PARTICLE = np.dtype(
    [
        ("count", np.int64),
        ("sets", np.int64, MAX_CONTACTS),  # the label of the set that each contact belongs to
        ("faces", np.int64, MAX_CONTACTS),
        ("astray", np.int64, MAX_CONTACTS),  # 1 for a contact off the surface, as on a cable or a cover
        ("evidence", float),  # log-probability of all that was measured, given this hypothesis
        ("penalty", float),  # what the surface and the friction cones take off that, at present
        ("misfit", float),  # chi-square of the last residual
        ("breadth", float),  # log-volume of the prediction of that residual, over that of its noise
        ("state", float, STATE),  # the kernel's mean and covariance, from the measurements alone
        ("covariance", float, (STATE, STATE)),
        ("fitted", float, STATE),  # the likeliest state that is on the surface and inside the cones
        ("spread", float, (MAX_CONTACTS, 3, 3)),  # each point's covariance, on the surface
        ("trend", float, STATE),  # the state's recent rate of change
        ("drift", float, (MAX_CONTACTS, 3)),  # each point's recent steps, in standard deviations
    ],
    align=True,
)

_ACTIVE = 3 * MAX_CONTACTS + 1
SCRATCH = np.dtype(
    [
        ("jacobian", float, (WRENCH + MAX_JOINTS, STATE)),
        ("targets", float, WRENCH + MAX_JOINTS),
        ("row", float, STATE),
        ("gain", float, STATE),
        ("state", float, STATE),
        ("covariance", float, (STATE, STATE)),
        ("normals", float, (MAX_CONTACTS, 3)),
        ("frictions", float, MAX_CONTACTS),
        ("matrix", float, (_ACTIVE, _ACTIVE)),
        ("values", float, _ACTIVE),
        ("facets", float, (_ACTIVE, 3)),
        ("owners", np.int64, _ACTIVE),
        ("multipliers", float, _ACTIVE),
    ],
    align=True,
)


def count_of(particles: Array) -> int:
    """The first particle's number of contacts."""
    return int(particles[0]["count"])


@c.kernel
def leading(pool: Array, slots: Array, most: int) -> Array:
    """Copies of the first particle, and of others with as many contacts that are nearly as heavy."""
    copies, count = np.empty(most, PARTICLE), 0
    for slot in slots:
        particle, first = pool[slot], pool[slots[0]]
        if count < most and particle.count == first.count and log_weight(particle) > log_weight(first) - 12:
            copies[count], count = particle, count + 1
    return copies[:count]


@c.inner_kernel
def log_weight(particle: Record) -> float:
    return float(particle.evidence - particle.penalty)


@c.inner_kernel
def point_of(particle: Record, k: int) -> c.Vector:
    return c.vector(particle.fitted, BLOCK * k)


@c.inner_kernel
def place_of(particle: Record, k: int, poses: Array, surface: Surface) -> c.Vector:
    """A contact's point in the root link."""
    return c.to_root(poses[surface.bodies[particle.faces[k]]], point_of(particle, k))


@c.inner_kernel
def force_of(particle: Record, k: int) -> c.Vector:
    return c.vector(particle.fitted, BLOCK * k + FORCE)


@c.inner_kernel
def slot_of(particle: Record, label: int) -> int:
    """Which of a particle's contacts belongs to a set, or -1."""
    for k in range(particle.count):
        if particle.sets[k] == label:
            return k
    return -1


@c.inner_kernel
def widen(particle: Record, start: int, variance: float) -> None:
    for i in range(start, start + 3):
        particle.covariance[i, i] += variance


@c.kernel
def add_contact(
    particle: Record,
    label: int,
    face: int,
    point: c.Vector,
    force: c.Vector,
    width: float,
    force_width: float,
) -> None:
    k, start = particle.count, BLOCK * particle.count
    particle.count += 1
    particle.sets[k], particle.faces[k], particle.astray[k] = label, face, 0
    for i in range(start, start + BLOCK):
        particle.trend[i], particle.drift[k, i % 3] = 0.0, 0.0
        for j in range(STATE):
            particle.covariance[i, j] = particle.covariance[j, i] = 0.0
    for values in (particle.state, particle.fitted):
        c.store(values, start, point)
        c.store(values, start + FORCE, force)
    widen(particle, start, width**2)
    widen(particle, start + FORCE, force_width**2)


@c.kernel
def drop_contact(particle: Record, k: int) -> None:
    """The last contact takes its slot."""
    particle.count -= 1
    last = particle.count
    particle.sets[k], particle.faces[k] = particle.sets[last], particle.faces[last]
    particle.astray[k] = particle.astray[last]
    for i in range(3):
        particle.drift[k, i] = particle.drift[last, i]
        c.store(particle.spread[k, i], 0, c.vector(particle.spread[last, i]))
    for i in range(BLOCK):
        to, of = BLOCK * k + i, BLOCK * last + i
        for values in (particle.state, particle.fitted, particle.trend):
            values[to] = values[of]
        for j in range(STATE):
            particle.covariance[to, j] = particle.covariance[of, j]
        for j in range(STATE):
            particle.covariance[j, to] = particle.covariance[j, of]
