"""Which of an arm's shapes are its skin: neither furniture at its base, nor a collision checker's hulls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import BASE_REACH, Arm
from contact_flow_filter.robot.shapes import Shape
from contact_flow_filter.values import Array

_PROBES = 500  # points on each body's visible shapes
_DEEP = 0.01  # [m] a tool's shape may reach this far into the flange
_SNUG = 0.003  # [m] a hull this near to the skin covers it
_COVERED = 0.25  # share of a body's skin, far more than its flange


class Part(NamedTuple):
    shape: Shape
    mesh: trimesh.Trimesh


def skin_of(arm: Arm, shapes: Sequence[Shape], progress: Progress = no_progress) -> list[Part]:
    links: dict[str, list[Part]] = defaultdict(list)
    visible: dict[int, list[trimesh.Trimesh]] = defaultdict(list)
    for shape in progress(shapes, "Reading the meshes"):
        links[shape.link].append(Part(shape, shape.mesh()))
    parts = [own for own in links.values() if not _is_furniture(arm, own)]
    for own in parts:
        visible[_rigid(arm, own)] += [mesh for shape, mesh in own if shape.visible and mesh.area > 0]
    doubtful = {_rigid(arm, own) for own in parts if not own[0].shape.visible}
    probes = {
        body: trimesh.sample.sample_surface(trimesh.util.concatenate(visible[body]), _PROBES, seed=0)[0]
        for body in doubtful
        if visible[body]
    }
    return [
        part
        for own in parts
        if own[0].shape.visible or _rigid(arm, own) not in probes or not _hides(own, probes[_rigid(arm, own)])
        for part in own
    ]


def _rigid(arm: Arm, parts: Sequence[Part]) -> int:
    """A link's body, as it would be without a wrist sensor."""
    return min(parts[0].shape.body, arm.joint_count)


def _is_furniture(arm: Arm, parts: Sequence[Part]) -> bool:
    """Whether a link that is fixed to the base link reaches far from it, or lies underneath."""
    if parts[0].shape.body or parts[0].shape.link == arm.base_link:
        return False
    corners = (np.vstack([mesh.vertices for _, mesh in parts]) - arm.base_pose[:3, 3]) @ arm.base_pose[:3, :3]
    return bool(abs(corners).max() > BASE_REACH or corners[:, 2].max() < -corners[:, 2].min() - _SNUG)


def _hides(parts: Sequence[Part], skin: Array) -> bool:
    """Whether a link's shapes enclose some of the visible `skin`. A tool's only touch it."""
    depths = np.full(len(skin), -np.inf)
    for _, mesh in parts:
        if len(mesh.vertices) > 3 and mesh.area > 0:
            planes = ConvexHull(mesh.vertices, qhull_options="QJ").equations
            depths = np.maximum(depths, -(skin @ planes[:, :3].T + planes[:, 3]).max(axis=1))
    return bool(depths.max() > _DEEP or np.mean(depths > -_SNUG) > _COVERED)
