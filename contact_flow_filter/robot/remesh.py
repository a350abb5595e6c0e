"""Covering any soup of triangles with evenly spaced faces, and measuring distances along them.

Published meshes are open, overlap and have hidden parts, so nothing here relies on their topology.
"""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.surface import FACE_AREA, RING, SPACING
from contact_flow_filter.values import Array

TABLE = 24
"""Entries in each face's geodesic table, which then reaches about 1 cm."""
_CANDIDATES = 6  # random points for each face that is kept
_EXCLUSION = 0.68 * SPACING  # leaves one face for each FACE_AREA


def scatter(mesh: trimesh.Trimesh) -> tuple[Array, Array]:
    """Evenly spaced points on a mesh, and their triangles."""
    count = max(int(_CANDIDATES * mesh.area / FACE_AREA), 1)
    points, triangles = trimesh.sample.sample_surface(mesh, count, seed=0)
    tree = KDTree(points)
    _, near = tree.query(points, 20, distance_upper_bound=_EXCLUSION)
    kept = _thin(near, np.array(mesh.face_normals[triangles]))
    order = tree.indices[kept[tree.indices]]  # near in space is near in memory
    return np.array(points[order]), triangles[order]


@c.kernel
def _thin(near: Array, normals: Array) -> Array:
    """Keep each point that no kept one crowds. The two sides of a thin wall do not crowd each other."""
    kept = np.zeros(len(near), np.bool_)
    for point in range(len(near)):
        kept[point] = True
        for other in near[point]:
            if (
                other < point
                and kept[other]
                and c.dot(c.vector(normals[point]), c.vector(normals[other])) > 0
            ):
                kept[point] = False
    return kept


def geodesic_tables(centres: Array, normals: Array) -> tuple[Array, Array]:
    """For each face of one body, its nearest faces along the surface and their distances."""
    lengths, near = KDTree(centres).query(centres, 2 * RING, distance_upper_bound=3 * SPACING)
    facing = np.einsum("fc,fkc->fk", normals, normals[np.minimum(near, len(near) - 1)]) > -0.5
    return _shortest_paths(near, np.where(facing, lengths, np.inf))


@c.kernel
def _shortest_paths(near: Array, lengths: Array) -> tuple[Array, Array]:
    """Dijkstra's search from every face, stopped when its table is full."""
    neighbours = np.empty((len(near), TABLE), np.int32)
    geodesics = np.zeros((len(near), TABLE), np.float32)
    distance = np.full(len(near), np.inf)
    seen = np.empty((TABLE + 1) * near.shape[1], np.int64)  # the settled faces, then the frontier
    for start in range(len(near)):
        neighbours[start] = start
        seen[0], count, distance[start] = start, 1, 0.0
        for settled in range(TABLE + 1):
            if settled == count:
                break
            for i in range(settled + 1, count):
                if distance[seen[i]] < distance[seen[settled]]:
                    seen[settled], seen[i] = seen[i], seen[settled]
            face = seen[settled]
            if settled:
                neighbours[start, settled - 1], geodesics[start, settled - 1] = face, distance[face]
            for k in range(near.shape[1]):
                other, length = near[face, k], distance[face] + lengths[face, k]
                if length < np.inf and length < distance[other]:
                    if distance[other] == np.inf:
                        seen[count], count = other, count + 1
                    distance[other] = length
        for i in range(count):
            distance[seen[i]] = np.inf
    return neighbours, geodesics
