"""Random contacts, sensors and noise, and the residuals that they give, made on the fly."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from contact_flow_filter.training.algebra import cross, product
from contact_flow_filter.training.prepared import PreparedArm

DUAL_SHARE = 0.7
JOINTS_ALONE_SHARE, BASE_ALONE_SHARE = 0.35, 0.05
_BASE_WEIGHT = 0.2  # the base is touched less than the moving links
_WORN_SHARE = 0.6
_NOISE = 0.02  # [N·m] on a flawless joint; five times that in newtons and half of it in N·m at the base
_TAKEN_OUT_SHARE = 0.25  # of residuals from which the filter has subtracted a further contact, inexactly


class Batch(NamedTuple):
    """In axis frames. One contact is a repeated point; of two, the one nearer to the base is first."""

    poses: Tensor
    residual: Tensor
    """The base wrench, then the joint torques."""
    noise: Tensor
    """What each independent error adds to the residual, at one deviation; (batch, errors, channels)."""
    sensors: Tensor
    """1 or 0, for the base wrench and for the joint torques; (batch, 2)."""
    bodies: Tensor
    """(batch, 2)"""
    points: Tensor
    """Each in its own body; (batch, 2, 3)."""

    def split(self, size: int) -> list["Batch"]:
        return [Batch(*parts) for parts in zip(*(field.split(size) for field in self), strict=True)]


class ContactData:
    def __init__(self, arm: PreparedArm, device: torch.device) -> None:
        self._arm = SimpleNamespace(
            **{k: torch.tensor(v, device=device).float() for k, v in arm._asdict().items()}
        )
        self._bodies = self._arm.bodies.long()
        self._base_faces, self._joints = int((arm.bodies == 0).sum()), len(arm.lower)
        self._device = device

    def draw(self, count: int) -> Batch:
        arm = self._arm
        poses = self._poses(arm.lower + (arm.upper - arm.lower) * self._uniform(count, self._joints))
        which = self._uniform(count, 1)
        sensors = torch.cat([which > JOINTS_ALONE_SHARE, which < 1 - BASE_ALONE_SHARE], dim=1).float()
        faces = self._faces(sensors[:, :1])
        bodies = self._bodies[faces]
        forces = self._forces(arm.normals[faces])
        forces[:, 1] *= bodies[:, :1] != bodies[:, 1:]
        noise = self._noise(poses)
        residual = self._readings(poses, faces, forces).sum(dim=1)
        residual += (noise * torch.randn_like(noise[..., :1])).sum(dim=1)
        return Batch(poses, residual, noise, sensors, bodies, arm.points[faces])

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)

    def _between(self, least: float, most: float, *shape: int) -> Tensor:
        """Uniform in the logarithm."""
        return least * (most / least) ** self._uniform(*shape)

    def _poses(self, positions: Tensor) -> Tensor:
        angles, slides = positions * (1 - self._arm.sliding), positions * self._arm.sliding
        moves = torch.eye(4, device=self._device).repeat(*positions.shape, 1, 1)
        moves[..., 0, 0] = moves[..., 1, 1] = angles.cos()
        moves[..., 1, 0], moves[..., 0, 1], moves[..., 2, 3] = angles.sin(), -angles.sin(), slides
        poses = [torch.eye(4, device=self._device).expand(len(positions), 4, 4)]
        for step in product(self._arm.steps, moves).unbind(dim=1):
            poses.append(product(poses[-1], step))
        return torch.stack(poses, dim=1)

    def _faces(self, has_wrench: Tensor) -> Tensor:
        """Uniform over the surface. A pair is on two bodies; the base is felt only through its sensor."""
        count, tries, base = len(has_wrench), 8, self._base_faces
        least = -_BASE_WEIGHT * base * has_wrench
        places = least + (len(self._bodies) - base - least) * self._uniform(count, tries)
        faces = (base + torch.where(places < 0, places / _BASE_WEIGHT, places)).long()
        faces = faces.clamp(max=len(self._bodies) - 1)
        differs = self._bodies[faces] != self._bodies[faces[:, :1]]
        second = differs.int().argmax(dim=1, keepdim=True) * (self._uniform(count, 1) < DUAL_SHARE)
        return torch.cat([faces[:, :1], faces.gather(1, second)], dim=1).sort(dim=1).values

    def _forces(self, normals: Tensor) -> Tensor:
        """Mostly 10 to 25 N inside a friction cone of 0.5; a fifth are 2 to 150 N, a tenth slant more."""
        count = len(normals)
        sizes = 10 + 15 * self._uniform(count, 2, 1)
        sizes = torch.where(self._uniform(count, 1, 1) < 0.2, self._between(2, 150, count, 2, 1), sizes)
        widest = torch.where(self._uniform(count, 1, 1) < 0.1, math.atan(1.0), math.atan(0.5))
        angles = widest * self._uniform(count, 2, 1).sqrt()
        sideways = normalize(cross(normals, torch.randn_like(normals)), dim=2)
        return sizes * (angles.sin() * sideways - angles.cos() * normals)

    def _readings(self, poses: Tensor, faces: Tensor, forces: Tensor) -> Tensor:
        """What each force, in the body of its face, adds to the channels; (batch, forces, channels)."""
        bodies = self._bodies[faces]
        own = poses[torch.arange(len(poses), device=self._device)[:, None], bodies]
        vectors = torch.stack([self._arm.points[faces], forces], dim=2)
        points, forces = product(vectors, own[..., :3, :3].mT).unbind(dim=2)
        moments = cross(points + own[..., :3, 3], forces)
        axes, origins = poses[:, 1:, :3, 2], poses[:, 1:, :3, 3]
        turning = product(moments, axes.mT) + product(forces, cross(origins, axes).mT)
        torques = torch.lerp(turning, product(forces, axes.mT), self._arm.sliding)
        felt = torch.arange(self._joints, device=self._device) < bodies[..., None]
        return torch.cat([forces, moments, torques * felt], dim=2)

    def _noise(self, poses: Tensor) -> Tensor:
        """Each channel's own error, then errors that they share, since those act as forces on the arm.

        Three are the wrong masses of a worn arm, and three the error of a contact that was taken out.
        """
        count, joints = len(poses), self._joints
        worn = self._uniform(count, 1) < _WORN_SHARE
        level = _NOISE * 0.4 * 40 ** self._uniform(count, 1) ** 2
        even = torch.cat([5 * level.expand(-1, 3), level.expand(-1, 3) / 2, level.expand(-1, joints)], dim=1)
        taper = self._between(0.1, 1, count, 1) ** torch.linspace(0, 1, joints, device=self._device)
        force = self._between(0.05, 1, count, 1).expand(-1, 3)
        uneven = torch.cat(
            [force, force * self._between(0.05, 0.5, count, 1), self._between(0.03, 0.5, count, 1) * taper], 1
        )
        own = torch.where(worn, uneven * (0.4 * torch.randn_like(uneven)).exp(), even)

        faces = torch.randint(len(self._bodies), (count, 4), device=self._device)
        faces = torch.cat([faces[:, :3], faces[:, 3:].expand(-1, 3)], dim=1)
        weights = self._between(0.02, 0.6, count, 1) * worn
        taken_out = self._between(0.3, 3, count, 1) * (self._uniform(count, 1) < _TAKEN_OUT_SHARE)
        sizes = torch.cat([weights.expand(-1, 3), taken_out.expand(-1, 3)], dim=1)
        forces = sizes[..., None] * torch.eye(3, device=self._device).repeat(2, 1)
        return torch.cat([own.diag_embed(), self._readings(poses, faces, forces)], dim=1)
