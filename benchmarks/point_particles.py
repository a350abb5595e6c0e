"""The published filters' per-particle work: bare points, each weighed by a cone QP."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.cones import CONES, fit_forces
from contact_flow_filter.filter.likelihood import Measurement, sensitivities
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_SCRATCH = np.zeros(1, CONES)
_RIDGE = 0.01  # [1/N] settles the squeeze between two contacts, which no sensor feels


def qp_errors(*arguments: object) -> tuple[Array, Array]:
    """See `_qp_errors`. Its scratch is made here, as numba would free a record's array while it is in use."""
    return _qp_errors(*arguments, _SCRATCH)


@c.kernel
def _qp_errors(
    faces: Array,
    points: Array,
    other_faces: Array,
    other_points: Array,
    measurement: Measurement,
    surface: Surface,
    friction: float,
    scratch: Array,
) -> tuple[Array, Array]:
    """For each candidate, beside the other contacts: the QP error, and all forces, the candidate's first."""
    count, channels = 1 + len(other_faces), len(measurement.residual)
    work, errors, forces = scratch[0], np.empty(len(faces)), np.empty((len(faces), count, 3))
    effects, target = np.zeros((3 * count, channels + 3 * count)), np.zeros(channels + 3 * count)
    target[:channels] = measurement.residual
    for a in range(3 * count):
        effects[a, channels + a] = _RIDGE
    for row in range(len(faces)):
        for k in range(1 if row else count):
            face, point = (other_faces[k - 1], other_points[k - 1]) if k else (faces[row], points[row])
            c.store(work.normals[k], 0, c.vector(surface.normals[face]))
            work.frictions[k] = friction
            for i in range(channels):
                by_force = sensitivities(
                    measurement.maps[surface.bodies[face]], i, c.vector(point), c.vector(point)
                )[1]
                effects[3 * k, i], effects[3 * k + 1, i], effects[3 * k + 2, i] = by_force
        errors[row] = fit_forces(effects, target, count, forces[row].reshape(-1), work)
    return errors, forces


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
