"""All that training needs to know of an arm, as plain arrays in its axis frames."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from contact_flow_filter.values import Array

if TYPE_CHECKING:
    from contact_flow_filter.robot.arm import Arm
    from contact_flow_filter.robot.surface import Surface

FIELD = 32
"""Cells along each side of a body's surface field."""
FIELD_REACH = 2.5
"""The field spans this many of a body's spreads, each way from its middle."""


class PreparedArm(NamedTuple):
    signature: Array
    steps: Array
    """Each axis frame in the one before it, at position zero; (joints, 4, 4)."""
    sliding: Array
    """1 for a prismatic joint, 0 for a revolute one."""
    lower: Array
    upper: Array
    points: Array
    normals: Array
    bodies: Array
    middles: Array
    spreads: Array
    """Mean and standard deviation of each body's points; the flow runs in these units."""
    field: Array
    """The index of the nearest of the `points`, on a grid around each body; (bodies, FIELD**3)."""


def prepare(arm: "Arm", surface: "Surface") -> PreparedArm:
    from contact_flow_filter.robot.kinematics import axis_frames, signature
    from contact_flow_filter.robot.surface import snap

    frames = axis_frames(arm.chain)
    inverse = np.linalg.inv(frames)[surface.bodies]
    points = np.einsum("fab,fb->fa", inverse[:, :3, :3], surface.centres) + inverse[:, :3, 3]
    normals = np.einsum("fab,fb->fa", inverse[:, :3, :3], surface.normals)
    middles, spreads = np.zeros((len(frames), 3)), np.full((len(frames), 3), 0.03)
    field = np.zeros((len(frames), FIELD**3), np.int32)
    cells = ((np.indices((FIELD,) * 3).reshape(3, -1).T + 0.5) / FIELD * 2 - 1) * FIELD_REACH
    for body in np.unique(surface.bodies):
        own = points[surface.bodies == body]
        middles[body], spreads[body] = own.mean(axis=0), np.maximum(own.std(axis=0), 0.01)
        probes = (middles[body] + spreads[body] * cells) @ frames[body, :3, :3].T + frames[body, :3, 3]
        field[body], _ = snap(surface, np.full(len(probes), body, np.int64), probes)
    return PreparedArm(
        signature=signature(arm.chain),
        steps=np.linalg.inv(frames[:-1]) @ arm.chain.placements @ frames[1:],
        sliding=np.linalg.norm(arm.chain.twists[:, :3], axis=1),
        lower=arm.lower,
        upper=arm.upper,
        points=points,
        normals=normals,
        bodies=surface.bodies.astype(np.int64),
        middles=middles,
        spreads=spreads,
        field=field,
    )
