"""What the sensors measure, as one table with a row for each number in a residual."""

from typing import NamedTuple

import numpy as np
import pinocchio as pin

from contact_flow_filter import compiled as c
from contact_flow_filter.errors import SettingsError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array


class Channels(NamedTuple):
    """A channel feels each wrench on its body and on all beyond, and reads its product with a screw."""

    bodies: Array
    """Ascending; (channels,)."""
    screws: Array
    """Each in its body's frame: the reading for a unit force, then for a unit moment; (channels, 6)."""


def all_channels(arm: Arm) -> Channels:
    """The base wrench about the root's origin, the joint torques, and a wrist sensor's wrench in its frame.

    They are the coordinates of `Dynamics`. A wrench has its force first.
    """
    wrist = [] if arm.wrist_pose is None else pin.SE3(arm.wrist_pose).action.T
    bodies = [0] * WRENCH + [*range(1, arm.joint_count + 1)] + [arm.joint_count + 1] * len(wrist)
    return Channels(np.array(bodies), np.array([*np.eye(WRENCH), *arm.chain.twists, *wrist]))


def measured_channels(arm: Arm, settings: Settings) -> Array:
    """Whether each of `all_channels` has a sensor."""
    if not settings.use_base_wrench and not settings.use_joint_torques:
        raise SettingsError(
            "With use_base_wrench and use_joint_torques both false, no sensor feels the arm's links. "
            "Set the one that the arm has to true."
        )
    wrist = 0 if arm.wrist_pose is None else WRENCH
    sensors = settings.use_base_wrench, settings.use_joint_torques, True
    return np.repeat(sensors, (WRENCH, arm.joint_count, wrist))


def channels_of(arm: Arm, settings: Settings) -> Channels:
    """Those of `all_channels` that are measured."""
    measured = measured_channels(arm, settings)
    return Channels(*(column[measured] for column in all_channels(arm)))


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
