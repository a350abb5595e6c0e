"""Samples from a trained flow model.

It reads the joint torques, and the base wrench if there is one. A wrist sensor enters as they are refined.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Measurement
from contact_flow_filter.filter.proposals import Request
from contact_flow_filter.flow.card import INPUTS
from contact_flow_filter.flow.runtime import Session
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import axis_frames
from contact_flow_filter.robot.surface import Surface, nearby_face, onto_face
from contact_flow_filter.values import WRENCH, Array

_WIDENING = 1.3  # of the noise: two ODE steps give too narrow a cloud


class FlowSampler:
    steps = 2

    def __init__(self, session: Session, arm: Arm, surface: Surface, rng: np.random.Generator) -> None:
        self._session, self._surface, self._rng = session, surface, rng
        self._frames = axis_frames(arm.chain)
        self.description = f"flow model for {session.card.arm}, on {session.provider}"

    def draw(
        self, request: Request, measurement: Measurement, size: float, count: int
    ) -> tuple[Array, Array]:
        return _snapped(*self.draw_raw(request, count), self._surface, len(self._frames) - 1)

    def draw_raw(self, request: Request, count: int) -> tuple[Array, Array]:
        """Pairs of bodies, and a point in each, as the network gives them."""
        read = WRENCH * (not request.channels.bodies[0]) + len(self._frames) - 1
        poses, variances = request.poses[: len(self._frames)], request.covariance.diagonal()[:read].copy()
        inputs = _inputs(poses, self._frames, request.residual[:read], variances)
        uniform = (np.arange(count, dtype=np.float32) + self._rng.random(dtype=np.float32)) / count
        normal = _WIDENING * self._rng.standard_normal((count, 2, 3), np.float32)
        bodies, points = self._session.run(dict(zip(INPUTS, (*inputs, uniform, normal), strict=True)))
        return bodies, _in_bodies(bodies, points, self._frames)


@c.kernel
def _inputs(
    poses: Array, frames: Array, residual: Array, variances: Array
) -> tuple[Array, Array, Array, Array]:
    """The model knows only axis frames; the root link's frame may stay, as its features ignore it."""
    axes = np.zeros((1, len(poses), 4, 4), np.float32)
    for body in range(len(poses)):
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    axes[0, body, i, j] += poses[body, i, k] * frames[body, k, j]
    joints = len(poses) - 1
    noise, padded = (
        np.sqrt(np.mean(variances[-joints:])),
        np.zeros((1, WRENCH + joints), np.float32),
    )
    for i in range(1, len(residual) + 1):
        padded[0, -i] = residual[-i]
    return (
        axes,
        padded,
        np.full((1, 1), noise, np.float32),
        np.full((1, 1), len(residual) > joints, np.float32),
    )


@c.kernel
def _in_bodies(bodies: Array, points: Array, frames: Array) -> Array:
    if not np.isfinite(points).all():
        raise FloatingPointError("the model's samples are not finite")
    placed = np.empty(points.shape)
    for row in range(len(points)):
        for k in range(2):
            c.store(placed[row, k], 0, c.to_root(frames[bodies[row, k]], c.vector(points[row, k])))
    return placed


@c.kernel
def _snapped(bodies: Array, points: Array, surface: Surface, last: int) -> tuple[Array, Array]:
    """The model's `last` body includes a tool, which a wrist sensor makes a body of its own in that frame."""
    faces = np.empty_like(bodies)
    for row in range(len(points)):
        for k in range(2):
            point, least, own = c.vector(points[row, k]), np.inf, bodies[row, k]
            faces[row, k] = len(surface.bodies) - 1
            for body in range(own, len(surface.starts) - 1):
                if (body == own or own == last) and surface.starts[body + 1] > surface.starts[body]:
                    face = nearby_face(surface, body, point)
                    distance = c.squared_distance(c.vector(surface.centres[face]), point)
                    if distance < least:
                        faces[row, k], least = face, distance
            c.store(points[row, k], 0, onto_face(surface, faces[row, k], c.vector(points[row, k])))
    return faces, points
