"""The arm's shapes, coarse enough to draw quickly."""

import numpy as np
import trimesh

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.skin import skin_of
from contact_flow_filter.robot.tool import tool_shapes
from contact_flow_filter.values import Array

_CELL = 0.008  # [m]


def coarse_shell(arm: Arm) -> tuple[Array, Array, Array]:
    """Vertices in their bodies, each vertex's part, and triangles. Vertices that share a cell are merged.

    The parts are the bodies, and then what each knuckle carries.
    """
    shapes, meshes = zip(*skin_of(arm, shapes_of(arm) + tool_shapes(arm)), strict=True)
    parts = {link: arm.body_count + part for link, part in Fingers(arm).parts.items()}
    whole = trimesh.util.concatenate(meshes)
    bodies = np.repeat(
        [parts.get(shape.link, shape.body) for shape in shapes], [len(mesh.vertices) for mesh in meshes]
    )
    cells = np.column_stack([bodies, np.floor(whole.vertices / _CELL).astype(int)])
    first, merged = trimesh.grouping.unique_rows(cells)
    vertices = np.column_stack([np.bincount(merged, column) for column in whole.vertices.T])
    triangles = merged[whole.faces]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    triangles = triangles[trimesh.grouping.unique_rows(np.sort(triangles, axis=1))[0]]
    return vertices / np.bincount(merged)[:, None], bodies[first], triangles
