"""Adding and removing sets, guided by the QP error and by the proposals.

A set is added only if the present ones leave the residual unexplained, and a proposal with one more contact
then outweighs them. A set is removed when its force has faded and the residual can do without it, or when
the sets are in doubt and a proposal that lacks it wins.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from contact_flow_filter.filter.dual import Terms, take_out
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import BLOCK, FORCE, MAX_CONTACTS, drop_contact, leading
from contact_flow_filter.filter.proposals import Proposals, Proposer, Request
from contact_flow_filter.filter.resampling import Rules
from contact_flow_filter.filter.rounds import doubtful, qp_error
from contact_flow_filter.filter.update import Context
from contact_flow_filter.robot.kinematics import Chain, sensor_map
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Array, Fault, Observation

_UNEXPLAINED = 32.0  # QP error above which a contact may be missing
_EXPLAINED = 20.0  # and below which none is
_SURPRISE = 22.0  # the same for a round's misfit, in which the forces are not free
_FADED = 0.4  # of a force's peak
_LOOSE = 0.012  # [m]
_YOUTH = 0.3  # [s] for which a new set is in doubt, if it is light or came with another
_SEARCH = 0.1  # [s] for which the search for a new contact lasts
_EAGER_ROUNDS = 8  # of a search, each with a request; every other one has one after that
_IDLE_ROUNDS = 12  # between requests while all is explained
_ANCHOR_AGE = 0.012  # [s] a particle this old is from before the surprise
_PATIENCE = 0.15  # [s] for which a residual may defy every hypothesis

_FIRST = np.zeros(1, np.int64)
_CHOICES: tuple[list[list[int]], ...] = (
    [[]],
    [[0]],
    [[0], [1], [0, 1]],
    [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]],
)

_SEARCHING = Fault("settling", "Something touches the arm, and is not yet placed.")
_MISMATCH = Fault(
    "unexplained",
    "No pushing contact explains the measurements. If nothing touches the arm, call contacts/zero, "
    "and run 'contact-flow-filter check'.",
)


class Snapshot(NamedTuple):
    time: float
    """Of the last residual that the particle has seen."""
    particle: Array
    """The leader, and perhaps its rivals."""


class Management:
    def __init__(self, chain: Chain, context: Context, proposer: Proposer, settings: FilterSettings) -> None:
        self._chain, self._context, self._proposer, self._settings = chain, context, proposer, settings
        self._fresh_label = 0
        self.reset()

    def reset(self) -> None:
        self._leaders: deque[Snapshot] = deque(maxlen=8)
        self._search_start, self._defied_since = -math.inf, math.inf
        self._asked: tuple[Snapshot, bool] | None = None
        self._lives: dict[int, tuple[float, float]] = {}  # each set's birth and its peak force
        self._unexplained = self._in_doubt = True
        self._rounds = self._turn = 0

    def begin_round(self, leader: Array, period: float, observation: Observation, poses: Array) -> None:
        """Decide whether to ask for proposals, and which of the leader's contacts they are to build on."""
        time, leaders, self._has_wrench = observation.time, self._leaders, observation.noise.has_wrench
        leaders.append(Snapshot(time - period, leader))
        if self._unexplained and time - self._search_start > _SEARCH:
            self._search_start, self._rounds = time, 0
            self._anchor = next(
                (past for past in reversed(leaders) if time - past.time >= _ANCHOR_AGE), leaders[0]
            )
        searching = time - self._search_start <= _SEARCH
        self._rounds += 1
        eager = searching and self._rounds < _EAGER_ROUNDS
        young = [label for label, (born, _) in self._lives.items() if time - born < _YOUTH]
        watchful = young and len(self._lives) > 1
        if not eager and self._rounds % (2 if searching else 4 if watchful else _IDLE_ROUNDS):
            return

        most = self._settings.max_contacts if searching else _count(leader)
        birth = (eager or (searching and self._rounds % 4 == 0)) and _count(self._anchor.particle) < most
        base = self._anchor
        if not birth:
            birth = len(young) > 1 and self._rounds % 8 != 2  # they may be one contact, taken for two
            base = Snapshot(time - period, self._challenge(leader, young if birth else []))
        residual, covariance = observation.residual.copy(), observation.noise.sensor + observation.noise.model
        take_out(
            base.particle,
            self._context.surface,
            sensor_map(self._chain.twists, poses),
            poses,
            residual,
            covariance,
        )
        if self._proposer.ask(Request(poses, residual, covariance, most - _count(base.particle) >= 2)):
            self._asked = base, birth

    def proposals(self, time: float) -> tuple[Proposals, Terms] | None:
        """The answer to the last request, if it has come."""
        proposals = self._proposer.answer()
        if proposals is None or self._asked is None:
            return None
        (base, birth), self._asked = self._asked, None
        leader = self._leaders[-1].particle
        fewest = 0 if self._unexplained or self._in_doubt else _count(leader)
        most = min(_count(leader) + 2 * self._unexplained, self._settings.max_contacts)
        return proposals, Terms(
            base.particle, leader, time - base.time, fewest, most, self._fresh_label, birth
        )

    def rules(self, time: float, without: int) -> Rules:
        """Another number of contacts needs the QP's consent: it may not just creep up on the leader."""
        searching = self._unexplained or time - self._search_start <= _SEARCH
        fewer, more = MAX_CONTACTS * (searching or self._in_doubt), MAX_CONTACTS * searching
        return Rules(fewer, more, min(self._settings.min_force / 2, 1.0), without)

    def judge(self, pool: Array, slot: int, frame: Frame, time: float) -> int:
        """Note how well the leader explains the residual. Returns the label of a needless set, or -1."""
        leader = pool[slot]
        labels, state = leader["sets"][: leader["count"]].tolist(), leader["fitted"].tolist()
        self._fresh_label = max(self._fresh_label, max(labels, default=-1) + 1)
        error = qp_error(pool, slot, -1, frame, self._context)
        self._unexplained = bool(
            error > _UNEXPLAINED or (self._has_wrench and leader["misfit"] > _SURPRISE) or not labels
        )
        share = 0.2 if self._defied_since == math.inf else 0.03
        defied = error > 4 * _UNEXPLAINED and error > share * frame.residual @ frame.residual
        self._defied_since = min(self._defied_since, time) if defied else math.inf

        forces = [math.hypot(*state[BLOCK * k + FORCE : BLOCK * (k + 1)]) for k in range(len(labels))]
        lives, self._lives, needless, young = self._lives, {}, -1, False
        self._in_doubt = doubtful(pool, slot, self._context.surface.bodies, _LOOSE)
        for k, (label, force) in enumerate(zip(labels, forces, strict=True)):
            born, peak = lives.get(label, (time, force))
            self._lives[label] = born, max(peak, force)
            # Two firm pushes can look like one, so an old set goes only once its force has faded.
            faded = force < max(_FADED * peak, 2 * self._settings.min_force)
            self._in_doubt |= faded or (time - born < _YOUTH and (young or force < _FADED * max(forces)))
            young |= time - born < _YOUTH
            if faded and len(labels) > 1 and qp_error(pool, slot, k, frame, self._context) < _EXPLAINED:
                needless = label
        return needless

    def fault(self, time: float, reporting: bool) -> Fault | None:
        """Contacts that are being reported get a moment in which to find the one that has joined them."""
        if time - self._defied_since > _PATIENCE:
            return _MISMATCH
        return _SEARCHING if self._defied_since < math.inf and not reporting else None

    def _challenge(self, leader: Array, labels: list[int]) -> Array:
        """The leader without the sets of `labels`, or else without the next choice of them in turn."""
        base, count = leading(leader, _FIRST, 1), _count(leader)
        self._turn += not labels
        choices = _CHOICES[count]
        dropped = [k for k in range(count) if base[0]["sets"][k] in labels] or choices[
            self._turn % len(choices)
        ]
        for k in reversed(dropped):
            drop_contact(base[0], k)
        return base


def _count(particle: Array) -> int:
    return int(particle[0]["count"])
