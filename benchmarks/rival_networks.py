"""The networks and objectives that Experiment A sets against ours, from the same parts."""

import math

import torch
from torch import Tensor, nn

from contact_flow_filter.training.data import Batch
from contact_flow_filter.training.network import Condition, Decoder, Encoded, FlowNetwork, Size
from contact_flow_filter.training.prepared import FIELD, FIELD_REACH, PreparedArm
from contact_flow_filter.training.shortcut import Loss, Sampler

_SCALE = 0.3  # [m]


def ddim_loss(network: FlowNetwork, batch: Batch) -> Tensor:
    """A diffusion with a cosine schedule that predicts the velocity, which suits few steps best."""
    encoded = network.encode(*batch[:4])
    rows = torch.arange(len(batch.bodies)).repeat(2)
    condition = network.condition(encoded, rows, batch.bodies[rows])
    end = network.to_state(batch.points[rows], condition)
    start, time = network.tie(torch.randn_like(end), condition), torch.rand(len(rows), 1)
    sine, cosine = (f(math.pi / 2 * time[..., None]) for f in (torch.sin, torch.cos))
    velocity = network(cosine * start + sine * end, condition, time, 0 * time)
    return (velocity - cosine * end + sine * start).square().mean() + 0.2 * nn.functional.cross_entropy(
        encoded.log_odds, network.pair_of(batch.bodies)
    )


class DdimSampler(Sampler):
    def integrate(self, state: Tensor, condition: Condition) -> Tensor:
        angle = math.pi / 2 / self.steps
        for index in range(self.steps):
            time = torch.full((1, 1), index / self.steps)
            state = math.cos(angle) * state + math.sin(angle) * self.network(state, condition, time, 0 * time)
        return state


def one_to_a_row(loss: Loss) -> Loss:
    """As in CDM, a sample is one of the contacts, not a pair."""

    def single(network: FlowNetwork, batch: Batch) -> Tensor:
        rows, which = (
            torch.arange(len(batch.bodies))[:, None],
            torch.randint(2, (len(batch.bodies), 1)).expand(-1, 2),
        )
        return loss(
            network, batch._replace(bodies=batch.bodies[rows, which], points=batch.points[rows, which])
        )

    return single


class RowsInPairs(nn.Module):
    """Twice as many rows, paired up: two that lie on one link count as one contact."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__()
        self.sampler = sampler

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *observation, uniform, normal = inputs
        drawn = self.sampler(
            *observation, torch.cat([uniform, 1 + uniform]) / 2, torch.cat([normal, normal.flip(1)])
        )
        bodies, points = (torch.stack(rows[:, 0].chunk(2), dim=1) for rows in drawn)
        return bodies, torch.where((bodies[:, :1] == bodies[:, 1:])[..., None], points[:, :1], points)


class OneFrameNetwork(FlowNetwork):
    """As the paper has it: one flow in the arm's frame, a pooled encoder, and the way to every link."""

    def __init__(self, arm: PreparedArm, size: Size) -> None:
        super().__init__(arm, size)
        self.decoder = Decoder(2 * (3 + 4 * self.body_count), size)
        self.pooled = nn.Linear(size.encoder_width, 2 * size.decoder_width)
        del self.pair_keys, self.roles, self.pair_places

    def encode(self, *observation: Tensor) -> Encoded:
        links, embeddings = self.encoder(*observation)
        poses = torch.linalg.inv(links.poses[:, 1:2]) @ links.poses
        return Encoded(links._replace(poses=poses), embeddings, torch.zeros(len(poses), self.body_count**2))

    def condition(self, encoded: Encoded, observations: Tensor, bodies: Tensor) -> "Posed":
        embedding = self.pooled(encoded.embeddings.mean(dim=1))[observations]
        return Posed(encoded.links.poses[observations], embedding, bodies)

    def tie(self, state: Tensor, condition: "Posed") -> Tensor:
        return state

    def to_state(self, points: Tensor, condition: "Posed") -> Tensor:
        own = condition.poses[torch.arange(len(points))[:, None], condition.bodies]
        return ((own[..., :3, :3] @ points[..., None])[..., 0] + own[..., :3, 3]) / _SCALE

    def ways(self, state: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
        """Each point in each link, and the way from it to that link's surface; (rows, links, 2, 3)."""
        features = self.point_features
        local = (_SCALE * state[:, None] - poses[:, :, None, :3, 3]) @ poses[..., :3, :3]
        scaled = (local - features.middles[:, None]) / features.spreads[:, None]
        cells = ((scaled / FIELD_REACH + 1) * (FIELD / 2)).floor().clamp(0, FIELD - 1)
        index = (cells @ features.strides).long() + FIELD**3 * torch.arange(self.body_count)[:, None]
        return local, features.faces[features.field[index], :3] - local

    def forward(self, state: Tensor, condition: "Posed", time: Tensor, step: Tensor) -> Tensor:
        ways = self.ways(state, condition.poses)[1] @ condition.poses[..., :3, :3].mT
        distances = ways.norm(dim=3, keepdim=True) + 1e-3
        points = torch.cat(
            [state.flatten(1), (ways / distances).flatten(1), distances.flatten(1) / _SCALE], dim=1
        )
        return self.decoder(points, condition.embedding, time, step)


class Posed:
    """The bodies serve only to place the targets of training."""

    def __init__(self, poses: Tensor, embedding: Tensor, bodies: Tensor) -> None:
        self.poses, self.embedding, self.bodies = poses, embedding, bodies

    def rows(self, index: slice) -> "Posed":
        return Posed(self.poses[index], self.embedding[index], self.bodies[index])


class OneFrameSampler(Sampler):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *observation, _, _, normal = inputs
        rows = torch.zeros(len(normal), dtype=torch.long)
        condition = self.network.condition(self.network.encode(*observation), rows, rows)
        state = self.integrate(normal, condition)
        near = (state[:, 0] - state[:, 1]).norm(dim=1) < 0.05 / _SCALE
        state[near] = state[near].mean(dim=1, keepdim=True)
        local, ways = self.network.ways(state, condition.poses)
        bodies = ways.norm(dim=3).argmin(dim=1)
        return bodies, local[torch.arange(len(normal))[:, None], bodies, torch.arange(2)]
