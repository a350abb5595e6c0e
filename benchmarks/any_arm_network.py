"""One flow model for every arm of seven joints, told each link's axis and a few points of its surface.

It trains on a fleet of stretched copies of some arms. Row r of a batch belongs to arm r modulo their number.
"""

import numpy as np
import torch
from torch import Tensor, nn

from contact_flow_filter.training.data import Batch, ContactData
from contact_flow_filter.training.features import LENGTH, Links, PairFrames, PointFeatures
from contact_flow_filter.training.network import Encoded, FlowNetwork, Size
from contact_flow_filter.training.prepared import FIELD, PreparedArm

FLEET = 128
"""It divides the size of a batch."""
_STRETCH = 1.4
_PROBES = slice(FIELD // 6, None, FIELD // 3)  # three cells along each side of a body's field
_HALF_TURNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def fleet_of(arms: list[PreparedArm], rng: np.random.Generator) -> list[PreparedArm]:
    return [_varied(arms[number % len(arms)], rng) for number in range(FLEET)]


def _varied(arm: PreparedArm, rng: np.random.Generator) -> PreparedArm:
    """Each body is stretched along its axes, and its frame is turned by half turns, as makers differ."""
    count = len(arm.middles)
    signs = _HALF_TURNS[rng.integers(4, size=count)]
    signs[0] = signs[1]
    scales = signs * _STRETCH ** rng.uniform(-1, 1, (count, 3))
    steps, normals = arm.steps.copy(), arm.normals / scales[arm.bodies]
    steps[:, :3, :3] *= signs[:-1, :, None] * signs[1:, None]
    steps[:, :3, 3] *= scales[:-1]
    lower, upper = np.sort([arm.lower, arm.upper] * signs[1:, 2], axis=0)
    grids = arm.field.reshape(count, FIELD, FIELD, FIELD)
    return arm._replace(
        steps=steps,
        lower=lower,
        upper=upper,
        points=arm.points * scales[arm.bodies],
        normals=normals / np.linalg.norm(normals, axis=1, keepdims=True),
        middles=arm.middles * scales,
        spreads=arm.spreads * abs(scales),
        field=np.array([grid[::x, ::y, ::z].ravel() for grid, (x, y, z) in zip(grids, signs, strict=True)]),
    )


class FleetData:
    def __init__(self, fleet: list[PreparedArm], device: torch.device) -> None:
        self._own = [ContactData(arm, device) for arm in fleet]

    def draw(self, count: int) -> Batch:
        """Many times more than is asked for, since each arm's draw has a fixed cost."""
        batches = [own.draw(16 * count // len(self._own)) for own in self._own]
        return Batch(*(torch.stack(field, dim=1).flatten(0, 1) for field in zip(*batches, strict=True)))


class FleetFeatures(PointFeatures):
    def __init__(self, fleet: list[PreparedArm]) -> None:
        starts = np.cumsum([0] + [len(arm.points) for arm in fleet], dtype=np.int32)
        fleet = [arm._replace(field=arm.field + start) for arm, start in zip(fleet, starts, strict=False)]
        super().__init__(PreparedArm(*map(np.concatenate, zip(*fleet, strict=True))))
        self._arms = len(fleet)

    def frames(self, links: Links, observations: Tensor, bodies: Tensor) -> PairFrames:
        own = bodies + links.poses.shape[1] * (observations[:, None] % self._arms)
        frames = super().frames(links, observations, bodies)
        return frames._replace(
            field_starts=own * FIELD**3, middles=self.middles[own], spreads=self.spreads[own]
        )


def _shapes(arm: PreparedArm) -> np.ndarray:
    """For each body: its extent, the next joint's frame, and points all round its surface."""
    count = len(arm.middles)
    probed = arm.field.reshape(count, FIELD, FIELD, FIELD)[:, _PROBES, _PROBES, _PROBES].reshape(count, -1)
    steps = np.concatenate([arm.steps[:, :3], np.zeros((1, 3, 4))]) / [1, 1, 1, LENGTH]
    lengths = [arm.middles, 4 * arm.spreads, arm.points[probed].reshape(count, -1)]
    return np.hstack([steps.reshape(count, -1), np.hstack(lengths) / LENGTH])


class AnyArmNetwork(FlowNetwork):
    """Its parameters do not depend on the fleet, so they can be copied into the network of another."""

    shapes: Tensor

    def __init__(self, fleet: list[PreparedArm], size: Size) -> None:
        super().__init__(fleet[0], size)
        self.point_features, width = FleetFeatures(fleet), size.encoder_width
        self.register_buffer("shapes", torch.tensor(np.array([_shapes(arm) for arm in fleet])).float())
        self.shape = nn.Sequential(nn.Linear(self.shapes.shape[2], width), nn.ReLU(), nn.Linear(width, width))

    def encode(self, *observation: Tensor) -> Encoded:
        encoder = self.encoder
        links = encoder.features(*observation)
        shapes = self.shape(self.shapes).repeat(len(links.tokens) // len(self.shapes), 1, 1)
        return self.with_odds(links, encoder.layers(encoder.embed(links.tokens) + encoder.places + shapes))
