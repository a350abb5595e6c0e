"""Body poses, compiled for use inside other kernels, and frames that all URDFs of one arm share."""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array


class Chain(NamedTuple):
    placements: Array
    """Each joint's frame in the body before it, at position zero; (joints, 4, 4).

    If a wrist sensor parts the tool from the last body, one more row stands for that rigid join.
    """
    twists: Array
    """Each joint's unit motion in its own frame, linear part first; (joints, 6)."""


def length_of(chain: Chain) -> float:
    """From the first joint to the last, stretched out [m]."""
    return float(np.linalg.norm(chain.placements[1:, :3, 3], axis=1).sum())


@c.kernel
def body_poses(placements: Array, twists: Array, position: Array) -> Array:
    """Every body's pose in the root link; (bodies, 4, 4)."""
    poses = np.zeros((len(placements) + 1, 4, 4))
    for i in range(4):
        poses[0, i, i] = 1.0
    for joint in range(len(position)):
        before, placement, pose = poses[joint], placements[joint], poses[joint + 1]
        axis = c.vector(twists[joint], 3)
        angle = position[joint] * c.norm(axis)
        sine, cosine = math.sin(angle), math.cos(angle)
        for column in range(3):
            unit = c.vector(poses[0, column])
            turned = c.add(c.scale(unit, cosine), c.cross(axis, unit), sine)
            turned = c.add(turned, axis, (1.0 - cosine) * axis[column])
            pose[0, column], pose[1, column], pose[2, column] = c.rotate(before, c.rotate(placement, turned))
        slid = c.scale(c.vector(twists[joint]), position[joint])
        pose[0, 3], pose[1, 3], pose[2, 3] = c.to_root(before, c.to_root(placement, slid))
        pose[3, 3] = 1.0
    for i in range(4 * (len(placements) - len(position))):
        for j in range(4):
            poses[-1, i, j] = poses[-2, i, j]
    return poses


def in_root(poses: Array, bodies: Array, points: Array) -> Array:
    """Points that are each given in a body, in the root link."""
    return np.array(np.einsum("...ab,...b->...a", poses[bodies, :3, :3], points) + poses[bodies, :3, 3])


def _poses_at_zero(chain: Chain) -> Array:
    """Of the base and of each joint's body."""
    return body_poses(*chain, np.zeros(len(chain.twists)))[: len(chain.twists) + 1]


def axis_frames(chain: Chain) -> Array:
    """For each body, a frame that depends on the joint axes alone; its pose in the body, (bodies, 4, 4).

    URDFs of one arm place their link frames differently, but agree on these. z is the joint's axis, the
    origin is the point of that axis nearest to a neighbouring one, and x is their common normal.
    """
    poses = _poses_at_zero(chain)
    directions = np.einsum("jab,jb->ja", poses[1:, :3, :3], chain.twists[:, :3] + chain.twists[:, 3:])
    origins = poses[1:, :3, 3]
    frames = np.tile(np.eye(4), (len(poses), 1, 1))
    for joint, (z, origin) in enumerate(zip(directions, origins, strict=True)):
        others = [*range(joint + 1, len(origins)), *range(joint - 1, -1, -1)]
        crossing = [other for other in others if np.linalg.norm(np.cross(z, directions[other])) > 0.1]
        if crossing:
            other = crossing[0]
            x = np.cross(z, directions[other])
            origin = origin + z * (np.cross(origins[other] - origin, directions[other]) @ x) / (x @ x)
        else:
            x = np.array(c.tangents(tuple(z))[0])
        x /= np.linalg.norm(x)
        frames[joint + 1, :3] = np.column_stack([x, np.cross(z, x), z, origin])
    frames[0] = frames[1]
    return np.linalg.inv(poses) @ frames


def signature(chain: Chain) -> Array:
    """The steps from each axis frame to the next, at position zero: equal for URDFs of one arm."""
    frames = _poses_at_zero(chain) @ axis_frames(chain)
    return (np.linalg.inv(frames[1:-1]) @ frames[2:])[:, :3]


def same_arm(first: Array, second: Array) -> bool:
    """Whether two signatures agree, up to what factory calibration changes: 3 mm and 0.6 degrees."""
    return first.shape == second.shape and bool(np.all(abs(first - second) <= [0.01, 0.01, 0.01, 0.003]))
