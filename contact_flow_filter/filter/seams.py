"""A contact that slides from link to link.

A hypothesis keeps each contact on one body for the whole window. So while a sliding contact is near another
body, the channels that tell the two apart are distrusted, and the contact is tried on both.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import (
    DIRECTION,
    HYPOTHESIS,
    POINT,
    SIZE,
    Record,
    place_of,
    point_of,
)
from contact_flow_filter.robot.channels import Channels, sensor_map
from contact_flow_filter.robot.surface import Surface, nearest_face
from contact_flow_filter.values import Array

_NEAR = 0.015  # [m] from another body: a fingertip's breadth


@c.kernel
def crossings(best: Array, channels: Channels, poses: Array, surface: Surface) -> tuple[Array, Array]:
    """The hypothesis with a contact that slid moved to each body near it; each channel's least variance."""
    hypothesis, variances = best[0], np.zeros(len(channels.bodies))
    crossed, count = np.empty(hypothesis.count * len(poses), HYPOTHESIS), 0
    for k in range(hypothesis.count):
        own, place = surface.bodies[hypothesis.faces[k]], place_of(hypothesis, k, poses, surface)
        sliding = hypothesis.slid_until[k] == math.inf
        for body in range(len(poses) if hypothesis.slid_until[k] > hypothesis.times[0] else 0):
            if body == own or surface.starts[body] == surface.starts[body + 1]:
                continue
            point = c.to_body(poses[body], place)
            face = nearest_face(surface, body, point)
            if c.squared_distance(c.vector(surface.centres[face]), point) < _NEAR**2:
                crossed[count] = hypothesis
                _carry_over(crossed[count], k, face, poses[own], poses[body])
                count, size = count + 1, hypothesis.states[hypothesis.frames - 1, k, SIZE]
                for i, row in enumerate(sensor_map(channels, poses)):
                    if sliding and min(own, body) < channels.bodies[i] <= max(own, body):
                        lever = c.norm(c.add(c.vector(row), c.cross(c.vector(row, 3), place)))
                        variances[i] = max(variances[i], (size * lever) ** 2)
    return crossed[:count], variances


@c.inner_kernel
def _carry_over(hypothesis: Record, k: int, face: int, old: Array, new: Array) -> None:
    for state in hypothesis.states[:, k]:
        c.store(state, POINT, c.to_body(new, c.to_root(old, c.vector(state, POINT))))
        c.store(state, DIRECTION, c.unrotate(new, c.rotate(old, c.vector(state, DIRECTION))))
    hypothesis.faces[k] = face
    c.store(hypothesis.centres[k], 0, point_of(hypothesis, k))
