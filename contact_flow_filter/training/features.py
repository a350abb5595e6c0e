"""What the network sees. These are part of the exported graph, so training and inference share them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from contact_flow_filter.training.algebra import combined, cross, dot, product, thrice
from contact_flow_filter.training.prepared import FIELD, FIELD_REACH, PreparedArm

LENGTH = 0.25
"""The unit of length of the features [m]."""
TOKEN_SIZE = 45
POINT_SIZE = 28


class Links(NamedTuple):
    """One observation for each body; (batch, bodies, ...)."""

    tokens: Tensor
    poses: Tensor
    wrenches: Tensor
    """The virtual wrench: the whole external wrench in the body's frame, divided by the residual's size."""


def _swapped(pairs: Tensor) -> Tensor:
    return pairs.index_select(1, torch.arange(1, -1, -1, device=pairs.device))


def _magnified(values: Tensor) -> Tensor:
    """Tells small from zero, which is what tells the links apart."""
    return torch.asinh(60 * values) / 3


def _level(deviations: Tensor) -> Tensor:
    return torch.log(deviations + 1e-4) / 2 + 2


def _either_side(joints: Tensor) -> Tensor:
    """For each body, the features of the joint before it and of the one after."""
    none = torch.zeros_like(joints[:, :1])
    return torch.cat([torch.cat([none, joints], dim=1), torch.cat([joints, none], dim=1)], dim=2)


class LinkFeatures(nn.Module):
    """Each body's pose, virtual wrench and noise. Nothing depends on the mounting or on the forces' scale."""

    sliding: Tensor

    def __init__(self, arm: PreparedArm) -> None:
        super().__init__()
        self.register_buffer("sliding", torch.tensor(arm.sliding).float())

    def forward(self, poses: Tensor, residual: Tensor, noise: Tensor, sensors: Tensor) -> Links:
        rotations, origins = poses[..., :3, :3], poses[..., :3, 3]
        # Both are linear in the residual, so its errors go through with it and give their deviations.
        wrenches, joints = self._felt(poses, torch.cat([residual[:, None], noise], dim=1), sensors)
        wrench_variances = wrenches[:, :, 1:].square().sum(dim=2).unflatten(2, (2, 3)).mean(dim=3)
        joint_variances = joints[:, :, 1:].square().sum(dim=2)
        wrenches, joints = wrenches[:, :, 0], joints[:, :, 0]
        size = torch.cat([wrenches[:, 1], joints[..., 0]], dim=1).norm(dim=1)[:, None, None] / 2 + 1e-6
        wrenches, joints, deviations = wrenches / size, joints / size, joint_variances.sqrt() / size

        # x of the bodies before and after, seen from this one, gives the angles of its two joints.
        x_axes = rotations[..., 0]
        before = torch.cat([x_axes[:, :1], x_axes[:, :-1]], dim=1)
        after = torch.cat([x_axes[:, 1:], x_axes[:, -1:]], dim=1)
        shoulder = (origins[:, 1:2] - origins) / (2 * LENGTH)
        bearings = [before, after, shoulder, *(rotations[:, 1:2, :, i].expand_as(origins) for i in (0, 1, 2))]
        level = _level(joint_variances[..., :1].mean(dim=1, keepdim=True).sqrt() / size)
        shared = torch.cat([sensors[:, None, :1], level, sensors[:, None, 1:]], dim=2)
        # New features go last, where a checkpoint of an earlier version gets weights of zero.
        tokens = [
            wrenches,
            _either_side(torch.cat([joints, _magnified(joints)], dim=2)),
            product(torch.stack(bearings, dim=2), rotations).flatten(2),
            shared.expand(-1, poses.shape[1], -1),
            _level(wrench_variances.sqrt() / size),
            _either_side(torch.cat([_level(deviations), torch.asinh(joints / (deviations + 1e-4)) / 3], 2)),
        ]
        return Links(torch.cat(tokens, dim=2), poses, wrenches)

    def _felt(self, poses: Tensor, residuals: Tensor, sensors: Tensor) -> tuple[Tensor, Tensor]:
        """The virtual wrenches, (batch, bodies, residuals, 6), and the same with two numbers for each joint.

        They are what it feels, and how much more it would feel if all contacts lay beyond it.
        """
        has_wrench, has_torques = sensors[:, None, None].chunk(2, dim=3)
        force, moment = (residuals[:, None, :, :6] * has_wrench).chunk(2, dim=3)
        rotations = poses[..., :3, :3]
        moment = product((moment - cross(poses[:, :, None, :3, 3], force)) / LENGTH, rotations)
        force = product(force, rotations)
        torques = residuals[..., 6:].mT[..., None] / LENGTH
        whole = torch.lerp(moment[:, 1:, :, 2:], force[:, 1:, :, 2:] / LENGTH, self.sliding[:, None, None])
        joints = torch.cat([torques, (whole - torques) * has_wrench], dim=3) * has_torques
        return torch.cat([force, moment], dim=3), joints


class PairFrames(NamedTuple):
    """What is fixed once each point of a pair has its body; (..., 2, ...)."""

    field_starts: Tensor
    middles: Tensor
    spreads: Tensor
    forces: Tensor
    moments: Tensor
    other_axes: Tensor
    other_origin: Tensor
    """The other point's body, seen from this one's."""

    def turned(self, vectors: Tensor) -> Tensor:
        """The other point's vector, in this one's axes."""
        return combined(_swapped(vectors), self.other_axes)


class PointFeatures(nn.Module):
    """For each point of a pair: the way to its link's surface, and how well a push there would fit."""

    middles: Tensor
    spreads: Tensor
    field: Tensor
    faces: Tensor
    strides: Tensor

    def __init__(self, arm: PreparedArm) -> None:
        super().__init__()
        self.register_buffer("middles", torch.tensor(arm.middles).float())
        self.register_buffer("spreads", torch.tensor(arm.spreads).float())
        self.register_buffer("field", torch.tensor(arm.field).flatten())
        self.register_buffer("faces", torch.tensor(np.hstack([arm.points, arm.normals])).half())
        self.register_buffer("strides", torch.tensor([FIELD**2, FIELD, 1.0]))

    def frames(self, links: Links, observations: Tensor, bodies: Tensor) -> PairFrames:
        """For pairs of `bodies`, each of which belongs to one of the `observations`."""
        count = links.poses.shape[1]
        index = observations[:, None] * count + bodies
        wrenches = embedding(index, links.wrenches.flatten(0, 1))
        # One product gives every body in every other; rows are the other's axes and origin.
        axes, rotations = links.poses[:, :, :3].mT.flatten(1, 2), links.poses[:, :, :3, :3]
        relative = product(axes, rotations.transpose(1, 2).flatten(2)).view(-1, count, 4, count, 3)
        own_origins = product(links.poses[:, :, None, :3, 3], rotations)
        origins = relative[:, :, 3:] - own_origins.transpose(1, 2)[:, None]
        table = torch.cat([relative[:, :, :3], origins], dim=2).permute(0, 3, 1, 2, 4).reshape(-1, 12)
        from_other = embedding(index * count + _swapped(bodies), table)
        middles, spreads = embedding(bodies, self.middles), embedding(bodies, self.spreads)
        return PairFrames(
            bodies * FIELD**3, middles, spreads, *wrenches.chunk(2, dim=2), *from_other.split([9, 3], dim=2)
        )

    def landed(self, state: Tensor, frames: PairFrames) -> tuple[Tensor, Tensor, Tensor]:
        """For each state: the point of the surface under it, the normal there, and its height above that."""
        cells = ((state + FIELD_REACH) * (FIELD / 2 / FIELD_REACH)).floor().clamp(0, FIELD - 1)
        index = product(cells, self.strides[:, None]).long()[..., 0] + frames.field_starts
        nearest, normals = (
            embedding(embedding(index, self.field[:, None])[..., 0], self.faces).float().chunk(2, dim=2)
        )
        points = frames.middles + frames.spreads * state
        height = dot(points - nearest, normals)
        return points - thrice(height) * normals, normals, height

    def forward(self, state: Tensor, frames: PairFrames) -> Tensor:
        points, normals, height = self.landed(state, frames)
        span = (frames.turned(points) + frames.other_origin - points) / LENGTH
        moments = frames.moments - cross(points, frames.forces / LENGTH)
        # Only the other force has a moment about this point, which gives its part across the span.
        inverse = 1 / (dot(span, span) + 0.1)
        features = [
            state,
            height * 30,
            normals,
            frames.turned(normals),
            span,
            frames.forces,
            moments,
            cross(moments, span) * thrice(inverse),
            torch.tanh(cross(4 * frames.forces, moments)),
            dot(moments, span) * (16 * inverse).sqrt(),
            dot(frames.forces, normals),
            inverse / 5,
        ]
        return torch.cat(features, dim=2).flatten(1)
