"""The flow model: a self-attention encoder over the links, and a FiLM decoder over pairs of points.

The encoder also gives the odds of each pair of links. A sample draws its links first, and the flow then runs
in those links' own frames: two ODE steps need not tear a cloud of noise apart between links.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from contact_flow_filter.training import features
from contact_flow_filter.training.algebra import product
from contact_flow_filter.training.prepared import PreparedArm

_HEADS = 4
_FREQUENCIES = 4
_FLATTENING = 0.75  # exponent on the odds of links: a cloud covers most if unlikely ones get a few more


class Size(NamedTuple):
    encoder_width: int
    encoder_layers: int
    decoder_width: int
    decoder_layers: int


SIZES = {
    "tiny": Size(32, 1, 48, 1),
    "small": Size(48, 2, 80, 3),
    "medium": Size(96, 3, 128, 3),
    "large": Size(192, 4, 256, 4),
}


class Encoded(NamedTuple):
    links: features.Links
    embeddings: Tensor
    """(batch, bodies, width)"""
    log_odds: Tensor
    """Of first body a and second body b, at a * bodies + b; a == b is one contact."""


class Condition(NamedTuple):
    """All that the decoder needs of the observation, for each pair of points."""

    frames: features.PairFrames
    embedding: Tensor
    dual: Tensor
    """1 for two contacts, 0 for one; (pairs, 6)."""

    def rows(self, index: Tensor | slice) -> "Condition":
        frames = features.PairFrames(*(field[index] for field in self.frames))
        return Condition(frames, self.embedding[index], self.dual[index])


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.attend(tokens).unflatten(2, (3 * _HEADS, -1)).transpose(1, 2).chunk(3, dim=1)
        attended = product((product(query, key.mT) / math.sqrt(key.shape[-1])).softmax(dim=3), value)
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.feed(tokens)


class Encoder(nn.Module):
    def __init__(self, arm: PreparedArm, size: Size) -> None:
        super().__init__()
        width = size.encoder_width
        self.features = features.LinkFeatures(arm)
        self.embed = nn.Linear(features.TOKEN_SIZE, width)
        self.places = nn.Parameter(0.5 * torch.randn(len(arm.middles), width))
        self.layers = nn.Sequential(
            *(Attention(width) for _ in range(size.encoder_layers)), nn.LayerNorm(width)
        )

    def forward(self, *observation: Tensor) -> tuple[features.Links, Tensor]:
        links = self.features(*observation)
        return links, self.layers(self.embed(links.tokens) + self.places)


class Decoder(nn.Module):
    """Residual layers, scaled and shifted by the observation, the time and the step length."""

    frequencies: Tensor

    def __init__(self, inputs: int, size: Size) -> None:
        super().__init__()
        width = size.decoder_width
        self.register_buffer("frequencies", math.pi / 2 * 2.0 ** torch.arange(_FREQUENCIES))
        self.clock = nn.Linear(4 * _FREQUENCIES, 2 * width)
        nn.init.ones_(self.clock.bias[:width])
        self.embed = nn.Linear(inputs, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(size.decoder_layers))
        self.output = nn.Linear(width, 6)

    def forward(self, points: Tensor, embedding: Tensor, time: Tensor, step: Tensor) -> Tensor:
        phases = torch.cat([time * self.frequencies, step * self.frequencies], dim=1)
        scale, shift = (embedding + self.clock(torch.cat([phases.sin(), phases.cos()], dim=1))).chunk(
            2, dim=1
        )
        hidden = self.embed(points) + shift
        for layer in self.layers:
            hidden = hidden + layer(hidden).relu() * scale
        return self.output(hidden).unflatten(1, (2, 3))


class FlowNetwork(nn.Module):
    possible: Tensor

    def __init__(self, arm: PreparedArm, size: Size) -> None:
        super().__init__()
        self.body_count = len(arm.middles)
        self.encoder = Encoder(arm, size)
        self.point_features = features.PointFeatures(arm)
        self.decoder = Decoder(2 * features.POINT_SIZE, size)
        self.pair_keys = nn.Linear(size.encoder_width, 2 * 16 + 1)
        self.roles = nn.Linear(2 * size.encoder_width, 2 * size.decoder_width)
        self.pair_places = nn.Embedding(self.body_count**2, 2 * size.decoder_width)
        nn.init.normal_(self.pair_places.weight, std=0.3)
        touchable = torch.tensor(arm.bodies).bincount(minlength=self.body_count) > 0
        self.register_buffer("possible", (touchable[:, None] & touchable).triu())

    def encode(self, *observation: Tensor) -> Encoded:
        return self.with_odds(*self.encoder(*observation))

    def with_odds(self, links: features.Links, embeddings: Tensor) -> Encoded:
        first, second, alone = self.pair_keys(embeddings).split([16, 16, 1], dim=2)
        odds = product(first, second.mT) + 4 * alone * torch.eye(self.body_count, device=alone.device)
        return Encoded(links, embeddings, odds.masked_fill(~self.possible, -1e4).flatten(1))

    def draw_bodies(self, encoded: Encoded, two: Tensor, uniform: Tensor) -> Tensor:
        """A pair of bodies for each number in [0, 1), given one observation; equal unless `two` is 1."""
        apart = 1 - torch.eye(self.body_count, device=two.device).flatten()
        cumulative = (
            (_FLATTENING * encoded.log_odds[0] - 1e3 * apart * (1 - two)).softmax(dim=0).cumsum(dim=0)
        )
        pairs = (cumulative < uniform[:, None] * cumulative[-1]).float().sum(dim=1).long()
        return torch.stack([pairs // self.body_count, pairs % self.body_count], dim=1)

    def pair_of(self, bodies: Tensor) -> Tensor:
        """Where each pair of bodies is in `Encoded.log_odds`."""
        return bodies[:, 0] * self.body_count + bodies[:, 1]

    def condition(self, encoded: Encoded, observations: Tensor, bodies: Tensor) -> Condition:
        """For pairs of `bodies`, each of which belongs to one of the encoded `observations`."""
        index = observations[:, None] * self.body_count + bodies
        tokens, place = encoded.embeddings.flatten(0, 1), self.pair_places(self.pair_of(bodies))
        if len(tokens) == self.body_count:  # one observation has far fewer bodies than samples
            first, second = (tokens @ half.T for half in self.roles.weight.chunk(2, dim=1))
            roles = embedding(index[:, 0], first + self.roles.bias) + embedding(index[:, 1], second)
        else:
            roles = self.roles(embedding(index, tokens).flatten(1))
        return Condition(
            self.point_features.frames(encoded.links, observations, bodies),
            roles + place,
            product((bodies[:, :1] != bodies[:, 1:]).float(), place.new_ones(1, 6)),
        )

    def tie(self, state: Tensor, condition: Condition) -> Tensor:
        """Repeat the first point where the pair is one contact."""
        flat = state.flatten(1)
        repeated = torch.cat([flat[:, :3]] * 2, dim=1)
        return (repeated + condition.dual * (flat - repeated)).unflatten(1, (2, 3))

    def to_state(self, points: Tensor, condition: Condition) -> Tensor:
        return (points - condition.frames.middles) / condition.frames.spreads

    def to_points(self, state: Tensor, condition: Condition) -> Tensor:
        return self.point_features.landed(state, condition.frames)[0]

    def forward(self, state: Tensor, condition: Condition, time: Tensor, step: Tensor) -> Tensor:
        """The mean velocity over the step that starts at `time`."""
        points = self.point_features(state, condition.frames)
        return self.tie(self.decoder(points, condition.embedding, time, step), condition)
