"""Resampling without replacement.

Copies of a kernel would add nothing, so none is made: particles keep their weights, twins merge, and only
the lightest make room. A light but distinct mode thus outlives any number of rounds.
"""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.particles import Record, drop_contact, force_of, log_weight, point_of, slot_of
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_NEGLIGIBLE = 45.0  # below the best log-weight
_TWINS = 0.006  # [m]


@c.kernel
def resample(pool: Array, order: Array, live: int, most: int, surface: Surface, lightest: float) -> int:
    """Sort `order` so that the survivors come first, heaviest first, and return their number.

    A contact whose force has fallen under `lightest` leaves its particle.
    """
    weights = np.empty(live)
    for i in range(live):
        particle = pool[order[i]]
        for k in range(particle.count - 1, -1, -1):
            if c.norm(force_of(particle, k)) < lightest:
                drop_contact(particle, k)
        weights[i] = log_weight(particle) if np.isfinite(log_weight(particle)) else -np.inf
    best, kept = -np.inf, 0
    for i, slot in enumerate(order[:live][np.argsort(-weights)]):
        particle = pool[slot]
        best = max(best, log_weight(particle))
        keep = kept < most and log_weight(particle) > best - _NEGLIGIBLE
        for other in range(kept):
            keep = keep and not _twins(particle, pool[order[other]], surface)
        order[i] = slot
        if keep:
            order[i], order[kept] = order[kept], slot
            kept += 1
    for i in range(kept):
        pool[order[i]].evidence -= best
    return kept


@c.inner_kernel
def _twins(first: Record, second: Record, surface: Surface) -> bool:
    if first.count != second.count:
        return False
    for k in range(first.count):
        matched = False
        for j in range(second.count):
            if c.squared_distance(point_of(first, k), point_of(second, j)) < _TWINS**2:
                matched |= surface.bodies[first.faces[k]] == surface.bodies[second.faces[j]]
        if not matched:
            return False
    return True


@c.kernel
def remove_set(pool: Array, order: Array, live: int, label: int) -> None:
    for i in range(live):
        k = slot_of(pool[order[i]], label)
        if k >= 0:
            drop_contact(pool[order[i]], k)
