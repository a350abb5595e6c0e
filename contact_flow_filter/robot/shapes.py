"""The shapes that a URDF gives its links, as triangles."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import numbers, origin_of
from contact_flow_filter.values import Array

if TYPE_CHECKING:
    import trimesh

MAX_MESH_BYTES = 500_000_000


@dataclass(frozen=True)
class Shape:
    link: str
    body: int
    pose: Array
    """In the body."""
    geometry: ElementTree.Element
    file: Path | None
    visible: bool

    def digest(self) -> bytes:
        """Changes with anything that changes the triangles, and not with where the file lies."""
        sizes = sorted(item for item in self.geometry.attrib.items() if item[0] != "filename")
        digest = hashlib.sha256(repr((self.link, self.body, self.visible, self.geometry.tag, sizes)).encode())
        digest.update((self.pose.round(9) + 0.0).tobytes())
        if self.file:
            digest.update(self.file.read_bytes())
        return digest.digest()

    def mesh(self) -> "trimesh.Trimesh":
        """In the body's frame."""
        import trimesh  # slow to import, and not needed once the surface is cached

        geometry = self.geometry
        radius, length = (numbers(geometry, name, "0")[0] for name in ("radius", "length"))
        sides = numbers(geometry, "size", "0 0 0")
        if not 0 <= min(radius, length, *sides) <= max(radius, length, *sides) < 1e6:
            raise RobotError(
                f"Link '{self.link}' has a <{geometry.tag}> of an impossible size. Mend the URDF."
            )
        if self.file:
            try:
                mesh = trimesh.load_mesh(self.file, process=False)
            except Exception as error:  # each format's parser has errors of its own
                raise RobotError(f"Cannot read the mesh {self.file} ({error}). Export it again.") from error
            if not len(mesh.faces) or not np.isfinite(mesh.vertices).all():
                raise RobotError(f"The mesh {self.file} has no usable triangles. Export it again.")
            mesh = trimesh.Trimesh(mesh.vertices * _unit(self.file), mesh.faces, process=False)
            mesh.apply_scale(numbers(geometry, "scale", "1 1 1"))
        elif geometry.tag == "box":
            mesh = trimesh.creation.box(sides)
        elif geometry.tag == "cylinder":
            mesh = trimesh.creation.cylinder(radius, length, sections=96)
        elif geometry.tag == "capsule":
            mesh = trimesh.creation.capsule(length, radius)
        elif geometry.tag == "sphere":
            mesh = trimesh.creation.icosphere(4, radius)
        else:
            raise RobotError(f"Link '{self.link}' has the unknown shape <{geometry.tag}>. Use a mesh.")
        return mesh.apply_transform(self.pose)


def _unit(file: Path) -> float:
    """Metres in a file's unit of length. Only COLLADA states one, and RViz honours it."""
    if file.suffix.lower() != ".dae":
        return 1.0
    return float(numbers(ElementTree.parse(file).find("{*}asset/{*}unit"), "meter", "1")[0])


def shapes_of(arm: Arm) -> list[Shape]:
    """Each link's visual shapes, which are the finer ones; else its collision shapes."""
    shapes, resolve = [], cache(arm.urdf.resolve)
    for link in arm.urdf.root.findall("link"):
        name, visuals = link.get("name", ""), link.findall("visual")
        body, link_pose = arm.links[name]
        for element in visuals or link.findall("collision"):
            for geometry in element.findall("geometry/*"):
                file = resolve(geometry.get("filename", "")) if geometry.tag == "mesh" else None
                if file and file.stat().st_size > MAX_MESH_BYTES:
                    raise RobotError(f"The mesh {file} is over {MAX_MESH_BYTES // 10**6} MB. Simplify it.")
                shapes.append(
                    Shape(name, body, link_pose @ origin_of(element), geometry, file, bool(visuals))
                )
    if not any(shape.body for shape in shapes):
        raise RobotError(f"No moving link in {arm.urdf.source} has a shape to touch. Add <visual> meshes.")
    return shapes
