"""From an arm's shapes to its contact surface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.progress import Progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers, Shifts, shifted
from contact_flow_filter.robot.reach import Reach
from contact_flow_filter.robot.remesh import rings, scatter
from contact_flow_filter.robot.shapes import Shape
from contact_flow_filter.robot.skin import skin_of
from contact_flow_filter.robot.surface import FACE_AREA, GRID, SPACING, Surface
from contact_flow_filter.robot.tool import LARGEST
from contact_flow_filter.values import Array

MAX_AREA = 20.0
"""Of all shapes together [m²]. A large cobot has about 3."""
_TOOL_AREA = 3.0  # [m²]
_MARGIN = 0.01  # [m] of each look-up grid around its body
_MOST_IN_GRID = 10_000  # faces, which is more than one for each cell that a surface crosses


class _Body(NamedTuple):
    """One body's share of a `Surface`, with its faces counted from zero."""

    centres: Array
    normals: Array
    links: Array
    neighbours: Array
    geodesics: Array
    corner: Array
    cell: Array
    grid: Array


def build_surface(arm: Arm, shapes: Sequence[Shape], opened: Shifts, progress: Progress) -> Surface:
    """Its `links` count the links that have shapes, in the order of `shapes`.

    The faces are found with the fingers `opened`, which uncovers their pads, and are then put back.
    """
    shapes = [replace(s, pose=opened[s.link] @ s.pose) if s.link in opened else s for s in shapes]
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

    reach, bodies = Reach(arm, meshes), {}
    for body in progress(sorted(meshes), "Building the contact surface"):
        centres, normals, triangles = _faces(reach, body, meshes[body])
        if not len(centres):
            continue
        links_of_faces, ring, swept = triangle_links[body][triangles], rings(centres, normals), centres.copy()
        for link in opened.keys() & numbers.keys():
            own_faces, back = links_of_faces == numbers[link], np.linalg.inv(opened[link])
            centres[own_faces] = shifted(back, centres[own_faces])
            normals[own_faces] = normals[own_faces] @ back[:3, :3].T
        bodies[body] = _Body(centres, normals, links_of_faces, *ring, *_look_up_grid(centres, swept))
    if sum(len(own.centres) for body, own in bodies.items() if body) < 100:
        raise RobotError(f"The moving links in {arm.urdf.source} have almost no surface. Check their scale.")
    return _joined(bodies, arm.body_count)


def with_tool(arm: Arm, surface: Surface, tool: Shape) -> Surface:
    """The arm's surface with its tool's, less what each hides of the other. Only the hand is built anew."""
    mesh = tool.mesh()
    if mesh.extents.max() > 2 * LARGEST or not FACE_AREA < mesh.area < _TOOL_AREA:
        raise SettingsError(
            f"The tool is {mesh.extents.max():.3g} m long and covers {mesh.area:.3g} m²; the limits are "
            f"{2 * LARGEST:g} m and {FACE_AREA:.0e} to {_TOOL_AREA:g} m². Check its sizes, or tool.scale."
        )
    centres, normals, _ = _faces(Reach(arm, {tool.body: mesh}), tool.body, mesh)
    parts = Fingers(arm).parts
    as_one = np.array([parts.get(link) == parts.get(tool.link) for link in arm.links])[surface.links]
    hand = np.flatnonzero(as_one & (surface.bodies >= arm.joint_count))
    kept, skin = np.ones(len(surface.bodies), bool), (surface.centres[hand], surface.normals[hand])
    kept[hand], shown = ~_covered(*skin, centres, normals), ~_covered(centres, normals, *skin)
    if not shown.any():
        raise SettingsError(
            "The tool lies inside the arm, where nothing can touch it. Move it with tool.xyz."
        )
    added = centres[shown], normals[shown], np.full(shown.sum(), len(arm.links) - 1)
    bodies = {}
    for body in range(arm.body_count):
        first, own = surface.starts[body], slice(*surface.starts[body : body + 2])
        centres, normals, links = (
            np.concatenate([column[own][kept[own]], *[new] * (body == tool.body)])
            for column, new in zip((surface.centres, surface.normals, surface.links), added, strict=True)
        )
        if not len(links):
            continue
        if body == tool.body or not kept[own].all():
            ring, grid = rings(centres, normals), _look_up_grid(centres, centres)
        else:
            ring = surface.neighbours[own] - first, surface.geodesics[own]
            grid = surface.grid_corners[body], surface.grid_cells[body], surface.grid[body] - first
        bodies[body] = _Body(centres, normals, links, *ring, *grid)
    return _joined(bodies, arm.body_count)


def _faces(reach: Reach, body: int, mesh: trimesh.Trimesh) -> tuple[Array, Array, Array]:
    """The centres, outward normals and triangles of those that can be reached."""
    centres, triangles = scatter(mesh)
    normals = mesh.face_normals[triangles]
    side = reach.outward(body, centres, normals)
    return centres[side != 0], (normals * side[:, None])[side != 0], triangles[side != 0]


def _covered(points: Array, normals: Array, centres: Array, outward: Array) -> Array:
    """Whether each face lies behind another surface, or flat against it."""
    if not len(points) or not len(centres):
        return np.zeros(len(points), bool)
    distances, nearest = KDTree(centres).query(points)
    depths = np.sum((centres[nearest] - points) * outward[nearest], axis=1)
    against = (distances < SPACING) & (np.sum(normals * outward[nearest], axis=1) < -0.9)
    return np.array(against | (depths > np.maximum(0.7 * distances, SPACING / 4)))


def _joined(bodies: Mapping[int, _Body], count: int) -> Surface:
    grid = np.zeros((count, GRID, GRID, GRID), np.int32)
    corners, cells, counts = np.zeros((count, 3)), np.ones((count, 3)), np.zeros(count, np.int64)
    columns = []
    for body, own in bodies.items():
        first = counts.sum()
        grid[body], corners[body], cells[body], counts[body] = (
            own.grid + first,
            own.corner,
            own.cell,
            len(own.links),
        )
        columns.append((own.centres, own.normals, own.links, own.neighbours + first, own.geodesics))
    centres, normals, links, neighbours, geodesics = map(np.concatenate, zip(*columns, strict=True))
    return Surface(
        centres=centres.astype(np.float32),
        normals=normals.astype(np.float32),
        pads=_pads(normals, neighbours).astype(np.float32),
        bodies=np.repeat(np.arange(count, dtype=np.int8), counts),
        links=links.astype(np.int32),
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


def _look_up_grid(centres: Array, swept: Array) -> tuple[Array, Array, Array]:
    """Its box also holds the `swept` points, where the fingers can go."""
    corner = np.vstack([centres, swept]).min(axis=0) - _MARGIN
    cell = (np.vstack([centres, swept]).max(axis=0) + _MARGIN - corner) / GRID
    middles = corner + cell * (np.moveaxis(np.indices((GRID,) * 3), 0, -1) + 0.5)
    stride = max(len(centres) // _MOST_IN_GRID, 1)
    return corner, cell, stride * KDTree(centres[::stride]).query(middles, eps=0.02)[1]
