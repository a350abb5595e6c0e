"""The published filters' per-particle work: bare points, each weighed by a cone QP."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.cones import push_only
from contact_flow_filter.filter.likelihood import Frame, sensitivities
from contact_flow_filter.filter.particles import BLOCK, FORCE, SCRATCH, STATE
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_SCRATCH = np.zeros(1, SCRATCH)
_RIDGE = 1e-4  # [1/N²] settles the squeeze between two contacts, which no sensor feels


def qp_errors(*arguments: object) -> tuple[Array, Array]:
    """See `_qp_errors`. Its scratch is made here, as numba would free a record's array while it is in use."""
    return _qp_errors(*arguments, _SCRATCH)


@c.kernel
def _qp_errors(
    faces: Array,
    points: Array,
    other_faces: Array,
    other_points: Array,
    frame: Frame,
    surface: Surface,
    friction: float,
    scratch: Array,
) -> tuple[Array, Array]:
    """For each candidate, beside the other contacts: the QP error, and all forces, the candidate's first."""
    count, channels = 1 + len(other_faces), len(frame.residual)
    size, work = 3 * count, scratch[0]
    effects, matrix, values, column = (
        np.empty((size, channels)),
        np.empty((size, size)),
        np.empty(size),
        np.empty(size),
    )
    mean, covariance, best = np.zeros(STATE), np.zeros((STATE, STATE)), np.zeros(STATE)
    errors, forces = np.empty(len(faces)), np.empty((len(faces), count, 3))
    for row in range(len(faces)):
        for k in range(1 if row else count):
            face, point = (other_faces[k - 1], other_points[k - 1]) if k else (faces[row], points[row])
            c.store(work.normals[k], 0, c.vector(surface.normals[face]))
            work.frictions[k] = friction
            for i in range(channels):
                by_force = sensitivities(
                    frame.maps[surface.bodies[face], i], c.vector(point), c.vector(point)
                )[1]
                effects[3 * k, i], effects[3 * k + 1, i], effects[3 * k + 2, i] = by_force
        for a in range(size):
            values[a] = _inner(effects[a], frame.residual)
            for b in range(a + 1):
                matrix[a, b] = _inner(effects[a], effects[b]) + _RIDGE * (a == b)
        errors[row] = _inner(frame.residual, frame.residual) - c.solve(matrix, values, size)
        for a in range(size):  # the covariance is the inverse factor's product with itself
            mean[_at(a)] = values[a]
            for b in range(size):
                column[b] = a == b
            c.whiten(matrix, column, size)
            for b in range(size):
                work.covariance[a, b] = column[b]
            for b in range(a + 1):
                product = _inner(work.covariance[a, :size], work.covariance[b, :size])
                covariance[_at(a), _at(b)] = covariance[_at(b), _at(a)] = product
        errors[row] += push_only(mean, covariance, count, best, work)
        for a in range(size):
            forces[row, a // 3, a % 3] = best[_at(a)]
    return errors, forces


@c.inner_kernel
def _at(component: int) -> int:
    return BLOCK * (component // 3) + FORCE + component % 3


@c.inner_kernel
def _inner(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@c.kernel
def geodesic_steps(faces: Array, lengths: Array, picks: Array, surface: Surface) -> None:
    """Move each face about its length along the surface, to a random face at that distance in the tables."""
    table = surface.neighbours.shape[1]
    for i in range(len(faces)):
        left = lengths[i]
        while left > surface.geodesics[faces[i], 0] / 2 > 0:
            row = surface.geodesics[faces[i]]
            k = min(max(np.searchsorted(row, left) + int(6 * picks[i]) - 3, int(6 * picks[i])), table - 1)
            left = np.sqrt(max(left**2 - max(row[k], row[0]) ** 2, 0.0)) if left > row[-1] else 0.0
            faces[i] = surface.neighbours[faces[i], k]
