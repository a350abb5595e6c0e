"""Samples from a trained flow model.

It reads the base wrench and the joint torques, or either. A wrist sensor enters as they are refined.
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

_WIDENING = 1.2  # of the noise: two ODE steps give too narrow a cloud
_STRIDES = np.sqrt([2, 3, 5, 7, 11, 13]).reshape(2, 3)


class FlowSampler:
    steps = 2

    def __init__(self, session: Session, arm: Arm, surface: Surface, rng: np.random.Generator) -> None:
        self._session, self._surface, self.rng = session, surface, rng
        self._frames = axis_frames(arm.chain)
        self.description = f"flow model for {session.card.arm}, on {session.provider}"

    def draw(
        self, request: Request, measurement: Measurement, size: float, count: int
    ) -> tuple[Array, Array]:
        return _snapped(*self.draw_raw(request, count), self._surface, len(self._frames) - 1)

    def draw_raw(self, request: Request, count: int) -> tuple[Array, Array]:
        """Pairs of bodies, and a point in each, as the network gives them."""
        poses, first = request.poses[: len(self._frames)], WRENCH * bool(request.channels.bodies[0])
        read = int(np.searchsorted(request.channels.bodies, len(poses)))
        observation = _observation(poses, self._frames, request.residual, request.covariance, first, read)
        values = (*observation, np.array([request.pairs], np.float32), *even_noise(count, self.rng))
        bodies, points = self._session.run(dict(zip(INPUTS, values, strict=True)))
        return bodies, _in_bodies(bodies, points, self._frames)


def even_noise(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Uniform numbers to choose links by, and normal ones to start the flow from, with no clumps or gaps.

    Neighbouring rows get the same links, and any run of a Kronecker sequence is evenly spread.
    """
    rows = np.arange(count)
    shares = (rows[:, None, None] * _STRIDES + rng.random((2, 3))) % 1
    normal = _WIDENING * 4.91 * (shares**0.14 - (1 - shares) ** 0.14)  # Tukey's form of the normal quantile
    return ((rows + rng.random()) / count).astype(np.float32), normal.astype(np.float32)


@c.kernel
def _observation(
    poses: Array, frames: Array, residual: Array, covariance: Array, first: int, read: int
) -> tuple[Array, Array, Array, Array]:
    """The model knows only axis frames; the root link's frame may stay, as its features ignore it.

    The residual's leading `read` channels are the model's from `first` on. The others are zero.
    """
    axes = np.zeros((1, len(poses), 4, 4), np.float32)
    for body in range(len(poses)):
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    axes[0, body, i, j] += poses[body, i, k] * frames[body, k, j]
    channels, factor = WRENCH + len(poses) - 1, covariance.copy()
    padded, noise = np.zeros((1, channels), np.float32), np.zeros((1, channels, channels), np.float32)
    c.cholesky(factor, read)
    for i in range(read):
        padded[0, first + i] = residual[i]
        for j in range(i + 1):
            noise[0, first + j, first + i] = factor[i, j] if j < i else 1 / factor[i, i]
    sensors = np.empty((1, 2), np.float32)
    sensors[0, 0], sensors[0, 1] = first == 0, first + read > WRENCH
    return axes, padded, noise, sensors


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
