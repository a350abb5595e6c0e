"""Tables of distances along the surface, by which the MCP-EP baseline moves its particles."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

TABLE = 24
"""Entries in each face's table, which then reaches about 1 cm."""


def with_geodesic_tables(surface: Surface) -> Surface:
    """With each face's ring widened to its nearest faces along the surface."""
    neighbours, geodesics = _shortest_paths(surface.neighbours, surface.geodesics)
    return surface._replace(neighbours=neighbours, geodesics=geodesics)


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
