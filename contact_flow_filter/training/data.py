"""Random contacts and the residuals that they cause, made on the fly."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from contact_flow_filter.training.prepared import PreparedArm

DUAL_SHARE = 0.7
WITHOUT_WRENCH_SHARE = 0.15
_BASE_WEIGHT = 0.2  # the base is touched less than the moving links
_NOISE = 0.02  # [N·m] on a joint; five times that in newtons and half of it in N·m at the base


class Batch(NamedTuple):
    """In axis frames. One contact is a repeated point; of two, the one nearer to the base is first."""

    poses: Tensor
    residual: Tensor
    noise: Tensor
    """Standard deviation of a joint's residual; (batch, 1)."""
    has_wrench: Tensor
    """1 or 0; (batch, 1)."""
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
        self._device = device

    def draw(self, count: int) -> Batch:
        arm = self._arm
        poses = self._poses(arm.lower + (arm.upper - arm.lower) * self._uniform(count, len(arm.lower)))
        has_wrench = (self._uniform(count, 1) > WITHOUT_WRENCH_SHARE).float()
        faces = self._faces(has_wrench[:, 0] > 0)
        bodies, points = self._bodies[faces], arm.points[faces]
        forces = self._forces(arm.normals[faces])
        forces[:, 1] *= bodies[:, :1] != bodies[:, 1:]

        own = poses[torch.arange(count, device=self._device)[:, None], bodies]
        forces = (own[..., :3, :3] @ forces[..., None])[..., 0]
        moments = torch.linalg.cross((own[..., :3, :3] @ points[..., None])[..., 0] + own[..., :3, 3], forces)
        axes, origins = poses[:, 1:, :3, 2], poses[:, 1:, :3, 3]
        turning = moments @ axes.mT + forces @ torch.linalg.cross(origins, axes).mT
        torques = torch.lerp(turning, forces @ axes.mT, arm.sliding)
        felt = torch.arange(len(arm.lower), device=self._device) < bodies[..., None]
        residual = torch.cat([forces, moments, torques * felt], dim=2).sum(dim=1)

        noise = _NOISE * 0.4 * 40 ** self._uniform(count, 1) ** 2
        shape = torch.tensor([5.0] * 3 + [0.5] * 3 + [1.0] * len(arm.lower), device=self._device)
        residual += noise * shape * torch.randn_like(residual)
        return Batch(poses, residual, noise, has_wrench, bodies, points)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)

    def _poses(self, positions: Tensor) -> Tensor:
        angles, slides = positions * (1 - self._arm.sliding), positions * self._arm.sliding
        moves = torch.eye(4, device=self._device).repeat(*positions.shape, 1, 1)
        moves[..., 0, 0] = moves[..., 1, 1] = angles.cos()
        moves[..., 1, 0], moves[..., 0, 1], moves[..., 2, 3] = angles.sin(), -angles.sin(), slides
        poses = [torch.eye(4, device=self._device).expand(len(positions), 4, 4)]
        for step in (self._arm.steps @ moves).unbind(dim=1):
            poses.append(poses[-1] @ step)
        return torch.stack(poses, dim=1)

    def _faces(self, has_wrench: Tensor) -> Tensor:
        """Uniform over the surface. A pair is on two bodies; the base is felt only through its sensor."""
        count, tries = len(has_wrench), 8
        weights = torch.where(self._bodies == 0, _BASE_WEIGHT, 1.0)
        faces = torch.multinomial(weights, count * tries, replacement=True).view(count, tries)
        moving = torch.multinomial(weights.floor(), count * tries, replacement=True).view(count, tries)
        faces = torch.where(has_wrench[:, None], faces, moving)
        differs = self._bodies[faces] != self._bodies[faces[:, :1]]
        second = differs.int().argmax(dim=1, keepdim=True) * (self._uniform(count, 1) < DUAL_SHARE)
        return torch.cat([faces[:, :1], faces.gather(1, second)], dim=1).sort(dim=1).values

    def _forces(self, normals: Tensor) -> Tensor:
        """Mostly 10 to 25 N inside a friction cone of 0.5; a fifth are 2 to 150 N, a tenth slant more."""
        count = len(normals)
        sizes = 10 + 15 * self._uniform(count, 2, 1)
        sizes = torch.where(self._uniform(count, 1, 1) < 0.2, 2 * 75 ** self._uniform(count, 2, 1), sizes)
        widest = torch.where(self._uniform(count, 1, 1) < 0.1, math.atan(1.0), math.atan(0.5))
        angles = widest * self._uniform(count, 2, 1).sqrt()
        sideways = normalize(torch.linalg.cross(normals, torch.randn_like(normals)), dim=2)
        return sizes * (angles.sin() * sideways - angles.cos() * normals)
