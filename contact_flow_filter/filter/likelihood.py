"""The measurement model: what a force at a point would do to the sensors, in units of their noise."""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.channels import Channels, sensor_map
from contact_flow_filter.robot.surface import RING, Surface
from contact_flow_filter.values import WRENCH, Array

_USUAL_SLANT = 0.5  # [rad] from the inward normal; most pushes stay within a friction cone of 0.5
_SLANT_SCALE = 0.1
_SMOOTH = 0.2  # [rad]


class Frame(NamedTuple):
    """One residual, whitened."""

    poses: Array
    maps: Array
    """From a wrench on each body, in that body's frame, to the residual; (bodies, channels, 6)."""
    residual: Array


@c.kernel
def frame_of(channels: Channels, poses: Array, residual: Array, covariance: Array) -> Frame:
    count = len(residual)
    factor, whitened = covariance.copy(), residual.copy()
    c.cholesky(factor, count)
    c.whiten(factor, whitened, count)

    # Each body reaches the channels of the body before it and its own, so the maps are running sums.
    rows, channel = sensor_map(channels, poses), 0
    maps, reached, column = np.zeros((len(poses), count, WRENCH)), np.zeros((count, WRENCH)), np.empty(count)
    for body in range(len(poses)):
        while channel < count and channels.bodies[channel] == body:
            column[:] = 0.0
            column[channel] = 1.0
            c.whiten(factor, column, count)
            for i in range(channel, count):
                for k in range(WRENCH):
                    reached[i, k] += column[i] * rows[channel, k]
            channel += 1
        for i in range(count):
            per_force, per_moment = c.vector(reached[i]), c.vector(reached[i], 3)
            per_force = c.add(per_force, c.cross(per_moment, c.origin(poses[body])))
            c.store(maps[body, i], 0, c.unrotate(poses[body], per_force))
            c.store(maps[body, i], 3, c.unrotate(poses[body], per_moment))
    return Frame(poses, maps, whitened)


@c.inner_kernel
def sensitivities(row: Array, point: c.Vector, force: c.Vector) -> tuple[c.Vector, c.Vector]:
    """The gradients of one channel by the point and by the force, given its row of a body's map."""
    per_moment = c.vector(row, 3)
    return c.cross(force, per_moment), c.add(c.vector(row), c.cross(per_moment, point))


@c.inner_kernel
def slant_cost(surface: Surface, face: int, force: c.Vector) -> float:
    """Minus the log-prior of a force's direction.

    On a rough pad the force may follow any of the normals there, so each direction is less likely.
    """
    roughness = surface.pads[face, 3]
    inward = -c.dot(c.vector(surface.normals[face]), force)
    if roughness > _SMOOTH:
        for k in range(RING):
            inward = max(inward, -c.dot(c.vector(surface.normals[surface.neighbours[face, k]]), force))
    slant = math.acos(min(max(inward / (c.norm(force) + 1e-9), -1.0), 1.0))
    tail = 3.0 * math.log1p((max(slant - _USUAL_SLANT, 0.0) / _SLANT_SCALE) ** 2 / 6.0)
    return float(tail + min(max(roughness - _SMOOTH, 0.0), 1.5))


@c.inner_kernel
def friction_on(pad: Array, friction: float) -> float:
    """Of the cone about a pad's normal that holds the cones of all its faces."""
    return math.tan(min(math.atan(friction) + pad[3], 1.5))
