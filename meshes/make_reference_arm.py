"""Write the reference arm's shell, link_0.stl to link_7.stl, next to this script.

Each link is a loft of horizontal sections, so it is watertight by construction and a few rows of
dimensions describe it. Dimensions are millimetres in the base frame with the arm upright, where
neighbouring links can be compared by eye; the files are metres in each link's own frame.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

Array = NDArray[np.float64]

AROUND = 48  # vertices per section
DOME_RINGS = 11
BEVEL = 1.5  # mm; makes the seam between two coaxial links visible


class Link(NamedTuple):
    """A loft that starts at a flat face and ends at another, or in a dome.

    A section is (z, half width in x, back y, waist y, front y): two half ovals joined at the waist.
    Moving the waist onto the front flattens a circle into the D that faces a hinge's other half.
    """

    origin: tuple[float, float]  # (y, z) of the link's frame; must agree with the URDF
    rings: int
    dome: float  # height of the dome beyond the last section, or 0 for a flat end
    sections: list[tuple[float, float, float, float, float]]


# fmt: off
LINKS = [
    Link((0, 0), 12, 0, [
        (0, 120, -120, 0, 120), (75, 101, -101, 0, 101), (157, 85, -85, 0, 85)]),
    Link((0, 147.5), 30, 85, [
        (158, 85, -85, 0, 85), (195, 80, -89, -6, 74), (235, 72, -98, -30, 24),
        (272, 69, -106, -32, -0.5), (320, 77, -115, -5, -0.5), (360, 85, -115, -0.5, -0.5)]),
    Link((-10, 360), 32, 85, [
        (597, 68, 68, 0, -68), (545, 67, 70, 2, -65), (495, 65, 86, 26, -28),
        (450, 67, 106, 34, 0.5), (400, 77, 125, 5, 0.5), (360, 85, 132, 0.5, 0.5)]),
    Link((0, 588), 30, 68, [
        (598, 68, 68, 0, -68), (632, 64, 74, 6, -61), (668, 58, 88, 28, -24),
        (705, 56, 102, 34, 0.5), (748, 62, 113, 5, 0.5), (780, 68, 114, 0.5, 0.5)]),
    Link((10.5, 780), 32, 68, [
        (997, 68, -68, 0, 68), (945, 66, -70, -2, 66), (900, 59, -84, -22, 34),
        (856, 56, -102, -34, -0.5), (812, 62, -113, -5, -0.5), (780, 68, -115, -0.5, -0.5)]),
    Link((0, 987.5), 34, 51, [
        (998, 68, -68, 0, 68), (1030, 64, -70, -5, 57), (1065, 45, -81, -42, -2),
        (1095, 40, -91, -66, -51), (1125, 40, -97, -72, -61.5), (1155, 46, -99, -64, -61.5),
        (1180, 51, -99, -61.5, -61.5)]),
    Link((-70.7, 1180), 16, 66, [
        (1270.5, 51, 51, 0, -51), (1225, 57, 58, 0, -59), (1185, 66, 65, 0, -60.5),
        (1160, 65, 67, 8, -60.5)]),
    Link((0, 1271), 10, 0, [
        (1271.5, 51, -51, 0, 51), (1290, 48, -48, 0, 48), (1298, 41, -41, 0, 41),
        (1301, 32, -32, 0, 32), (1306, 31, -31, 0, 31)]),
]
# fmt: on


def ring(section: Array) -> Array:
    """Return one section's vertices; lopsided sections are squarer, to leave room for a drive."""
    z, half_width, back, waist, front = section
    lopsided = abs((back + front - 2 * waist) / (back - front))
    power = 2 / (2 + 0.4 * lopsided)
    angle = np.linspace(0, 2 * np.pi, AROUND, endpoint=False)
    circle = np.round([np.cos(angle), np.sin(angle)], 12)
    u, v = np.sign(circle) * np.abs(circle) ** power
    y = waist + np.abs(v) * (np.where(v > 0, front, back) - waist)
    return np.column_stack([half_width * u, y, np.full(AROUND, z)])


def scaled(section: Array, z: float, width: float, depth: float) -> Array:
    """Return a section moved to `z` and shrunk about its waist, which keeps a D's flat side in place."""
    waist = section[3]
    return np.array([z, section[1] * width, *(waist + (section[2:] - waist) * depth)])


def profile(link: Link) -> list[Array]:
    """Return every section of a link. Monotone interpolation never overshoots into a neighbour."""
    table = np.array(link.sections, dtype=float)
    start, end = table[0, 0], table[-1, 0]
    up = np.sign(end - start)
    if link.dome:  # a repeated section levels the curve out, so it meets the dome without a crease
        table = np.vstack([table, scaled(table[-1], end + up, 1, 1)])
    curve = PchipInterpolator(up * table[:, 0], table)
    body = curve(up * np.linspace(start + up * BEVEL, end - (0 if link.dome else up * BEVEL), link.rings))
    inset = 1 - BEVEL / table[:, 1]
    sections = [scaled(table[0], start, inset[0], inset[0]), *body]
    if not link.dome:
        return [*sections, scaled(table[-1], end, inset[-1], inset[-1])]
    for angle in np.linspace(0, np.pi / 2, DOME_RINGS + 2)[1:-1]:
        # The width follows a circle, so that a hinge's two halves stay flush as it turns.
        z = end + up * link.dome * np.sin(angle)
        sections.append(scaled(table[-1], z, np.cos(angle), np.cos(angle) ** 0.85))
    return sections


def shell(link: Link) -> trimesh.Trimesh:
    """Stitch a link's sections together and close both ends with a fan."""
    sections = profile(link)
    first, last = link.sections[0], link.sections[-1]
    poles = [(0, first[3], first[0]), (0, last[3], last[0] + np.sign(last[0] - first[0]) * link.dome)]
    vertices = np.vstack([*map(ring, sections), poles])
    here = np.arange(len(sections) * AROUND).reshape(-1, AROUND)
    beside = np.roll(here, -1, axis=1)
    triangles = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (beside[0], here[0], np.full(AROUND, here.size)),
        (here[-1], beside[-1], np.full(AROUND, here.size + 1)),
    ]
    faces = np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in triangles])
    mesh = trimesh.Trimesh(np.round((vertices - (0, *link.origin)) / 1000, 6), faces, process=False)
    if mesh.volume < 0:  # the winding depends on which way the table runs
        mesh.invert()
    return mesh


if __name__ == "__main__":
    for index, link in enumerate(LINKS):
        shell(link).export(Path(__file__).with_name(f"link_{index}.stl"))
