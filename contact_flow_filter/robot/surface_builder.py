"""From an arm's shapes to its contact surface."""

from collections.abc import Sequence

import numpy as np
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter.errors import RobotError
from contact_flow_filter.progress import Progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.reach import Reach
from contact_flow_filter.robot.remesh import geodesic_tables, scatter
from contact_flow_filter.robot.shapes import Shape
from contact_flow_filter.robot.surface import GRID, RING, Surface
from contact_flow_filter.values import Array

MAX_AREA = 20.0
"""Of all shapes together [m²]. A large cobot has about 3."""
_MARGIN = 0.01  # [m] of each look-up grid around its body


def build_surface(arm: Arm, shapes: Sequence[Shape], progress: Progress) -> Surface:
    parts = [shape.mesh() for shape in progress(shapes, "Reading the meshes")]
    if (area := sum(part.area for part in parts)) > MAX_AREA:
        largest = shapes[int(np.argmax([part.area for part in parts]))].link
        raise RobotError(
            f"The shapes in {arm.urdf.source} cover {area:.0f} m², over the limit of {MAX_AREA:.0f}; "
            f"most is on link '{largest}'. If the meshes are in millimetres, give them "
            'scale="0.001 0.001 0.001"; if it is furniture, leave it out.'
        )
    meshes, triangle_links = {}, {}
    for body in {shape.body for shape in shapes}:
        own = [(shape, part) for shape, part in zip(shapes, parts, strict=True) if shape.body == body]
        meshes[body] = trimesh.util.concatenate([part for _, part in own])
        links = [list(arm.links).index(shape.link) for shape, _ in own]
        triangle_links[body] = np.repeat(links, [len(part.faces) for _, part in own])

    reach = Reach(arm, meshes)
    bodies = arm.joint_count + 1
    grid = np.zeros((bodies, GRID, GRID, GRID), np.int32)
    corners, cells, counts = np.zeros((bodies, 3)), np.ones((bodies, 3)), np.zeros(bodies, np.int64)
    columns = []
    for body in progress(sorted(meshes), "Building the contact surface"):
        centres, triangles = scatter(meshes[body])
        normals = meshes[body].face_normals[triangles]
        side = reach.outward(body, centres, normals)
        kept = side != 0
        if not kept.any():
            continue
        centres, normals = centres[kept], (normals * side[:, None])[kept]
        neighbours, geodesics = geodesic_tables(centres, normals)
        corners[body], cells[body], nearest = _look_up_grid(centres)
        first = counts.sum()
        grid[body], counts[body] = nearest + first, len(centres)
        columns.append(
            (centres, normals, triangle_links[body][triangles[kept]], neighbours + first, geodesics)
        )
    if counts[1:].sum() < 100:
        raise RobotError(f"The moving links in {arm.urdf.source} have almost no surface. Check their scale.")

    centres, normals, links_of_faces, neighbours, geodesics = map(np.concatenate, zip(*columns, strict=True))
    return Surface(
        centres=centres.astype(np.float32),
        normals=normals.astype(np.float32),
        pads=_pads(normals, neighbours).astype(np.float32),
        bodies=np.repeat(np.arange(bodies, dtype=np.int8), counts),
        links=links_of_faces.astype(np.int32),
        starts=np.concatenate([[0], np.cumsum(counts)]),
        neighbours=neighbours.astype(np.int32),
        geodesics=geodesics,
        grid=grid,
        grid_corners=corners,
        grid_cells=cells,
    )


def _pads(normals: Array, neighbours: Array) -> Array:
    around = np.concatenate([normals[:, None], normals[neighbours[:, :RING]]], axis=1)
    mean = around.sum(axis=1) + 1e-6 * normals
    mean /= np.linalg.norm(mean, axis=1, keepdims=True)
    return np.column_stack([mean, np.arccos(np.einsum("fkc,fc->fk", around, mean).min(axis=1).clip(-1, 1))])


def _look_up_grid(centres: Array) -> tuple[Array, Array, Array]:
    corner = centres.min(axis=0) - _MARGIN
    cell = (centres.max(axis=0) + _MARGIN - corner) / GRID
    middles = corner + cell * (np.moveaxis(np.indices((GRID,) * 3), 0, -1) + 0.5)
    return corner, cell, KDTree(centres).query(middles, eps=0.02)[1]
