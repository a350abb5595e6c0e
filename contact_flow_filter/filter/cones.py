"""The friction-cone QP: the likeliest forces that all push, jointly over the contacts.

    minimise (x - mean)' inverse(covariance) (x - mean),  with each force in an eight-sided cone.

It is solved in the dual, by an active set that starts empty: most forces violate no facet, and pay only
for the check.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import MAX_CONTACTS, Record
from contact_flow_filter.values import Array

FACETS = 8
_COSINES = tuple(math.cos(2 * math.pi * i / FACETS) for i in range(FACETS))
_TOLERANCE = 1e-7  # [N]
_VECTORS = MAX_CONTACTS + 1  # the one grasp is two, which have no cone: an infinite friction says so
_FORCES, _ACTIVE = 3 * _VECTORS, 3 * MAX_CONTACTS + 1

CONES = np.dtype(
    [
        ("normals", float, (_VECTORS, 3)),
        ("frictions", float, _VECTORS),
        ("precision", float, (_FORCES, _FORCES)),  # the rest is room to work in
        ("mean", float, _FORCES),
        ("root", float, (_FORCES, _FORCES)),
        ("covariance", float, (_FORCES, _FORCES)),
        ("matrix", float, (_ACTIVE, _ACTIVE)),
        ("values", float, _ACTIVE),
        ("facets", float, (_ACTIVE, 3)),
        ("owners", np.int64, _ACTIVE),
        ("multipliers", float, _ACTIVE),
    ],
    align=True,
)


@c.kernel
def fit_forces(effects: Array, target: Array, count: int, best: Array, work: Record) -> float:
    """The pushing forces that minimise |target - forces @ effects|², and that minimum."""
    size, error = 3 * count, 0.0
    for value in target:
        error += value**2
    for a in range(size):
        work.mean[a] = _inner(effects[a], target)
        for b in range(a + 1):
            work.precision[a, b] = _inner(effects[a], effects[b])
    error -= c.solve(work.precision, work.mean, size)
    for a in range(size):
        for b in range(size):
            work.root[a, b] = a == b
        c.whiten(work.precision, work.root[a], size)
        for b in range(a + 1):
            work.covariance[a, b] = work.covariance[b, a] = _inner(work.root[a, :size], work.root[b, :size])
    return error + push_only(work.mean, work.covariance, count, best, work)


@c.inner_kernel
def _inner(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@c.kernel
def push_only(mean: Array, covariance: Array, count: int, best: Array, work: Record) -> float:
    """Write the solution to `best`, and return the cost. `work` has the cones' normals and frictions."""
    active = 0
    for _ in range(10 * count + 1):
        for i in range(3 * count):
            best[i] = mean[i]
            for a in range(active):
                pull = c.dot(c.vector(covariance[i], work.owners[a]), c.vector(work.facets[a]))
                best[i] -= work.multipliers[a] * pull
        if active == len(work.owners) or not _add_worst_facet(best, count, active, work):
            break
        active = _solve_active(mean, covariance, active + 1, work)
    cost = 0.0
    for a in range(active):
        cost += work.multipliers[a] * c.dot(c.vector(work.facets[a]), c.vector(mean, work.owners[a]))
    return cost


@c.inner_kernel
def _add_worst_facet(state: Array, count: int, slot: int, work: Record) -> bool:
    worst = _TOLERANCE
    for k in range(count):
        normal, force = c.vector(work.normals[k]), c.vector(state, 3 * k)
        inward, friction = -c.dot(normal, force), work.frictions[k]
        if math.isinf(friction) or (inward > 0 and c.dot(force, force) < (1 + friction**2) * inward**2):
            continue
        first, second = c.tangents(normal)
        for i in range(FACETS):
            across = c.add(c.scale(first, _COSINES[i]), second, _COSINES[i - FACETS // 4])
            facet = c.add(across, normal, friction)
            if c.dot(facet, force) > worst:
                worst = c.dot(facet, force)
                c.store(work.facets[slot], 0, facet)
                work.owners[slot], work.multipliers[slot] = 3 * k, 0.0
    return worst > _TOLERANCE


@c.inner_kernel
def _solve_active(mean: Array, covariance: Array, active: int, work: Record) -> int:
    """Move the multipliers to their optimum, releasing facets whose multiplier reaches zero on the way."""
    while active:
        for a in range(active):
            facet, owner = c.vector(work.facets[a]), work.owners[a]
            work.values[a] = c.dot(facet, c.vector(mean, owner))
            for b in range(a + 1):
                work.matrix[a, b] = 0.0
                for i in range(3):
                    row = c.vector(covariance[owner + i], work.owners[b])
                    work.matrix[a, b] += facet[i] * c.dot(row, c.vector(work.facets[b]))
            work.matrix[a, a] *= 1 + 1e-12
        c.solve(work.matrix, work.values, active)
        share, blocking = 1.0, -1
        for a in range(active):
            if work.values[a] < 0 and work.multipliers[a] < share * (work.multipliers[a] - work.values[a]):
                share, blocking = work.multipliers[a] / (work.multipliers[a] - work.values[a]), a
        for a in range(active):
            work.multipliers[a] += share * (work.values[a] - work.multipliers[a])
        if blocking < 0:
            break
        active -= 1
        work.owners[blocking], work.multipliers[blocking] = work.owners[active], work.multipliers[active]
        c.store(work.facets[blocking], 0, c.vector(work.facets[active]))
    return active
