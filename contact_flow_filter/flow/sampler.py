"""One call of the sampler: draw from a source, then refine."""

import math
from typing import Protocol

import numpy as np

from contact_flow_filter.filter.likelihood import Measurement, whitened
from contact_flow_filter.filter.proposals import Proposals, Request
from contact_flow_filter.flow.refine import distinct, refine
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import WRENCH, Array

_PROPOSALS = 48


class Source(Protocol):
    description: str
    steps: int
    """Of refinement that its samples need."""

    def draw(
        self, request: Request, measurement: Measurement, size: float, count: int
    ) -> tuple[Array, Array]:
        """Pairs of faces and of points on them. `size` is a rough guess of the forces [N]."""


class Sampler:
    def __init__(self, source: Source, surface: Surface, count: int) -> None:
        self.source = source
        self._surface, self._count = surface, count
        self._scatter = np.random.default_rng(0).normal(size=(10, count))

    def samples(self, request: Request) -> Proposals:
        residual = request.residual
        measurement = whitened(request.channels, request.poses, residual, request.covariance)
        values, base = residual.tolist(), WRENCH * (not request.channels.bodies[0])
        # Without the base wrench, a short lever may hide a large force.
        least = 1.0 if base else 10.0
        size = max(math.hypot(*values[:base][:3]), max(map(abs, values[base:])) / 0.5, least)
        faces, points = self.source.draw(request, measurement, size, self._count)
        return refine(faces, points, measurement, self._surface, size, self.source.steps, self._scatter)

    def proposals(self, request: Request) -> Proposals:
        return distinct(self.samples(request), self._surface.bodies, _PROPOSALS, request.pairs)
