"""Improving samples against the likelihood, by Gauss-Newton steps along the surface."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Frame, sensitivities, slant_cost
from contact_flow_filter.filter.particles import Record
from contact_flow_filter.filter.proposals import Proposals
from contact_flow_filter.robot.arm import MAX_JOINTS
from contact_flow_filter.robot.surface import Surface, nearby_face, onto_face, walk
from contact_flow_filter.values import WRENCH, Array

_STEP = 0.02  # [m] prior deviation of one step: where the data leave a sample free, it stays
_SETTLED = 0.002  # [m]
_UNKNOWNS = 5  # of one contact: two of the step, then the force along the tangents and the normal
_APART = 0.012  # [m] between distinct proposals
_PAIR_COST = 6.0

_WORK = np.dtype(
    [
        ("jacobian", float, (2 * _UNKNOWNS, WRENCH + MAX_JOINTS)),
        ("matrix", float, (2 * _UNKNOWNS, 2 * _UNKNOWNS)),
        ("values", float, 2 * _UNKNOWNS),
    ]
)


def start_from(surface: Surface, faces: Array, points: Array, size: float) -> Proposals:
    """Samples that push straight in, with `size` newtons."""
    return Proposals(
        faces, points, np.multiply(surface.pads[faces, :3], -size, dtype=float), np.zeros(len(faces))
    )


@c.kernel
def refine(samples: Proposals, frame: Frame, surface: Surface, size: float, steps: int) -> None:
    """In place. `size` is a rough guess of the forces [N]."""
    work = np.zeros(1, _WORK)[0]
    for row in range(len(samples.costs)):
        single = samples.faces[row, 0] == samples.faces[row, 1]
        for step in range(steps):
            if single:
                moved = _step(samples, row, 1, frame, surface, size, work)
            else:
                moved = _step(samples, row, 2, frame, surface, size, work)
            if step and moved < _SETTLED:
                break
        if single:
            samples.faces[row, 1] = samples.faces[row, 0]
            c.store(samples.points[row, 1], 0, c.vector(samples.points[row, 0]))


@c.inner_kernel
def _step(
    samples: Proposals, row: int, count: int, frame: Frame, surface: Surface, size: float, work: Record
) -> float:
    """Solve for the forces and one step of the points, and return the longest step."""
    unknowns, channels = _UNKNOWNS * count, len(frame.residual)
    for k in range(count):
        face = samples.faces[row, k]
        normal = c.vector(surface.pads[face])
        first, second = c.tangents(normal)
        point, force = c.vector(samples.points[row, k]), c.vector(samples.forces[row, k])
        for i in range(channels):  # each unknown is in units of its prior deviation
            by_point, by_force = sensitivities(frame.maps[surface.bodies[face], i], point, force)
            work.jacobian[_UNKNOWNS * k, i] = _STEP * c.dot(by_point, first)
            work.jacobian[_UNKNOWNS * k + 1, i] = _STEP * c.dot(by_point, second)
            work.jacobian[_UNKNOWNS * k + 2, i] = 0.3 * size * c.dot(by_force, first)
            work.jacobian[_UNKNOWNS * k + 3, i] = 0.3 * size * c.dot(by_force, second)
            work.jacobian[_UNKNOWNS * k + 4, i] = 2.0 * size * c.dot(by_force, normal)
    for a in range(unknowns):
        work.values[a] = _product(work.jacobian[a], frame.residual, channels)
        for b in range(a + 1):
            work.matrix[a, b] = _product(work.jacobian[a], work.jacobian[b], channels) + (a == b)
    cost = (
        _product(frame.residual, frame.residual, channels) - c.solve(work.matrix, work.values, unknowns)
    ) / 2

    longest = 0.0
    for k in range(count):
        face, values = samples.faces[row, k], work.values[_UNKNOWNS * k :]
        normal = c.vector(surface.pads[face])
        first, second = c.tangents(normal)
        step = c.add(c.scale(first, _STEP * values[0]), second, _STEP * values[1])
        force = c.add(
            c.scale(c.add(c.scale(first, values[2]), second, values[3]), 0.3), normal, 2.0 * values[4]
        )
        length = c.norm(step)
        point = c.add(c.vector(samples.points[row, k]), step, min(1.0, 2 * _STEP / (length + 1e-12)))
        face = walk(
            surface, nearby_face(surface, surface.bodies[face], point) if length > 0.008 else face, point
        )
        samples.faces[row, k] = face
        c.store(samples.points[row, k], 0, onto_face(surface, face, point))
        c.store(samples.forces[row, k], 0, c.scale(force, size))
        cost += slant_cost(surface, face, force) + (length / 0.01) ** 2 / 2
        longest = max(longest, length)
    samples.costs[row] = cost
    return longest


@c.inner_kernel
def _product(first: Array, second: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total


@c.kernel
def distinct(samples: Proposals, surface: Surface, most: int, pairs: bool) -> Array:
    """The rows of the best samples that differ from each other, best first; one contact is preferred."""
    faces, points = samples.faces, samples.points
    costs = samples.costs + _PAIR_COST * (faces[:, 0] != faces[:, 1])
    kept, count = np.empty(most, np.int64), 0
    for row in np.argsort(costs):
        new = count < most and np.isfinite(costs[row]) and (pairs or faces[row, 0] == faces[row, 1])
        for other in kept[: count * new]:
            alike = True
            for k in range(2):
                alike &= surface.bodies[faces[row, k]] == surface.bodies[faces[other, k]]
                alike &= c.squared_distance(c.vector(points[row, k]), c.vector(points[other, k])) < _APART**2
            new &= not alike
        if new:
            kept[count] = row
            count += 1
    return kept[:count]


def rows_of(samples: Proposals, rows: Array) -> Proposals:
    return Proposals(*(field[rows] for field in samples))
