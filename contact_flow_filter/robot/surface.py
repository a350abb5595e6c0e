"""The surface that can be touched: small, equal faces, and how to move among them."""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import Array

SPACING = 0.0036
"""Between neighbouring faces [m]."""
FACE_AREA = math.sqrt(3) / 2 * SPACING**2
GRID = 32
"""Cells along each side of a body's look-up grid."""
RING = 8
"""Neighbours that surround a face."""


class Surface(NamedTuple):
    """Faces are flat cells about their centres, sorted by body, each in its body's frame."""

    centres: Array
    normals: Array
    pads: Array
    """The surface around each face, as a fingertip meets it: its mean normal, then the largest angle
    between that and a normal nearby [rad]. Grooves and screw holes show only in the angle."""
    bodies: Array
    links: Array
    """Indices into `Arm.links`."""
    starts: Array
    """Body b has the faces from `starts[b]` up to `starts[b + 1]`."""
    neighbours: Array
    """The ring around each face, nearest first; padded with the face itself."""
    geodesics: Array
    """The distances to those faces [m]; zero for the padding."""
    grid: Array
    """The face nearest to each cell of a box around each body; (bodies, GRID, GRID, GRID)."""
    grid_corners: Array
    grid_cells: Array
    """The sides of a cell; (bodies, 3)."""


@c.inner_kernel
def walk(surface: Surface, face: int, point: c.Vector) -> int:
    """Step from `face` to neighbours, as long as that leads nearer to `point`."""
    least = c.squared_distance(c.vector(surface.centres[face]), point)
    while 4.0 * least > surface.geodesics[face, 0] ** 2:
        start = face
        for k in range(RING):
            other = surface.neighbours[start, k]
            distance = c.squared_distance(c.vector(surface.centres[other]), point)
            if distance < least and other != face:
                face, least = other, distance
        if face == start:
            break
    return face


@c.inner_kernel
def nearby_face(surface: Surface, body: int, point: c.Vector) -> int:
    """A face of `body` that is within a grid cell of being the nearest to `point`."""
    corner, cell = c.vector(surface.grid_corners[body]), c.vector(surface.grid_cells[body])
    i = min(max(int((point[0] - corner[0]) / cell[0]), 0), GRID - 1)
    j = min(max(int((point[1] - corner[1]) / cell[1]), 0), GRID - 1)
    k = min(max(int((point[2] - corner[2]) / cell[2]), 0), GRID - 1)
    return int(surface.grid[body, i, j, k])


@c.inner_kernel
def nearest_face(surface: Surface, body: int, point: c.Vector) -> int:
    return walk(surface, nearby_face(surface, body, point), point)


@c.inner_kernel
def onto_face(surface: Surface, face: int, point: c.Vector) -> c.Vector:
    """The point of `face` that is nearest to `point`."""
    centre, normal = c.vector(surface.centres[face]), c.vector(surface.normals[face])
    offset = c.subtract(point, centre)
    offset = c.add(offset, normal, -c.dot(offset, normal))
    return c.add(centre, offset, min(1.0, SPACING / (c.norm(offset) + 1e-12)))


@c.kernel
def snap(surface: Surface, bodies: Array, points: Array) -> tuple[Array, Array]:
    """The nearest faces and surface points, for points that are each given in a body."""
    faces, snapped = np.empty(len(points), np.int64), np.empty((len(points), 3))
    for i in range(len(points)):
        faces[i] = nearest_face(surface, bodies[i], c.vector(points[i]))
        c.store(snapped[i], 0, onto_face(surface, faces[i], c.vector(points[i])))
    return faces, snapped
