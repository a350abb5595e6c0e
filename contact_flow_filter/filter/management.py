"""Adding and removing sets, guided by the QP error and by the proposals.

A set is added only if the present ones leave the residual unexplained, and a proposal with one more contact
then outweighs them. A set is removed when the residual can do without it, or a proposal that lacks it wins.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from contact_flow_filter.filter import rounds
from contact_flow_filter.filter.dual import remainder
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import BLOCK, FORCE, PARTICLE, SCRATCH, Record, drop_contact
from contact_flow_filter.filter.proposals import Proposals, Proposer, Request
from contact_flow_filter.robot.kinematics import Chain
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Array, Fault, Observation

_UNEXPLAINED = 35.0  # QP error above which a contact may be missing
_EXPLAINED = 20.0  # and below which none is
_EVENT = 0.1  # [s] for which the search for a new contact lasts
_ANCHOR_AGE = 0.012  # [s] a particle this old is from before the event
_PATIENCE = 0.15  # [s] for which a residual may defy every hypothesis
_IDLE_ROUNDS = 12  # between requests while all is explained

MISMATCH = Fault(
    "unexplained",
    "No pushing contact explains the measurements. If nothing touches the arm, call contacts/zero, "
    "and run 'contact-flow-filter check'.",
)


class Dual(NamedTuple):
    """The arguments of `dual.spawn_all`."""

    base: Array
    leader: Array
    proposals: Proposals
    fresh_label: int
    age: float
    most: int
    newborn: bool


class Management:
    def __init__(self, chain: Chain, surface: Surface, proposer: Proposer, settings: FilterSettings) -> None:
        self._chain, self._surface, self._proposer, self._settings = chain, surface, proposer, settings
        self._spare, self._scratch = np.zeros(1, PARTICLE), np.zeros(1, SCRATCH)
        self._fresh_label = 0
        self.reset()

    def reset(self) -> None:
        self._history: deque[tuple[float, Array]] = deque(maxlen=8)
        """The leading particles of the last rounds, and the times that they are about."""
        self._event_start = -math.inf
        self._asked: tuple[float, Array, bool] | None = None
        self._unexplained = True
        self._defied_since = math.inf
        self._rounds = self._turn = 0

    def begin_round(self, leader: Array, period: float, observation: Observation, poses: Array) -> None:
        """Decide whether to ask for proposals, and which of the leader's contacts they are to build on."""
        time, history = observation.time, self._history
        history.append((time - period, leader))
        if self._unexplained and time - self._event_start > _EVENT:
            self._event_start, self._rounds = time, 0
            self._anchor = next(
                (past for past in reversed(history) if time - past[0] >= _ANCHOR_AGE), history[0]
            )
        searching = time - self._event_start <= _EVENT
        self._rounds += 1
        if self._rounds % (1 if searching and self._rounds < 8 else 2 if searching else _IDLE_ROUNDS):
            return

        room = self._settings.max_contacts - self._anchor[1]["count"][0]
        from_anchor = searching and room > 0 and (self._rounds < 8 or self._rounds % 4 == 0)
        since, base = self._anchor if from_anchor else (history[-1][0], self._challenge(leader))
        noise = observation.noise
        residual, covariance = remainder(
            base[0],
            self._surface,
            self._chain.twists,
            poses,
            observation.residual,
            noise.sensor + noise.model,
            0.05,
        )
        most = self._settings.max_contacts if searching else leader["count"][0]
        if self._proposer.ask(Request(poses, residual, covariance, bool(most - base["count"][0] >= 2))):
            self._asked = since, base, from_anchor

    def dual_particles(self, time: float) -> Dual | None:
        proposals = self._proposer.answer()
        if proposals is None or self._asked is None:
            return None
        (since, base, from_anchor), self._asked = self._asked, None
        leader = self._history[-1][1]
        most = min(int(leader["count"][0]) + 2 * self._unexplained, self._settings.max_contacts)
        return Dual(base, leader, proposals, self._fresh_label, time - since, most, from_anchor)

    def judge(self, leader: Record, frame: Frame, time: float) -> int:
        """Note how well the leader explains the residual. Returns the label of a needless set, or -1."""
        count = int(leader["count"])
        self._fresh_label = max(self._fresh_label, max(leader["sets"][:count].tolist(), default=-1) + 1)
        misfit = self._misfit(leader, -1, frame)
        self._unexplained = misfit > _UNEXPLAINED or count == 0
        defied = misfit > max(4 * _UNEXPLAINED, 0.2 * frame.residual @ frame.residual)
        self._defied_since = min(self._defied_since, time) if defied else math.inf
        if count > 1:
            forces = leader["fitted"].reshape(-1, BLOCK)[:count, FORCE:].tolist()
            weakest = min(range(count), key=lambda k: math.hypot(*forces[k]))
            if self._misfit(leader, weakest, frame) < _EXPLAINED:
                return int(leader["sets"][weakest])
        return -1

    def fault(self, time: float) -> Fault | None:
        return MISMATCH if time - self._defied_since > _PATIENCE else None

    def _challenge(self, leader: Array) -> Array:
        """The leader without each of its contacts in turn, then without the last two, then without any."""
        base, count = leader.copy(), int(leader["count"][0])
        self._turn += 1
        turn = self._turn % (count + 1 + (count == 3) * 3)
        dropped = [turn] if turn < count else [k for k in range(count) if k != turn - count - 1]
        for k in reversed(dropped):
            drop_contact(base[0], k)
        return base

    def _misfit(self, particle: Record, dropped: int, frame: Frame) -> float:
        friction = self._settings.friction
        return rounds.misfit_without(
            particle, dropped, frame, self._surface, friction, self._spare, self._scratch
        )
