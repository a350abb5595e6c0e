"""From weighted particles to one answer, with how sure it is, and to plain samples for display."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.particles import Record, log_weight, point_of
from contact_flow_filter.robot.surface import Surface, nearest_face, onto_face
from contact_flow_filter.values import Array

RADIUS = 0.02
"""[m] The published probability is that of the contact lying this near."""
_TEMPERATURE = 2.0  # the likelihood is only nearly right, so its odds are taken with a grain of salt
_CANDIDATES = 12
_LOYALTY = 1.5  # how much better another particle must be to replace the one published

POSITION, NORMAL, FORCE, COVARIANCE = 0, 3, 6, 9
PROBABILITY, LABEL, LINK, COLUMNS = 18, 19, 20, 21
"""The columns of a table of contacts."""


@c.kernel
def weights_of(pool: Array, order: Array, live: int) -> Array:
    """Normalised, among the particles that have as many contacts as the heaviest."""
    weights, first = np.zeros(live), pool[order[0]]
    for i in range(live):
        if pool[order[i]].count == first.count:
            weights[i] = math.exp(min(log_weight(pool[order[i]]) - log_weight(first), 50.0) / _TEMPERATURE)
    return weights / weights.sum()  # type: ignore[no-any-return]


@c.inner_kernel
def _place(particle: Record, k: int, poses: Array, surface: Surface) -> c.Vector:
    return c.to_root(poses[surface.bodies[particle.faces[k]]], point_of(particle, k))


@c.inner_kernel
def _nearest(particle: Record, point: c.Vector, poses: Array, surface: Surface) -> tuple[int, float]:
    """The particle's contact that is nearest to a point, and its squared distance."""
    best, least = 0, math.inf
    for k in range(particle.count):
        distance = c.squared_distance(_place(particle, k, poses, surface), point)
        if distance < least:
            best, least = k, distance
    return best, least


@c.inner_kernel
def _within(squared_distance: float, spread: Array) -> float:
    """Nearly the mass of a flat Gaussian kernel within RADIUS of a point; exact at its centre."""
    variance = (spread[0, 0] + spread[1, 1] + spread[2, 2]) / 2 + 0.002**2
    at_centre = 1 - math.exp(-(RADIUS**2) / (2 * variance))
    edge = 1 + math.exp(-1.7 * RADIUS / math.sqrt(variance))
    return (
        at_centre
        * edge
        / (1 + math.exp(min(1.7 * (math.sqrt(squared_distance) - RADIUS) / math.sqrt(variance), 50)))
    )


@c.kernel
def summarise(
    pool: Array, order: Array, live: int, published: int, poses: Array, surface: Surface, table: Array
) -> int:
    """Choose the particle to publish, never an average of modes; put its contacts' uncertainty in `table`.

    It is the one with the most belief near its contacts. Returns its slot; `published` is the last one's.
    """
    weights = weights_of(pool, order, live)
    chosen, most = order[0], -1.0
    for candidate in range(min(live, _CANDIDATES)):
        if weights[candidate] > 0.05 * weights[0]:
            particle, mass = pool[order[candidate]], 0.1 * weights[candidate]
            for k in range(particle.count):
                mass += _uncertainty(
                    _place(particle, k, poses, surface), pool, order, weights, poses, surface, table[k]
                )
            mass += (_LOYALTY - 1) * weights[candidate] * (order[candidate] == published)
            if mass > most:
                chosen, most = order[candidate], mass
    for k in range(pool[chosen].count):
        _uncertainty(_place(pool[chosen], k, poses, surface), pool, order, weights, poses, surface, table[k])
    return int(chosen)


@c.kernel
def _uncertainty(
    point: c.Vector, pool: Array, order: Array, weights: Array, poses: Array, surface: Surface, row: Array
) -> float:
    moment = row[COVARIANCE : COVARIANCE + 9]
    moment[:], row[PROBABILITY] = 0.0, 0.0
    for i, weight in enumerate(weights):
        if weight > 1e-4:
            other = pool[order[i]]
            k, distance = _nearest(other, point, poses, surface)
            row[PROBABILITY] += weight * _within(distance, other.spread[k])
            pose, offset = (
                poses[surface.bodies[other.faces[k]]],
                c.subtract(_place(other, k, poses, surface), point),
            )
            for a in range(3):
                turned = c.rotate(pose, c.rotate(other.spread[k], c.vector(pose[a])))
                c.store(
                    moment, 3 * a, c.add(c.vector(moment, 3 * a), c.add(turned, offset, offset[a]), weight)
                )
    return float(row[PROBABILITY])


@c.kernel
def draw(
    pool: Array, order: Array, live: int, label: int, normal: Array, poses: Array, surface: Surface
) -> Array:
    """Systematic resampling of one set into a surface point for each row of Gaussian noise in `normal`."""
    weights, slots = weights_of(pool, order, live), np.zeros(live, np.int64)
    for i in range(live):
        particle = pool[order[i]]
        slots[i] = np.argmax(particle.sets[: max(particle.count, 1)] == label)
    cumulative = np.cumsum(weights)
    points, factor = np.empty((len(normal), 3)), np.empty((3, 3))
    for n in range(len(normal)):
        i = min(np.searchsorted(cumulative, (n + 0.5) / len(normal)), live - 1)
        particle, k = pool[order[i]], slots[i]
        factor[:] = particle.spread[k]
        c.cholesky(factor, 3)
        for a in range(3):
            points[n, a] = point_of(particle, k)[a] + normal[n, a] / factor[a, a]
            for b in range(a):
                points[n, a] += factor[a, b] * normal[n, b]
        body, point = surface.bodies[particle.faces[k]], c.vector(points[n])
        c.store(
            points[n],
            0,
            c.to_root(poses[body], onto_face(surface, nearest_face(surface, body, point), point)),
        )
    return points
