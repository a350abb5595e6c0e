"""Which faces something outside the arm can reach, found by casting rays."""

from collections.abc import Mapping

import numpy as np
import trimesh
from trimesh.ray.ray_pyembree import RayMeshIntersector

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array

_LIFT = 0.0002  # [m] rays start this far off their face
_TILT = 0.5  # tangent of the slanted rays' angle to the normal
_SPREAD = 0.1
_POSES = 5


class Reach:
    """A face is reachable if, in some pose, a ray near its normal passes its body and the next two."""

    def __init__(self, arm: Arm, meshes: Mapping[int, trimesh.Trimesh]) -> None:
        self._casters = {body: RayMeshIntersector(mesh) for body, mesh in meshes.items()}
        positions = np.linspace(arm.lower, arm.upper, 2 * _POSES + 1)[1::2]
        self._poses = [body_poses(*arm.chain, np.array(position)) for position in positions]
        self._last = arm.joint_count  # what a wrist sensor carries moves as one with that joint's body
        self._up = None
        if 0 in meshes and 1 in meshes:
            first = self._poses[0][1]
            axis = first[:3, :3] @ arm.chain.twists[0, 3:]
            rise = first[:3, :3] @ meshes[1].centroid + first[:3, 3] - meshes[0].centroid
            self._up = axis * np.sign(axis @ rise)

    def outward(self, body: int, points: Array, normals: Array) -> Array:
        """1 for a reachable face, -1 for one that is reachable from behind, 0 for a hidden one."""
        side = self._reachable(body, points, normals).astype(int)
        hidden = side == 0
        side[hidden] -= self._reachable(body, points[hidden], -normals[hidden])
        if body == 0 and self._up is not None:
            side[side * (normals @ self._up) < -0.9] = 0  # the underside stands on the mount
        return side

    def _reachable(self, body: int, points: Array, normals: Array) -> Array:
        across = np.cross(normals, np.eye(3)[np.argmin(abs(normals), axis=1)])
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        along = np.cross(normals, across)
        reached = np.zeros(len(points), bool)
        for slant in (0 * across, across, -across, along, -along):
            rays = np.flatnonzero(~reached)
            for spread in (0 * across, across, along):  # a bundle, so that a seam does not let it through
                directions = (normals + _TILT * slant + _SPREAD * spread)[rays]
                rays = rays[self._escapes(body, points[rays] + _LIFT * normals[rays], directions)]
            reached[rays] = True
        return reached

    def _escapes(self, body: int, origins: Array, directions: Array) -> Array:
        blocked = self._hits(body, np.eye(4), origins, directions)
        escaped = np.zeros(len(origins), bool)
        for poses in self._poses:
            rays = np.flatnonzero(~blocked & ~escaped)
            for other in self._around(body):
                body_to_other = np.linalg.inv(poses[other]) @ poses[body]
                rays = rays[~self._hits(other, body_to_other, origins[rays], directions[rays])]
            escaped[rays] = True
        return escaped

    def _around(self, body: int) -> list[int]:
        last = self._last
        return [
            other for other in self._casters if other != body and abs(min(other, last) - min(body, last)) <= 2
        ]

    def _hits(self, body: int, transform: Array, origins: Array, directions: Array) -> Array:
        if not len(origins):
            return np.zeros(0, bool)
        rotation, translation = transform[:3, :3], transform[:3, 3]
        return self._casters[body].intersects_any(origins @ rotation.T + translation, directions @ rotation.T)
