"""One call of the sampler: draw from a source, then refine."""

import math
from typing import Protocol

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Measurement, whitened
from contact_flow_filter.filter.proposals import Proposals, Request
from contact_flow_filter.flow.refine import distinct, refine
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_PROPOSALS = 48


class Source(Protocol):
    description: str
    steps: int
    """Of refinement that its samples need."""
    rng: np.random.Generator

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
        measurement = whitened(request.channels, request.poses, request.residual, request.covariance)
        size = _rough_size(request.channels, request.residual)
        faces, points = self.source.draw(request, measurement, size, self._count)
        return refine(faces, points, measurement, self._surface, size, self.source.steps, self._scatter)

    def proposals(self, request: Request) -> Proposals:
        return distinct(self.samples(request), self._surface.bodies, _PROPOSALS, request.pairs)


@c.kernel
def _rough_size(channels: Channels, residual: Array) -> float:
    """Of the forces [N]. Without a base sensor, a short lever may hide a large one."""
    square, size = 0.0, 10.0 if channels.bodies[0] else 1.0
    for i, screw in enumerate(channels.screws):
        if c.norm(c.vector(screw, 3)) < 0.5:
            square += residual[i] ** 2
        elif channels.bodies[i]:
            size = max(size, abs(residual[i]) / 0.5)
    return max(size, math.sqrt(square))
