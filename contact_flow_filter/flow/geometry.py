"""Samples from geometry alone: the line of force, and a scan of the links that could be touched."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Measurement
from contact_flow_filter.filter.model import MODEL, slant_cost
from contact_flow_filter.filter.proposals import Request
from contact_flow_filter.flow.refine import refine
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import WRENCH, Array

_SCANNED = 3, 6  # candidates that get one step, for each sample that is kept: with a base sensor, and without
_STRIDE = 23  # of the faces that the line of force is held against, which are then about 1.6 cm apart
_PER_BODY = 3


class GeometrySampler:
    """Needs no training, so it serves any arm at once."""

    description = "geometry"
    steps = 2

    def __init__(self, surface: Surface, rng: np.random.Generator) -> None:
        self._surface, self.rng = surface, rng

    def draw(
        self, request: Request, measurement: Measurement, size: float, count: int
    ) -> tuple[Array, Array]:
        surface = self._surface
        shares = _shares(measurement, surface, size, request.pairs)
        scanned = count * _SCANNED[bool(request.channels.bodies[0])]
        pairs = np.searchsorted(np.cumsum(shares), (np.arange(scanned) + 0.5) / scanned)
        bodies = np.column_stack(np.unravel_index(np.minimum(pairs, shares.size - 1), shares.shape))
        faces = self.rng.integers(surface.starts[bodies], surface.starts[bodies + 1])
        single = bodies[:, 0] == bodies[:, 1]
        faces[single, 1] = faces[single, 0]
        likely = np.flatnonzero(shares.diagonal())
        likely = likely[np.searchsorted(request.channels.bodies, likely, "right") >= WRENCH]
        if len(likely):
            crossings = line_of_force(measurement, surface, likely)
            faces = np.vstack([faces, np.column_stack([crossings, crossings])])
        points = surface.centres[faces].astype(float)
        best = refine(faces, points, measurement, surface, size, 1, np.zeros((0, 0))).costs.argsort()[:count]
        return faces[best], points[best]


def line_of_force(measurement: Measurement, surface: Surface, bodies: Array) -> Array:
    """For each of `bodies`, the faces that the line of the best-fitting wrench on it enters most nearly."""
    faces = []
    for body in bodies:
        costs = _off_line(measurement, surface, body)
        faces.append(surface.starts[body] + _STRIDE * np.argsort(costs)[:_PER_BODY])
    return np.concatenate(faces)


@c.kernel
def _off_line(measurement: Measurement, surface: Surface, body: int) -> Array:
    maps, gram, wrench = measurement.maps[body], np.zeros((WRENCH, WRENCH)), np.zeros(WRENCH)
    for a in range(WRENCH):
        gram[a, a] = 1e-4
        for i, value in enumerate(measurement.residual):
            wrench[a] += maps[a, i] * value
            for b in range(a + 1):
                gram[a, b] += maps[a, i] * maps[b, i]
    c.solve(gram, wrench, WRENCH)
    force = c.vector(wrench)
    through = c.scale(c.cross(force, c.vector(wrench, 3)), 1 / (c.dot(force, force) + 1e-9))
    direction = c.scale(force, 1 / (c.norm(force) + 1e-9))
    faces = range(surface.starts[body], surface.starts[body + 1], _STRIDE)
    costs = np.empty(len(faces))
    for i, face in enumerate(faces):
        off = c.norm(c.cross(c.subtract(c.vector(surface.centres[face]), through), direction))
        costs[i] = (off / 0.015) ** 2 + (slant_cost(surface, face, direction, MODEL)[0] if off < 0.05 else 20)
    return costs


def _shares(measurement: Measurement, surface: Surface, size: float, pairs: bool) -> Array:
    """How to share the scan among bodies (on the diagonal) and pairs of bodies. Hopeless ones get none."""
    evidence = _evidence(measurement, surface.starts, size, pairs)
    alone = np.exp((evidence.diagonal() - evidence.diagonal().max()) / 4)
    shares: Array = np.exp((evidence - evidence.max()) / 2)
    np.fill_diagonal(shares, 0.0)
    shares *= 4 / max(shares.sum(), 1e-4)
    np.fill_diagonal(shares, alone * (alone > 1e-3) / alone.sum())
    return shares / shares.sum()


@c.kernel
def _evidence(measurement: Measurement, starts: Array, size: float, pairs: bool) -> Array:
    """The log-probability of the residual, if each of two bodies bore some wrench of about `size`."""
    bodies, channels = len(measurement.maps), len(measurement.residual)
    covariances, felt = np.zeros((bodies, channels, channels)), np.zeros(bodies)
    for body in range(bodies):
        for k in range(WRENCH):
            variance = (size if k < 3 else 0.12 * size) ** 2
            for i in range(channels):
                felt[body] += abs(measurement.maps[body, k, i]) * (starts[body + 1] - starts[body])
                for j in range(i + 1):
                    covariances[body, i, j] += (
                        variance * measurement.maps[body, k, i] * measurement.maps[body, k, j]
                    )
    evidence, factor = np.zeros((bodies, bodies)), np.zeros((channels, channels))
    for first in range(bodies):
        for second in range(bodies):
            if not (felt[first] and felt[second] and (first == second or (pairs and first < second))):
                evidence[first, second] = -math.inf
                continue
            for i in range(channels):
                for j in range(i + 1):
                    factor[i, j] = (
                        covariances[first, i, j] + covariances[second, i, j] * (first < second) + (i == j)
                    )
            c.cholesky(factor, channels)
            evidence[first, second] = -c.whiten(factor, measurement.residual.copy(), channels) / 2
            for i in range(channels):
                evidence[first, second] += math.log(factor[i, i])
    return evidence
