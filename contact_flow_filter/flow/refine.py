"""Improving samples against the likelihood, by Gauss-Newton steps along the surface.

All samples take a step together. Their systems are stored with the sample as the last index, so that the
processor solves several at once: 100 take a quarter of the time that they do one by one, and a seventh of
NumPy's.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Measurement, sensitivities
from contact_flow_filter.filter.model import MODEL, slant_cost
from contact_flow_filter.filter.proposals import Proposals
from contact_flow_filter.robot.surface import Surface, nearby_face, onto_face, walk
from contact_flow_filter.values import Array

_STEP = 0.02  # [m] prior deviation of one step: where the data leave a sample free, it stays
_SIDEWAYS, _INWARD = 0.3, 2.0  # prior deviations of a force, in rough guesses of its size
_UNKNOWNS = 5  # of one contact: two of the step, then the force along the tangents and the normal
_ALL = 2 * _UNKNOWNS
_MOST_SCATTER = 0.002  # [m]
_APART = 0.012  # [m] between distinct proposals
_PAIR_COST = 6.0
_HOPELESS = 16.0  # [nat] beyond the best cost
_FRONT = -1e9  # a rank that no cost reaches
_SURE_SINGLES = 3  # are proposed however poorly they fit, since the filter also tries them off the surface


@c.kernel
def refine(
    faces: Array,
    points: Array,
    measurement: Measurement,
    surface: Surface,
    size: float,
    steps: int,
    normal: Array,
) -> Proposals:
    """`faces` and `points` change in place. `size` is a rough guess of the forces [N].

    Single contacts would all end on the likeliest point. Gaussian noise in `normal`, of shape
    (10, samples) or empty, scatters them as the posterior is scattered.
    """
    count = len(faces)
    samples = Proposals(faces, points, np.empty_like(points), np.empty(count))
    jacobian = np.zeros((_ALL + 1, len(measurement.residual), count))  # the residual is its last column
    factor, solution = np.empty((_ALL + 1, _ALL + 1, count)), np.empty((_ALL, count))
    for row in range(count):
        for i in range(len(measurement.residual)):
            jacobian[_ALL, i, row] = measurement.residual[i]
        for k in range(2):
            c.store(samples.forces[row, k], 0, c.scale(c.vector(surface.pads[faces[row, k]]), -size))
    for _ in range(steps):
        _linearise(samples, measurement, surface, size, jacobian)
        _factor(jacobian, factor)
        _back_substitute(factor, factor[_ALL], solution)
        for row in range(count):
            samples.costs[row] = factor[_ALL, _ALL, row] / 2
        _advance(samples, solution, surface, size)
    if len(normal):
        _back_substitute(factor, normal, solution)
    _finish(samples, solution, surface, _MOST_SCATTER if len(normal) else 0.0)
    return samples


@c.inner_kernel
def _contacts(samples: Proposals, row: int) -> int:
    return 1 if samples.faces[row, 0] == samples.faces[row, 1] else 2


@c.inner_kernel
def _linearise(
    samples: Proposals, measurement: Measurement, surface: Surface, size: float, jacobian: Array
) -> None:
    """Each unknown is in units of its prior deviation. A single contact leaves the second half zero."""
    for row in range(len(samples.costs)):
        for k in range(_contacts(samples, row)):
            face, start = samples.faces[row, k], _UNKNOWNS * k
            normal, maps = c.vector(surface.pads[face]), measurement.maps[surface.bodies[face]]
            first, second = c.tangents(normal)
            point, force = c.vector(samples.points[row, k]), c.vector(samples.forces[row, k])
            for i in range(len(measurement.residual)):
                by_point, by_force = sensitivities(maps, i, point, force)
                jacobian[start, i, row] = _STEP * c.dot(by_point, first)
                jacobian[start + 1, i, row] = _STEP * c.dot(by_point, second)
                jacobian[start + 2, i, row] = _SIDEWAYS * size * c.dot(by_force, first)
                jacobian[start + 3, i, row] = _SIDEWAYS * size * c.dot(by_force, second)
                jacobian[start + 4, i, row] = _INWARD * size * c.dot(by_force, normal)


@c.inner_kernel
def _factor(jacobian: Array, factor: Array) -> None:
    """Cholesky's factor of the normal equations, as `compiled.cholesky` stores it.

    Its last row is then the whitened right-hand side, and its last entry is the chi-square that is left.
    """
    count = jacobian.shape[2]
    for a in range(_ALL + 1):
        for b in range(a + 1):
            total = factor[a, b]
            for row in range(count):
                total[row] = a == b < _ALL
            for i in range(jacobian.shape[1]):
                _accumulate(total, jacobian[a, i], jacobian[b, i], 1.0)
            for j in range(b):
                _accumulate(total, factor[a, j], factor[b, j], -1.0)
            if b < a:
                for row in range(count):
                    total[row] *= factor[b, b, row]
            elif a < _ALL:
                for row in range(count):
                    total[row] = 1.0 / math.sqrt(max(total[row], 1e-6))


@c.inner_kernel
def _back_substitute(factor: Array, values: Array, solution: Array) -> None:
    for a in range(_ALL - 1, -1, -1):
        for row in range(solution.shape[1]):
            solution[a, row] = values[a, row]
        for b in range(a + 1, _ALL):
            _accumulate(solution[a], factor[b, a], solution[b], -1.0)
        for row in range(solution.shape[1]):
            solution[a, row] *= factor[a, a, row]


@c.inner_kernel
def _accumulate(total: Array, first: Array, second: Array, sign: float) -> None:
    for row in range(len(total)):
        total[row] += sign * first[row] * second[row]


@c.inner_kernel
def _advance(samples: Proposals, solution: Array, surface: Surface, size: float) -> None:
    for row in range(len(samples.costs)):
        count = _contacts(samples, row)
        for k in range(count):
            face, start = samples.faces[row, k], _UNKNOWNS * k
            normal = c.vector(surface.pads[face])
            force = c.add(
                _along(normal, solution, start + 2, row, _SIDEWAYS),
                normal,
                _INWARD * solution[start + 4, row],
            )
            c.store(samples.forces[row, k], 0, c.scale(force, size))
            step = _along(normal, solution, start, row, _STEP)
            length = c.norm(step)
            point = c.add(c.vector(samples.points[row, k]), step, min(1.0, 2 * _STEP / (length + 1e-12)))
            face = walk(
                surface, nearby_face(surface, surface.bodies[face], point) if length > 0.006 else face, point
            )
            samples.faces[row, k] = face
            c.store(samples.points[row, k], 0, onto_face(surface, face, point))
            samples.costs[row] += (length / 0.01) ** 2 / 2  # the linearisation does not hold far
        if count == 1:
            samples.faces[row, 1] = samples.faces[row, 0]


@c.inner_kernel
def _finish(samples: Proposals, scatter: Array, surface: Surface, most: float) -> None:
    for row in range(len(samples.costs)):
        for k in range(_contacts(samples, row)):
            force = c.vector(samples.forces[row, k])
            direction = c.scale(force, 1 / (c.norm(force) + 1e-9))
            samples.costs[row] += slant_cost(surface, samples.faces[row, k], direction, MODEL)[0]
        if _contacts(samples, row) == 1:
            step = _along(c.vector(surface.pads[samples.faces[row, 0]]), scatter, 0, row, _STEP)
            point = c.add(c.vector(samples.points[row, 0]), step, min(1.0, most / (c.norm(step) + 1e-12)))
            for k in range(2):
                c.store(samples.points[row, k], 0, point)


@c.inner_kernel
def _along(normal: c.Vector, solution: Array, start: int, row: int, unit: float) -> c.Vector:
    """The vector that two of a sample's unknowns make along the surface."""
    first, second = c.tangents(normal)
    return c.add(c.scale(first, unit * solution[start, row]), second, unit * solution[start + 1, row])


def distinct(samples: Proposals, bodies: Array, most: int, pairs: bool) -> Proposals:
    """The best samples that differ from each other, the best single contacts first."""
    ranks = _ranks(samples.faces, samples.costs, pairs)
    return _first_of_each(samples, ranks.argsort(), ranks, bodies, most)


@c.kernel
def _ranks(faces: Array, costs: Array, pairs: bool) -> Array:
    ranks = np.empty(len(costs))
    for row in range(len(costs)):
        ranks[row] = costs[row] + (
            0.0 if faces[row, 0] == faces[row, 1] else _PAIR_COST if pairs else math.inf
        )
    for place in range(_SURE_SINGLES):
        best = -1
        for row in range(len(costs)):
            if faces[row, 0] == faces[row, 1] and _FRONT / 2 < ranks[row] < (
                math.inf if best < 0 else ranks[best]
            ):
                best = row
        if best >= 0:
            ranks[best] = _FRONT + place
    return ranks


@c.kernel
def _first_of_each(samples: Proposals, order: Array, ranks: Array, bodies: Array, most: int) -> Proposals:
    faces, points, count = np.empty((most, 2), np.int64), np.empty((most, 2, 3)), 0
    forces, costs = np.empty((most, 2, 3)), np.empty(most)
    least = samples.costs.min()
    for row in order:
        if count == most or not ranks[row] < least + _HOPELESS:
            break
        costs[count], new = samples.costs[row], True
        for k in range(2):
            faces[count, k] = samples.faces[row, k]
            c.store(points[count, k], 0, c.vector(samples.points[row, k]))
            c.store(forces[count, k], 0, c.vector(samples.forces[row, k]))
        for other in range(count):
            alike = True
            for k in range(2):
                distance = c.squared_distance(c.vector(points[count, k]), c.vector(points[other, k]))
                alike &= bodies[faces[count, k]] == bodies[faces[other, k]] and distance < _APART**2
            new &= not alike
        count += new
    return Proposals(faces[:count], points[:count], forces[:count], costs[:count])
