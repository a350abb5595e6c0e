"""When to ask the sampler, and which of the leader's contacts its proposals are to build on."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from contact_flow_filter.filter.dual import Terms, take_out
from contact_flow_filter.filter.management import Management
from contact_flow_filter.filter.particles import count_of, drop_contact, leading
from contact_flow_filter.filter.proposals import Proposals, Proposer, Request
from contact_flow_filter.filter.rounds import slider
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array, Observation

_SEARCH = 0.1  # [s] for which the search for a new contact lasts
_EAGER_ROUNDS = 8  # of a search, each with a request; every other one has one after that
_IDLE_ROUNDS = 12  # between requests while all is explained
_ANCHOR_AGE = 0.012  # [s] a particle this old is from before the surprise
_SLIP = 0.25  # [s] for which a surprise may turn out to be a sliding contact that has moved on
_STROKE = 0.06  # [s] for which a contact must slide to count as sliding
_REFUND = 7.0  # of the log-weight that a contact paid to be born, if a slip explains it away

_FIRST = np.zeros(1, np.int64)
_CHOICES: tuple[list[list[int]], ...] = (
    [[]],
    [[0]],
    [[0], [1], [0, 1]],
    [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]],
)


class Snapshot(NamedTuple):
    time: float
    """Of the last residual that the particle has seen."""
    particle: Array
    """The leader, and perhaps its rivals."""


class Question(NamedTuple):
    base: Snapshot
    """The contacts that the proposals are added to."""
    siblings: bool = False
    """See `Terms`."""
    slipped: bool = False
    """Whether the proposals stand in for a contact that slid before the surprise."""


class Inquiry:
    def __init__(
        self, channels: Channels, surface: Surface, proposer: Proposer, management: Management, most: int
    ) -> None:
        self._channels, self._surface, self._proposer = channels, surface, proposer
        self._management, self._most = management, most
        self.reset()

    def reset(self) -> None:
        self._leaders: deque[Snapshot] = deque(maxlen=8)
        self._search_start = self._slip_start = self._slid_at = -math.inf
        self._asked: Question | None = None
        self._rounds = self._turn = 0
        self._stroke = 0.0

    def searching(self, time: float) -> bool:
        return time - self._search_start <= _SEARCH

    def slipping(self, time: float) -> bool:
        """Whether a contact was sliding when the search began, so that it may be what surprised."""
        return time - self._slip_start <= _SLIP

    def begin_round(self, leader: Array, period: float, observation: Observation, poses: Array) -> None:
        time = observation.time
        self._leaders.append(Snapshot(time - period, leader))
        if self._management.unexplained and not self.searching(time):
            self._begin_search(time)
        self._watch_slide(slider(leader), time, period)
        self._rounds += 1
        if not (question := self._question(time)):
            return
        base, most = question.base.particle, self._most if self.searching(time) else count_of(leader)
        residual, covariance = observation.residual.copy(), observation.noise.sensor + observation.noise.model
        take_out(base, self._surface, self._channels, poses, residual, covariance)
        pairs = most - count_of(base) >= 2 and not question.slipped
        if self._proposer.ask(Request(self._channels, poses, residual, covariance, pairs)):
            self._asked = question

    def proposals(self, time: float) -> tuple[Proposals, Terms] | None:
        """The answer to the last request, if it has come."""
        proposals = self._proposer.answer()
        if proposals is None or self._asked is None:
            return None
        (base, siblings, slipped), self._asked = self._asked, None
        management, leader = self._management, self._leaders[-1].particle
        count = count_of(leader)
        fewest = 0 if management.unexplained or management.in_doubt or slipped else count
        most = min(count + 2 * management.unexplained, self._most)
        if slipped:
            evidence, leader = leader[0]["evidence"], leading(self._before_slip, _FIRST, 1)
            leader[0]["evidence"] = evidence + _REFUND * (count > count_of(leader))
        return proposals, Terms(
            base.particle, leader, time - base.time, fewest, most, management.fresh_label, siblings
        )

    def _watch_slide(self, label: int, time: float, period: float) -> None:
        """A contact that stands in for a missing one slides too, but only for a moment."""
        if self.slipping(time):
            self._slid_at = min(time, self._slip_start + _SEARCH)
        elif not self.searching(time):
            self._stroke = (
                min(self._stroke + period, _STROKE) if label >= 0 else max(self._stroke - period / 3, 0.0)
            )
            if self._stroke == _STROKE:
                self._slid_at, self._slider = time, label

    def _begin_search(self, time: float) -> None:
        self._search_start, self._rounds = time, 0
        before = (past for past in reversed(self._leaders) if time - past.time >= _ANCHOR_AGE)
        self._anchor = next(before, self._leaders[0])
        young = self._management.young(time)
        if time - self._slid_at < 2 * _SLIP and young in ([], [self._slider]):
            self._slip_start, self._before_slip = time, self._anchor.particle

    def _question(self, time: float) -> Question | None:
        """A search asks for a new contact. Between those requests, the present contacts are challenged."""
        rounds, searching, young = self._rounds, self.searching(time), self._management.young(time)
        if self.slipping(time) and rounds % 2 and (young or self._management.unexplained):
            return Question(self._challenge([self._slider, *young]), slipped=True)
        eager = searching and rounds < _EAGER_ROUNDS
        watchful = young and count_of(self._leaders[-1].particle) > 1
        if not eager and rounds % (2 if searching else 4 if watchful else _IDLE_ROUNDS):
            return None
        if (eager or (searching and rounds % 4 == 0)) and count_of(self._anchor.particle) < self._most:
            return Question(self._anchor, siblings=True)
        together = len(young) > 1 and rounds % 8 != 2  # they may be one contact, taken for two
        return Question(self._challenge(young if together else []))

    def _challenge(self, labels: list[int]) -> Snapshot:
        """The leader without the sets of `labels`, or else without the next choice of them in turn."""
        time, leader = self._leaders[-1]
        base, choices = leading(leader, _FIRST, 1), _CHOICES[count_of(leader)]
        self._turn += not labels
        named = [k for k in range(count_of(leader)) if base[0]["sets"][k] in labels]
        for k in reversed(named or choices[self._turn % len(choices)]):
            drop_contact(base[0], k)
        return Snapshot(time, base)
