"""From an arm's shapes to its contact surface."""

from collections.abc import Sequence

import numpy as np
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter.errors import RobotError
from contact_flow_filter.progress import Progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.reach import Reach
from contact_flow_filter.robot.remesh import rings, scatter
from contact_flow_filter.robot.shapes import Shape
from contact_flow_filter.robot.skin import skin_of
from contact_flow_filter.robot.surface import GRID, Surface
from contact_flow_filter.values import Array

MAX_AREA = 20.0
"""Of all shapes together [m²]. A large cobot has about 3."""
_MARGIN = 0.01  # [m] of each look-up grid around its body
_MOST_IN_GRID = 10_000  # faces, which is more than one for each cell that a surface crosses


def build_surface(arm: Arm, shapes: Sequence[Shape], progress: Progress) -> Surface:
    """Its `links` count the links that have shapes, in the order of `shapes`."""
    parts = skin_of(arm, shapes, progress)
    if (area := sum(mesh.area for _, mesh in parts)) > MAX_AREA:
        largest = max(parts, key=lambda part: part.mesh.area).shape.link
        raise RobotError(
            f"The shapes in {arm.urdf.source} cover {area:.0f} m², over the limit of {MAX_AREA:.0f}; "
            f"most is on link '{largest}'. If the meshes are in millimetres, give them "
            'scale="0.001 0.001 0.001"; if it is furniture, leave it out.'
        )
    numbers = {link: number for number, link in enumerate(dict.fromkeys(shape.link for shape in shapes))}
    meshes, triangle_links = {}, {}
    for body in {shape.body for shape, mesh in parts if mesh.area > 0}:
        own = [part for part in parts if part.shape.body == body]
        meshes[body] = trimesh.util.concatenate([mesh for _, mesh in own])
        links = [numbers[shape.link] for shape, _ in own]
        triangle_links[body] = np.repeat(links, [len(mesh.faces) for _, mesh in own])

    reach = Reach(arm, meshes)
    bodies = arm.body_count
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
        neighbours, geodesics = rings(centres, normals)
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
    mean = (1 + 1e-6) * normals + sum(normals[column] for column in neighbours.T)
    mean /= np.linalg.norm(mean, axis=1, keepdims=True)
    cosines = np.einsum("fc,fc->f", normals, mean)
    for column in neighbours.T:
        cosines = np.minimum(cosines, np.einsum("fc,fc->f", normals[column], mean))
    return np.column_stack([mean, np.arccos(cosines.clip(-1, 1))])


def _look_up_grid(centres: Array) -> tuple[Array, Array, Array]:
    corner = centres.min(axis=0) - _MARGIN
    cell = (centres.max(axis=0) + _MARGIN - corner) / GRID
    middles = corner + cell * (np.moveaxis(np.indices((GRID,) * 3), 0, -1) + 0.5)
    stride = max(len(centres) // _MOST_IN_GRID, 1)
    return corner, cell, stride * KDTree(centres[::stride]).query(middles, eps=0.02)[1]
