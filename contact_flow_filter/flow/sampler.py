"""One call of the sampler: draw from a source, then refine."""

from typing import Protocol

import numpy as np

from contact_flow_filter.filter.likelihood import Frame, frame_of
from contact_flow_filter.filter.proposals import Proposals, Request
from contact_flow_filter.flow.refine import distinct, refine, rows_of, start_from
from contact_flow_filter.robot.kinematics import Chain
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import WRENCH, Array

_STEPS = 3
_PROPOSALS = 12


class Source(Protocol):
    description: str

    def draw(self, request: Request, frame: Frame, size: float, count: int) -> tuple[Array, Array]:
        """Pairs of faces and of points on them. `size` is a rough guess of the forces [N]."""


class Sampler:
    def __init__(self, source: Source, chain: Chain, surface: Surface, count: int) -> None:
        self.source = source
        self._chain, self._surface, self._count = chain, surface, count

    def samples(self, request: Request) -> Proposals:
        residual = request.residual
        frame = frame_of(self._chain.twists, request.poses, residual, request.covariance)
        size = max(float(np.linalg.norm(residual[:3])), float(abs(residual[WRENCH:]).max()) / 0.5, 1.0)
        if len(frame.residual) < len(residual):  # a short lever may hide a large force
            size = max(size, 10.0)
        samples = start_from(self._surface, *self.source.draw(request, frame, size, self._count), size)
        refine(samples, frame, self._surface, size, _STEPS)
        return samples

    def proposals(self, request: Request) -> Proposals:
        samples = self.samples(request)
        return rows_of(samples, distinct(samples, self._surface, _PROPOSALS, request.pairs))
