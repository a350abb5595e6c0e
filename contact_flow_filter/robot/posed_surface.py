"""A contact surface whose fingers move."""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers, Shifts, shifted
from contact_flow_filter.robot.surface import GRID, Surface
from contact_flow_filter.values import Array

_PART_GRID = 8  # cells along each side of a part's own look-up grid
_STALE = 0.003  # [m] that a finger may move before its body's look-up grid follows
_GAP = 0.006  # [m] between fingers, which nothing enters
_MOST_COMPARED = 2000  # faces, for each cell


class _Part(NamedTuple):
    """The faces that one knuckle carries, with the fingers at zero."""

    link: str
    body: int
    faces: Array
    box: Array
    """Its lowest and highest corner."""
    nearest: Array
    """The face nearest to each cell of that box."""


class PosedSurface:
    """`surface` is changed in place, so the filter and the sampler that hold it need no telling."""

    def __init__(self, arm: Arm, rest: Surface) -> None:
        self._rest = self.surface = rest
        self._shifts: Shifts = {}
        fingers, self._parts = Fingers(arm), list[_Part]()
        owners = np.array([fingers.parts.get(link, -1) for link in arm.links])[rest.links]
        for number, knuckle in enumerate(fingers.knuckles):
            for body in np.unique(rest.bodies[owners == number]).tolist():
                faces = np.flatnonzero((owners == number) & (rest.bodies == body))
                box = np.array(
                    [rest.centres[faces].min(axis=0), rest.centres[faces].max(axis=0) + 1e-6], float
                )
                cells = _middles(box[0], (box[1] - box[0]) / _PART_GRID, _PART_GRID)
                self._parts.append(
                    _Part(knuckle.link, body, faces, box, _nearest(cells, rest.centres, _few(faces)))
                )
        self._palms = {body: _palm(rest, body, owners) for body in {part.body for part in self._parts}}
        self._gridded = np.full((len(self._parts), 2, 3), np.inf)
        if self._parts:
            moving = {name: getattr(rest, name).copy() for name in ("centres", "normals", "pads", "grid")}
            self.surface = rest._replace(**moving)
            self.move({})

    def move(self, shifts: Shifts) -> None:
        if shifts is self._shifts or not self._parts:
            return
        self._shifts, rest, surface = shifts, self._rest, self.surface
        moves = [shifts.get(part.link, np.eye(4)) for part in self._parts]
        boxes = np.array([shifted(move, part.box) for part, move in zip(self._parts, moves, strict=True)])
        if stale := abs(boxes - self._gridded).max() >= _STALE:
            self._gridded = boxes
            self._place(moves, [part.faces for part in self._parts])
            self._shown = [self._uncovered(part) for part in self._parts]
        self._place(moves, self._shown)
        if not stale:
            return
        for body, (cells, *palm) in self._palms.items():
            faces, squares = (values.copy() for values in palm)
            for part, move in zip(self._parts, moves, strict=True):
                if part.body == body:
                    _claim(cells, faces, squares, move, part.box, part.nearest, rest.centres)
            surface.grid[body] = faces.reshape(GRID, GRID, GRID)

    def _place(self, moves: list[Array], sources: list[Array]) -> None:
        rest, surface = self._rest, self.surface
        for part, move, faces in zip(self._parts, moves, sources, strict=True):
            surface.centres[part.faces] = shifted(move, rest.centres[faces])
            surface.normals[part.faces] = rest.normals[faces] @ move[:3, :3].T
            surface.pads[part.faces] = np.column_stack(
                [rest.pads[faces, :3] @ move[:3, :3].T, rest.pads[faces, 3]]
            )

    def _uncovered(self, part: _Part) -> Array:
        """Nothing can touch a face that lies against another finger, so the nearest free one stands in."""
        centres, normals, faces = self.surface.centres, self.surface.normals, part.faces.copy()
        others = np.concatenate([faces[:0], *(other.faces for other in self._parts if other is not part)])
        covered = _faced(faces, others, centres, normals)
        if not covered.all():
            faces[covered] = _nearest(centres[faces[covered]].astype(float), centres, faces[~covered])
        return faces


def _middles(corner: Array, cell: Array, count: int) -> Array:
    return np.ascontiguousarray(corner + cell * (np.indices((count,) * 3).reshape(3, -1).T + 0.5))


def _few(faces: Array) -> Array:
    return faces[:: len(faces) // _MOST_COMPARED + 1].copy()


def _palm(rest: Surface, body: int, owners: Array) -> tuple[Array, Array, Array]:
    """The cells of a body's grid, the nearest face to each that no finger moves, and its squared distance."""
    cells = _middles(rest.grid_corners[body], rest.grid_cells[body], GRID)
    faces, still = (
        rest.grid[body].ravel().astype(np.int64),
        np.flatnonzero((rest.bodies == body) & (owners < 0)),
    )
    if not len(still):
        return cells, faces, np.full(len(cells), np.inf)
    taken = owners[faces] >= 0
    faces[taken] = _nearest(cells[taken], rest.centres, _few(still))
    return cells, faces, np.sum((cells - rest.centres[faces]) ** 2, axis=1)


@c.kernel
def _nearest(points: Array, centres: Array, among: Array) -> Array:
    found = np.empty(len(points), np.int64)
    for i in range(len(points)):
        point, least = c.vector(points[i]), np.inf
        for face in among:
            square = c.squared_distance(point, c.vector(centres[face]))
            if square < least:
                found[i], least = face, square
    return found


@c.kernel
def _faced(faces: Array, others: Array, centres: Array, normals: Array) -> Array:
    """Whether one of the `others` is close by each face, and looks the opposite way."""
    faced = np.zeros(len(faces), np.bool_)
    for i, face in enumerate(faces):
        centre, normal = c.vector(centres[face]), c.vector(normals[face])
        for other in others:
            if c.squared_distance(centre, c.vector(centres[other])) < _GAP**2:
                faced[i] |= c.dot(normal, c.vector(normals[other])) < -0.8
    return faced


@c.kernel
def _claim(
    cells: Array, faces: Array, squares: Array, move: Array, box: Array, nearest: Array, centres: Array
) -> None:
    """Give a moved part the cells to which it is nearer than their `faces` are."""
    for i in range(len(cells)):
        point, index, outside = c.to_body(move, c.vector(cells[i])), 0, 0.0
        for a in range(3):
            outside += max(box[0, a] - point[a], point[a] - box[1, a], 0.0) ** 2
        if outside >= squares[i]:
            continue
        for a in range(3):
            share = (point[a] - box[0, a]) / (box[1, a] - box[0, a])
            index = _PART_GRID * index + min(max(int(_PART_GRID * share), 0), _PART_GRID - 1)
        square = c.squared_distance(point, c.vector(centres[nearest[index]]))
        if square < squares[i]:
            faces[i], squares[i] = nearest[index], square
