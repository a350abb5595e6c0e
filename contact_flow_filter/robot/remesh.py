"""Covering any soup of triangles with evenly spaced faces, and finding each one's neighbours.

Published meshes are open, overlap and have hidden parts, so nothing here relies on their topology.
"""

import math

import numpy as np
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.surface import FACE_AREA, RING, SPACING
from contact_flow_filter.values import Array

_CANDIDATES = 6  # random points for each face that is kept
_BATCH = 500_000  # candidates in memory at one time
_EXCLUSION = 0.68 * SPACING  # leaves one face for each FACE_AREA


def scatter(mesh: trimesh.Trimesh) -> tuple[Array, Array]:
    """Evenly spaced points on a mesh, and their triangles."""
    candidates = max(int(_CANDIDATES * mesh.area / FACE_AREA), 1)
    room = candidates // 2 + 1000
    points, triangles, earlier = np.empty((room, 3)), np.empty(room, np.int64), np.empty(room, np.int32)
    buckets, normals, count = np.full(2 * room + 1, -1, np.int32), np.array(mesh.face_normals), 0
    for seed, start in enumerate(range(0, candidates, _BATCH)):
        batch, under = trimesh.sample.sample_surface(mesh, min(_BATCH, candidates - start), seed=seed)
        count = _thin(np.array(batch), under, normals, points, triangles, buckets, earlier, count)
    order = KDTree(points[:count]).indices  # near in space is near in memory
    return points[order], triangles[order]


@c.kernel
def _thin(
    batch: Array, under: Array, normals: Array, points: Array, triangles: Array, buckets: Array,
    earlier: Array, count: int,
) -> int:  # fmt: skip
    """Add to the `count` kept points each one that they do not crowd, and return their new count.

    The two sides of a thin wall do not crowd each other. Kept points are hashed by cells twice the exclusion
    wide: `buckets` has the newest in each, and `earlier` the one before each point.
    """
    for i in range(len(batch)):
        point, normal, crowded = c.vector(batch[i]), c.vector(normals[under[i]]), count == len(points)
        for corner in range(9):  # its own cell first, which mostly settles it
            if crowded:
                break
            signs = (1.0 - (corner & 1) * 2, 1.0 - (corner & 2), 1.0 - (corner & 4) / 2)
            other = buckets[_bucket(c.add(point, signs, _EXCLUSION * (corner > 0)), len(buckets))]
            while other >= 0 and not crowded:
                near = c.squared_distance(point, c.vector(points[other])) < _EXCLUSION**2
                crowded = near and c.dot(normal, c.vector(normals[triangles[other]])) > 0
                other = earlier[other]
        if not crowded:
            bucket = _bucket(point, len(buckets))
            c.store(points[count], 0, point)
            triangles[count], earlier[count], buckets[bucket] = under[i], buckets[bucket], count
            count += 1
    return count


@c.inner_kernel
def _bucket(point: c.Vector, count: int) -> int:
    x, y, z = c.scale(point, 0.5 / _EXCLUSION)
    return (73856093 * math.floor(x) + 19349663 * math.floor(y) + 83492791 * math.floor(z)) % count


def rings(centres: Array, normals: Array) -> tuple[Array, Array]:
    """For each face of one body, its nearest faces on the same side of the surface, and their distances."""
    tree = KDTree(centres)
    neighbours, distances = (
        np.empty((len(centres), RING), np.int32),
        np.empty((len(centres), RING), np.float32),
    )
    for start in range(0, len(centres), _BATCH // RING):
        own = np.arange(start, min(start + _BATCH // RING, len(centres)))[:, None]
        lengths, near = tree.query(
            centres[own[:, 0]], range(2, 2 * RING + 1), distance_upper_bound=3 * SPACING
        )
        facing = np.einsum("fkc,fkc->fk", normals[own], normals[np.minimum(near, len(centres) - 1)]) > -0.5
        usable = facing & (lengths < np.inf)
        first = np.argsort(~usable, axis=1, kind="stable")[:, :RING]
        neighbours[own[:, 0]] = np.take_along_axis(np.where(usable, near, own), first, axis=1)
        distances[own[:, 0]] = np.take_along_axis(np.where(usable, lengths, 0.0), first, axis=1)
    return neighbours, distances
