"""What the network sees. These are part of the exported graph, so training and inference share them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from contact_flow_filter.training.prepared import FIELD, FIELD_REACH, PreparedArm

LENGTH = 0.25
"""The unit of length of the features [m]."""
TOKEN_SIZE = 34
POINT_SIZE = 28


class Links(NamedTuple):
    """One observation for each body; (batch, bodies, ...)."""

    tokens: Tensor
    poses: Tensor
    wrenches: Tensor
    """The virtual wrench: the whole external wrench in the body's frame, divided by the residual's size."""


def cross(a: Tensor, b: Tensor) -> Tensor:
    """By products with a permutation, which ONNX Runtime does far faster than it gathers columns."""
    shift = a.new_tensor([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    return (a * (b @ shift) - (a @ shift) * b) @ shift


def _swapped(pairs: Tensor) -> Tensor:
    return pairs.index_select(1, torch.tensor([1, 0], device=pairs.device))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b) @ a.new_ones(3, 1)


def _thrice(scalars: Tensor) -> Tensor:
    """ONNX Runtime broadcasts along a short last axis more slowly than it multiplies matrices."""
    return scalars @ scalars.new_ones(1, 3)


def _magnified(values: Tensor) -> Tensor:
    """Tells small from zero, which is what tells the links apart."""
    return torch.asinh(60 * values) / 3


class LinkFeatures(nn.Module):
    """Each body's pose and virtual wrench. Nothing depends on the mounting or on the forces' scale."""

    sliding: Tensor

    def __init__(self, arm: PreparedArm) -> None:
        super().__init__()
        self.register_buffer("sliding", torch.tensor(arm.sliding).float())

    def forward(self, poses: Tensor, residual: Tensor, noise: Tensor, has_wrench: Tensor) -> Links:
        rotations, origins = poses[..., :3, :3], poses[..., :3, 3]
        force, moment = (residual[:, None, :6] * has_wrench[..., None]).chunk(2, dim=2)
        torques = residual[:, 6:] / LENGTH
        wrenches = torch.stack([force.expand_as(origins), (moment - cross(origins, force)) / LENGTH], dim=2)
        wrenches = (wrenches @ rotations).flatten(2)
        size = (wrenches[:, 1].square().sum(1, keepdim=True) + torques.square().sum(1, keepdim=True)).sqrt()
        size = size / 2 + 1e-6
        wrenches, torques = wrenches / size[..., None], torques / size

        # What each joint would feel if all contacts lay beyond it, less what it does feel.
        unfelt = torch.lerp(wrenches[:, 1:, 5], wrenches[:, 1:, 2] / LENGTH, self.sliding) - torques
        joints = torch.stack([torques, unfelt * has_wrench], dim=2)
        joints = torch.cat([joints, _magnified(joints)], dim=2)
        no_joint = torch.zeros_like(joints[:, :1])
        # x of the bodies before and after, seen from this one, gives the angles of its two joints.
        x_axes = rotations[..., 0]
        before = torch.cat([x_axes[:, :1], x_axes[:, :-1]], dim=1)
        after = torch.cat([x_axes[:, 1:], x_axes[:, -1:]], dim=1)
        shoulder = (origins[:, 1:2] - origins) / (2 * LENGTH)
        bearings = [before, after, shoulder, *(rotations[:, 1:2, :, i].expand_as(origins) for i in (0, 1, 2))]
        shared = torch.cat([has_wrench, torch.log(noise / (LENGTH * size) + 1e-4) / 2 + 2], dim=1)
        tokens = [
            wrenches,
            torch.cat([no_joint, joints], dim=1),
            torch.cat([joints, no_joint], dim=1),
            (torch.stack(bearings, dim=2) @ rotations).flatten(2),
            shared[:, None].expand(-1, poses.shape[1], -1),
        ]
        return Links(torch.cat(tokens, dim=2), poses, wrenches)


class PairFrames(NamedTuple):
    """What is fixed once each point of a pair has its body; (..., 2, ...)."""

    field_starts: Tensor
    middles: Tensor
    spreads: Tensor
    forces: Tensor
    moments: Tensor
    other_x: Tensor
    other_y: Tensor
    other_z: Tensor
    other_origin: Tensor
    """The other point's body, seen from this one's."""

    def turned(self, vectors: Tensor) -> Tensor:
        """The other point's vector, in this one's axes."""
        x, y, z = (_swapped(vectors) @ torch.eye(3, device=vectors.device).repeat_interleave(3, 1)).chunk(
            3, 2
        )
        return x * self.other_x + y * self.other_y + z * self.other_z


class PointFeatures(nn.Module):
    """For each point of a pair: the way to its link's surface, and how well a push there would fit."""

    middles: Tensor
    spreads: Tensor
    field: Tensor
    strides: Tensor

    def __init__(self, arm: PreparedArm) -> None:
        super().__init__()
        self.register_buffer("middles", torch.tensor(arm.middles).float())
        self.register_buffer("spreads", torch.tensor(arm.spreads).float())
        self.register_buffer("field", torch.tensor(arm.field).float().flatten(0, 1))
        self.register_buffer("strides", torch.tensor([FIELD**2, FIELD, 1.0]))

    def frames(self, links: Links, observations: Tensor, bodies: Tensor) -> PairFrames:
        """For pairs of `bodies`, each of which belongs to one of the `observations`."""
        count = len(self.middles)
        index = observations[:, None] * count + bodies
        wrenches = embedding(index, links.wrenches.flatten(0, 1))
        # One product gives every body in every other; rows are the other's axes and origin.
        axes = links.poses[:, :, :3].mT.flatten(1, 2)
        relative = (axes @ links.poses[:, :, :3, :3].transpose(1, 2).flatten(2)).view(-1, count, 4, count, 3)
        own_origins = links.poses[:, :, None, :3, 3] @ links.poses[:, :, :3, :3]
        origins = relative[:, :, 3:] - own_origins.transpose(1, 2)[:, None]
        table = torch.cat([relative[:, :, :3], origins], dim=2).permute(0, 3, 1, 2, 4).reshape(-1, 12)
        from_other = embedding(index * count + _swapped(bodies), table)
        middles, spreads = embedding(bodies, self.middles), embedding(bodies, self.spreads)
        return PairFrames(
            bodies * FIELD**3, middles, spreads, *wrenches.chunk(2, dim=2), *from_other.chunk(4, dim=2)
        )

    def forward(self, state: Tensor, frames: PairFrames) -> Tensor:
        cells = ((state / FIELD_REACH + 1) * (FIELD / 2)).floor().clamp(0, FIELD - 1)
        index = (cells @ self.strides[:, None])[..., 0].long() + frames.field_starts
        nearest, normals = embedding(index, self.field).chunk(2, 2)
        points = frames.middles + frames.spreads * state
        height = _dot(points - nearest, normals)
        points = points - _thrice(height) * normals
        span = (frames.turned(points) + frames.other_origin - points) / LENGTH
        moments = frames.moments - cross(points, frames.forces / LENGTH)
        # Only the other force has a moment about this point, which gives its part across the span.
        inverse = 1 / (_dot(span, span) + 0.1)
        features = [
            state,
            height * 30,
            normals,
            frames.turned(normals),
            span,
            frames.forces,
            moments,
            cross(moments, span) * _thrice(inverse),
            torch.tanh(cross(4 * frames.forces, moments)),
            _dot(moments, span) * (16 * inverse).sqrt(),
            _dot(frames.forces, normals),
            inverse / 5,
        ]
        return torch.cat(features, dim=2).flatten(1)
