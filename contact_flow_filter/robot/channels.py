"""What the sensors measure, as one table with a row for each number in a residual."""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array


class Channels(NamedTuple):
    """A channel feels each wrench on its body and on all beyond, and reads its product with a screw."""

    bodies: Array
    """Ascending; (channels,)."""
    screws: Array
    """Each in its body's frame: the reading for a unit force, then for a unit moment; (channels, 6)."""


def channels_of(arm: Arm, settings: Settings) -> Channels:
    """The base wrench about the root's origin, force first, if it is measured; then the joint torques."""
    base = WRENCH * settings.use_base_wrench
    return Channels(
        np.concatenate([np.zeros(base, np.int64), np.arange(1, arm.joint_count + 1)]),
        np.vstack([np.eye(WRENCH)[:base], arm.chain.twists]),
    )


@c.kernel
def sensor_map(channels: Channels, poses: Array) -> Array:
    """The screws in the root link: rows that turn a wrench about its origin into readings; (channels, 6)."""
    rows = np.empty(channels.screws.shape)
    for i, body in enumerate(channels.bodies):
        pose, screw = poses[body], channels.screws[i]
        angular = c.rotate(pose, c.vector(screw, 3))
        c.store(rows[i], 0, c.add(c.rotate(pose, c.vector(screw)), c.cross(c.origin(pose), angular)))
        c.store(rows[i], 3, angular)
    return rows


def contact_residual(
    channels: Channels, poses: Array, body: int, point: Array, force: Array, moment: Array | float = 0.0
) -> Array:
    """The residual that one contact on `body` causes. Its vectors are in the root link."""
    readings = sensor_map(channels, poses) @ np.append(force, np.cross(point, force) + moment)
    return np.where(channels.bodies <= body, readings, 0.0)
