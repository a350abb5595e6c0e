"""Adding and removing sets, guided by the QP error.

A set is added only if the present ones leave the residual unexplained, and a proposal with one more contact
then outweighs them. A set is removed when its force has faded and the residual can do without it, or when
the sets are in doubt and a proposal that lacks it wins.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import BLOCK, FORCE, MAX_CONTACTS
from contact_flow_filter.filter.resampling import Rules
from contact_flow_filter.filter.rounds import doubtful, qp_error
from contact_flow_filter.filter.update import Context
from contact_flow_filter.values import Array, Fault

_UNEXPLAINED = 32.0  # QP error above which a contact may be missing
_EXPLAINED = 20.0  # and below which none is
_SURPRISE = 22.0  # the same for a round's misfit, in which the forces are not free
_USEFUL = 8.0  # by which a set must lower the QP error now and then
_CHECK = 0.01  # [s] between looks at that
_FADED = 0.4  # of a force's peak
_LOOSE = 0.012  # [m]
_YOUTH = 0.3  # [s] for which a new set is in doubt, if it is light or came with another
_PATIENCE = 0.15  # [s] for which a residual may defy every hypothesis, and a set may be of no use
_ESTABLISHED = 0.05  # [s]

SEARCHING = Fault("settling", "Something touches the arm, and is not yet placed.")
_MISMATCH = Fault(
    "unexplained",
    "No pushing contact explains the measurements. If nothing touches the arm, call contacts/zero, "
    "and run 'contact-flow-filter check'.",
)


@dataclass
class _Life:
    born: float
    peak: float = 0.0
    """Of the force."""
    checked: float = -math.inf
    useful: float = math.inf
    """When the set last lowered the QP error; never, until it has once been indispensable."""

    def needless(self, time: float, without: float, error: float) -> bool:
        """Two firm pushes can look like one. But two that did not, and now go on doing so, are one."""
        self.checked = time
        proven = without > error + _UNEXPLAINED and time - self.born > _YOUTH
        if proven or (without > error + _USEFUL and self.useful < math.inf):
            self.useful = time
        return time - self.useful > _PATIENCE


class Management:
    def __init__(self, context: Context, min_force: float) -> None:
        self._context, self._min_force = context, min_force
        self.fresh_label = 0
        self.reset()

    def reset(self) -> None:
        self._defied_since, self._unplaced = math.inf, False
        self._lives: dict[int, _Life] = {}
        self.unexplained = True
        """Whether the leader may lack a contact."""
        self.in_doubt = True
        """Whether it may have one too many."""
        self.lone = -1
        """The label of its contact, if it has just one, and that is firm enough to report."""
        self.together = False
        """Whether two of its contacts came at about the same time."""

    def young(self, time: float) -> list[int]:
        return [label for label, life in self._lives.items() if time - life.born < _YOUTH]

    def rules(self, searching: bool, without: int) -> Rules:
        """Another number of contacts needs the QP's consent: it may not just creep up on the leader."""
        searching |= self.unexplained
        fewer, more = MAX_CONTACTS * (searching or self.in_doubt), MAX_CONTACTS * searching
        return Rules(fewer, more, min(self._min_force / 2, 1.0), without)

    def judge(self, pool: Array, slot: int, frame: Frame, time: float, has_wrench: bool) -> int:
        """Note how well the leader explains the residual. Returns the label of a needless set, or -1."""
        leader = pool[slot]
        labels, state = leader["sets"][: leader["count"]].tolist(), leader["fitted"].tolist()
        self.fresh_label = max(self.fresh_label, max(labels, default=-1) + 1)
        error = qp_error(pool, slot, -1, frame, self._context)
        self.unexplained = bool(
            error > _UNEXPLAINED or (has_wrench and leader["misfit"] > _SURPRISE) or not labels
        )
        share = error / (frame.residual @ frame.residual + 1e-9)
        self._unplaced = error > _UNEXPLAINED
        defied = error > 4 * _UNEXPLAINED and share > (0.2 if self._defied_since == math.inf else 0.03)
        self._defied_since = min(self._defied_since, time) if defied else math.inf

        forces = [math.hypot(*state[BLOCK * k + FORCE : BLOCK * (k + 1)]) for k in range(len(labels))]
        self.lone = labels[0] if len(labels) == 1 and forces[0] >= self._min_force else -1
        self._keep_lives(labels, time)
        needless, young = -1, False
        self.in_doubt = doubtful(pool, slot, self._context.surface.bodies, _LOOSE)
        for k, (label, force) in enumerate(zip(labels, forces, strict=True)):
            life = self._lives[label]
            life.peak = max(life.peak, force)
            faded = force < max(_FADED * life.peak, 2 * self._min_force)
            self.in_doubt |= faded or (time - life.born < _YOUTH and (young or force < _FADED * max(forces)))
            young |= time - life.born < _YOUTH
            if len(labels) > 1 and (faded or time - life.checked > _CHECK):
                without = qp_error(pool, slot, k, frame, self._context)
                if life.needless(time, without, error) or (faded and without < _EXPLAINED):
                    needless = label
        return needless

    def _keep_lives(self, labels: list[int], time: float) -> None:
        if labels != list(self._lives):
            self._lives = {label: self._lives.get(label) or _Life(time) for label in labels}
            births = sorted(life.born for life in self._lives.values())
            self.together = any(later - earlier < _YOUTH for earlier, later in pairwise(births))

    def fault(self, time: float, reporting: bool) -> Fault | None:
        """A first contact that fits poorly is held back. Established ones get a moment to find a newcomer."""
        if not self._unplaced:
            return None
        if time - self._defied_since > _PATIENCE:
            return _MISMATCH
        began = min(self._defied_since, time)
        established = any(began - life.born > _ESTABLISHED for life in self._lives.values())
        if self._defied_since < math.inf:
            return None if reporting and established else SEARCHING
        return None if reporting or established else SEARCHING
