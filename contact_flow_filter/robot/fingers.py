"""Fingers."""

import numpy as np

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.values import Array


def outward_axis(arm: Arm, points: Array) -> Array:
    """The direction in which the arm ends, given `points` of its hand. Both are in the last joint's body."""
    axis, behind = (
        arm.chain.twists[-1].reshape(2, 3).sum(axis=0),
        np.linalg.inv(arm.chain.placements[arm.joint_count - 1])[:3, 3],
    )
    way = points.mean(axis=0) - behind * (np.linalg.norm(points.mean(axis=0)) < 0.03)
    along = axis @ way
    way = axis * along if abs(along) > 0.7 * np.linalg.norm(way) else way
    return np.array(way / np.linalg.norm(way) if way.any() else axis)
