"""What a force at a point does to the channels."""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.channels import Channels, sensor_map
from contact_flow_filter.values import WRENCH, Array


class Measurement(NamedTuple):
    """One residual by itself, whitened."""

    poses: Array
    maps: Array
    """See `body_maps`."""
    residual: Array


@c.kernel
def body_maps(channels: Channels, poses: Array) -> Array:
    """From a wrench on each body, in that body's frame, to the channels; (bodies, 6, channels)."""
    rows = sensor_map(channels, poses)
    maps = np.zeros((len(poses), WRENCH, len(rows)))
    for i in range(len(rows)):
        axis = c.vector(rows[i], 3)
        for body in range(channels.bodies[i], len(poses)):
            per_force = c.add(c.vector(rows[i]), c.cross(axis, c.origin(poses[body])))
            c.store(maps[body, :, i], 0, c.unrotate(poses[body], per_force))
            c.store(maps[body, :, i], 3, c.unrotate(poses[body], axis))
    return maps


@c.kernel
def whitened(channels: Channels, poses: Array, residual: Array, covariance: Array) -> Measurement:
    factor, values, maps = covariance.copy(), residual.copy(), body_maps(channels, poses)
    c.cholesky(factor, len(values))
    c.whiten(factor, values, len(values))
    for body in range(len(maps)):
        for k in range(WRENCH):
            c.whiten(factor, maps[body, k], len(values))
    return Measurement(poses, maps, values)


@c.inner_kernel
def sensitivities(maps: Array, i: int, point: c.Vector, force: c.Vector) -> tuple[c.Vector, c.Vector]:
    """The gradients of channel i by the point and by the force, given a body's map."""
    per_force, axis = (maps[0, i], maps[1, i], maps[2, i]), per_moment(maps, i)
    return c.cross(force, axis), c.add(per_force, c.cross(axis, point))


@c.inner_kernel
def per_moment(maps: Array, i: int) -> c.Vector:
    return maps[3, i], maps[4, i], maps[5, i]
