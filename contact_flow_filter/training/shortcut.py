"""Shortcut flow matching: one long step learns to land where two short ones do."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from contact_flow_filter.training.data import Batch
from contact_flow_filter.training.network import Condition, FlowNetwork

LEVELS = 3
FINEST = 2**LEVELS
"""Steps of 1 / FINEST follow the plain flow; each longer one is distilled from its two halves."""
ODE_STEPS = 2
_DRAWS = 2  # noise draws for each observation, which share the encoder's cost
_SHORTCUT_SHARE = 0.3
_ODDS_WEIGHT = 0.2

Loss = Callable[[FlowNetwork, Batch], Tensor]


def flow_loss(network: FlowNetwork, batch: Batch) -> Tensor:
    encoded = network.encode(*batch[:4])
    pairs = network.pair_of(batch.bodies)
    rows = torch.arange(len(pairs), device=pairs.device).repeat(_DRAWS)
    condition = network.condition(encoded, rows, batch.bodies[rows])
    end = network.to_state(batch.points[rows], condition)
    start = network.tie(torch.randn_like(end), condition)

    long = slice(int(_SHORTCUT_SHARE * len(rows)))
    time, step = torch.rand_like(end[:, 0, :1]), torch.full_like(end[:, 0, :1], 1 / FINEST)
    time = time * (time < 0.9)  # every path starts at zero
    levels = 2 / 3 + (LEVELS - 2 / 3) * torch.rand_like(step[long])  # a whole step comes a third as often
    step[long] = 0.5 ** levels.floor()
    time[long] = (torch.rand_like(step[long]) / step[long]).floor() * step[long]
    state, target = torch.lerp(start, end, time[..., None]), end - start
    with torch.no_grad():
        half, part = step[long] / 2, condition.rows(long)
        first = network(state[long], part, time[long], half)
        target[long] = (
            first + network(state[long] + half[..., None] * first, part, time[long] + half, half)
        ) / 2

    errors = (network(state, condition, time, step) - target).square().mean(dim=(1, 2))
    weights = torch.ones_like(errors)
    weights[long] = 3.0  # these targets have no noise of their own, and inference uses only them
    return (weights * errors).mean() + _ODDS_WEIGHT * nn.functional.cross_entropy(encoded.log_odds, pairs)


class Sampler(nn.Module):
    """One observation and noise in; pairs of bodies and of points out. This is the exported graph."""

    def __init__(self, network: FlowNetwork, steps: int) -> None:
        super().__init__()
        self.network, self.steps = network, steps

    def forward(
        self,
        poses: Tensor,
        residual: Tensor,
        noise: Tensor,
        sensors: Tensor,
        two: Tensor,
        uniform: Tensor,
        normal: Tensor,
    ) -> tuple[Tensor, Tensor]:
        network = self.network
        encoded = network.encode(poses, residual, noise, sensors)
        bodies = network.draw_bodies(encoded, two, uniform)
        condition = network.condition(encoded, torch.zeros_like(bodies[:, 0]), bodies)
        return bodies, network.to_points(self.integrate(network.tie(normal, condition), condition), condition)

    def integrate(self, state: Tensor, condition: Condition) -> Tensor:
        step = state.new_full((1, 1), max(1 / self.steps, 1 / FINEST))
        for index in range(self.steps):
            time = state.new_full((1, 1), index / self.steps)
            state = state + self.network(state, condition, time, step) / self.steps
        return state
