"""From weighted particles to one answer, with how sure it is, and to plain samples for display."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.particles import Record, log_weight, place_of, point_of, slot_of
from contact_flow_filter.robot.surface import Surface, nearest_face, onto_face
from contact_flow_filter.values import Array

RADIUS = 0.02
"""[m] The published probability is that of the contact lying this near."""
_TEMPERATURE = 3.0  # the likelihood is only nearly right, so its odds are taken with a grain of salt
_MISSED = 0.1  # share of a wide belief about several contacts that lies in modes which it lacks
_MISSED_TOGETHER = 0.35  # the same if two of them came at once, so that neither was ever seen alone
_CANDIDATES = 12
_LOYALTY = 0.5  # share of its own weight that the particle published last gets on top

POSITION, NORMAL, FORCE, COVARIANCE, PROBABILITY, LABEL, LINK, COLUMNS = 0, 3, 6, 9, 18, 19, 20, 21
"""Where each part starts in a row of a table of contacts."""


@c.kernel
def _weights(pool: Array, slots: Array) -> Array:
    """Normalised, among the particles that have as many contacts as the heaviest."""
    weights, first, total = np.zeros(len(slots)), pool[slots[0]], 0.0
    for i, slot in enumerate(slots):
        if pool[slot].count == first.count:
            weights[i] = math.exp(min(log_weight(pool[slot]) - log_weight(first), 50.0) / _TEMPERATURE)
            total += weights[i]
    for i in range(len(slots)):
        weights[i] /= total
    return weights


@c.kernel
def summarise(
    pool: Array, slots: Array, published: int, together: bool, poses: Array, surface: Surface, table: Array
) -> int:
    """Choose the particle to publish, never an average of modes; put its contacts' uncertainty in `table`.

    It is the one with the most belief near its contacts and on their links. Returns its slot;
    `published` is the last one's.
    """
    weights = _weights(pool, slots)
    chosen, most, contested = slots[0], -1.0, False
    for weight in weights[1:_CANDIDATES]:
        contested |= weight > 0.1 * weights[0]
    for i, slot in enumerate(slots[:_CANDIDATES]):
        if contested and weights[i] > 0.1 * weights[0]:
            mass = weights[i] * (0.1 + _LOYALTY * (slot == published))
            for k in range(pool[slot].count):
                point = place_of(pool[slot], k, poses, surface)
                for j, other in enumerate(slots):
                    if weights[j] > 1e-3:
                        near, within = _nearest(pool[other], point, poses, surface)
                        same_link = (
                            surface.bodies[pool[other].faces[near]] == surface.bodies[pool[slot].faces[k]]
                        )
                        mass += weights[j] * (within + same_link)
            if mass > most:
                chosen, most = slot, mass
    for k in range(pool[chosen].count):
        for column in range(COVARIANCE, LABEL):
            table[k, column] = 0.0
        point = place_of(pool[chosen], k, poses, surface)
        for j, other in enumerate(slots):
            if weights[j] > 1e-5:
                _add_uncertainty(pool[other], weights[j], point, poses, surface, table[k])
        if pool[chosen].count > 1:
            missed = _MISSED_TOGETHER if together else _MISSED
            table[k, PROBABILITY] *= 1 - missed * (1 - table[k, PROBABILITY] ** 50)
    return int(chosen)


@c.inner_kernel
def _nearest(particle: Record, point: c.Vector, poses: Array, surface: Surface) -> tuple[int, float]:
    """The particle's contact that is nearest to a point, and about its kernel's mass within RADIUS of it."""
    best, least = 0, math.inf
    for k in range(particle.count):
        distance = c.norm(c.subtract(place_of(particle, k, poses, surface), point))
        if distance < least:
            best, least = k, distance
    spread = particle.spread[best]
    deviation = math.sqrt((spread[0, 0] + spread[1, 1] + spread[2, 2]) / 2 + 0.002**2)
    if least > RADIUS + 4 * deviation:
        return best, 0.0
    at_centre = (1 - math.exp(-((RADIUS / deviation) ** 2) / 2)) * (1 + math.exp(-1.7 * RADIUS / deviation))
    return best, at_centre / (1 + math.exp(1.7 * (least - RADIUS) / deviation))


@c.inner_kernel
def _add_uncertainty(
    particle: Record, weight: float, point: c.Vector, poses: Array, surface: Surface, row: Array
) -> None:
    k, mass = _nearest(particle, point, poses, surface)
    row[PROBABILITY] = min(row[PROBABILITY] + weight * mass, 1.0)
    pose, offset = (
        poses[surface.bodies[particle.faces[k]]],
        c.subtract(place_of(particle, k, poses, surface), point),
    )
    for a in range(3):
        moment = c.add(c.rotate(pose, c.rotate(particle.spread[k], c.vector(pose[a]))), offset, offset[a])
        c.store(row, COVARIANCE + 3 * a, c.add(c.vector(row, COVARIANCE + 3 * a), moment, weight))


@c.kernel
def draw(pool: Array, slots: Array, label: int, normal: Array, poses: Array, surface: Surface) -> Array:
    """Systematic resampling of one set into a surface point for each row of Gaussian noise in `normal`."""
    weights, points, factor = _weights(pool, slots), np.empty((len(normal), 3)), np.empty((3, 3))
    i, passed = 0, weights[0]
    for n in range(len(normal)):
        while passed < (n + 0.5) / len(normal) and i + 1 < len(slots):
            i, passed = i + 1, passed + weights[i + 1]
        particle = pool[slots[i]]
        k = slot_of(particle, label) % max(particle.count, 1)
        for a in range(3):
            c.store(factor[a], 0, c.vector(particle.spread[k, a]))
        c.cholesky(factor, 3)
        for a in range(3):
            points[n, a] = point_of(particle, k)[a] + normal[n, a] / factor[a, a]
            for b in range(a):
                points[n, a] += factor[a, b] * normal[n, b]
        body, point = surface.bodies[particle.faces[k]], c.vector(points[n])
        if not particle.astray[k]:
            point = onto_face(surface, nearest_face(surface, body, point), point)
        c.store(points[n], 0, c.to_root(poses[body], point))
    return points
