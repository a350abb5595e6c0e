"""Resampling without replacement.

Copies of a kernel would add nothing, so none is made: particles keep their weights, twins merge, and only
the lightest make room. A light but distinct mode thus outlives any number of rounds.
"""

import math
from typing import NamedTuple

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.particles import Record, drop_contact, force_of, log_weight, point_of
from contact_flow_filter.values import Array

_NEGLIGIBLE = 45.0  # below the best log-weight
_TWINS = 0.006  # [m]


class Rules(NamedTuple):
    fewer: int
    more: int
    """How far a particle's number of contacts may lie below and above the heaviest's."""
    lightest: float
    """A further contact whose force is under this leaves its particle [N]."""
    without: int = -1
    """The label of a set that leaves all particles."""


@c.kernel
def resample(pool: Array, slots: Array, most: int, rules: Rules, bodies: Array) -> int:
    """Reorder `slots` so that the survivors come first, heaviest first, and return their number."""
    _even_out(pool, slots)
    for i in range(len(slots)):
        slot, particle = slots[i], pool[slots[i]]
        for k in range(particle.count - 1, -1, -1):
            if particle.sets[k] == rules.without or (
                particle.count > 1 and c.norm(force_of(particle, k)) < rules.lightest
            ):
                drop_contact(particle, k)
        if not math.isfinite(log_weight(particle)):
            particle.evidence, particle.penalty = -math.inf, 0.0
        j = i  # the order changes little from round to round, which suits an insertion sort
        while j and log_weight(pool[slots[j - 1]]) < log_weight(particle):
            slots[j], j = slots[j - 1], j - 1
        slots[j] = slot
    best, kept = log_weight(pool[slots[0]]) if len(slots) else 0.0, 0
    for i in range(len(slots)):
        particle = pool[slots[i]]
        keep = kept < most and log_weight(particle) > best - _NEGLIGIBLE
        keep &= -rules.fewer <= particle.count - pool[slots[0]].count <= rules.more
        for other in range(kept):
            keep = keep and not _twins(particle, pool[slots[other]], bodies)
        if keep:
            particle.evidence -= best
            slots[i], slots[kept] = slots[kept], slots[i]
            kept += 1
    return kept


@c.inner_kernel
def _even_out(pool: Array, slots: Array) -> None:
    """Take back what a particle gains on the leader merely by making a narrower prediction.

    Under a force that is steadier than the motion model expects, one of two equal modes would gain half of
    the difference in breadth in every round. And two contacts that stick would outweigh one that slides,
    though they fit no better.
    """
    for i in range(len(slots) - 1, -1, -1):
        particle, first = pool[slots[i]], pool[slots[0]]
        broader, more = particle.breadth - first.breadth, particle.count - first.count
        if not more:
            particle.evidence += min(max(broader, -0.2), 0.2) / 2
        elif broader * more < 0 and (particle.misfit - first.misfit) * more > -2.0:
            particle.evidence += min(max(broader, -2.0), 2.0) / 2
        particle.breadth = 0.0


@c.inner_kernel
def _twins(first: Record, second: Record, bodies: Array) -> bool:
    if first.count != second.count:
        return False
    for k in range(first.count):
        matched = False
        for j in range(second.count):
            if c.squared_distance(point_of(first, k), point_of(second, j)) < _TWINS**2:
                matched |= bodies[first.faces[k]] == bodies[second.faces[j]]
        if not matched:
            return False
    return True
