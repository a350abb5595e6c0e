"""The likelihood of one contact at each of many points, with its force integrated out."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.values import WRENCH, Array

_USUAL_FORCE = 17.0  # [N] the middle of a log-normal prior, whose deviation is a factor of e
_SIDEWAYS, _INWARD = 0.33, 0.4  # deviations of a force from the inward normal, over its size

MISFIT, PRIOR, FORCE, COLUMNS = 0, 1, 2, 5
"""Where each part starts in a row of the result."""


@c.kernel
def weigh(cells: Array, starts: Array, frame: Frame, couple: float, out: Array) -> None:
    """For each cell, a point and a normal: the chi-square, twice the prior's cost, and the force.

    `couple` is the deviation of the moment [N·m] that comes of the contact lying elsewhere in the cell.
    """
    gram = np.empty((WRENCH + 1, WRENCH + 1))
    for body in range(len(starts) - 1):
        _gram(frame.maps[body], frame.residual, couple, gram)
        for n in range(starts[body], starts[body + 1]):
            _weigh_cell(gram, c.vector(cells[n]), c.vector(cells[n], 3), out[n])


@c.inner_kernel
def _gram(maps: Array, residual: Array, couple: float, gram: Array) -> None:
    """The chi-square as a quadratic in (wrench, -1), with the couple eliminated."""
    for a in range(WRENCH + 1):
        for b in range(WRENCH + 1):
            gram[a, b] = 0.0
            for i in range(len(residual)):
                gram[a, b] += (maps[i, a] if a < WRENCH else residual[i]) * (
                    maps[i, b] if b < WRENCH else residual[i]
                )
    for k in range(3, WRENCH):
        pivot = gram[k, k] + 1 / couple**2
        column = c.vector(gram[k]) + c.vector(gram[k], 3) + (gram[k, WRENCH],)
        for a in range(WRENCH + 1):
            for b in range(WRENCH + 1):
                gram[a, b] -= column[a] * column[b] / pivot


@c.inner_kernel
def _by_force(gram: Array, row: int, point: c.Vector) -> c.Vector:
    return c.add(c.vector(gram[row]), c.cross(c.vector(gram[row], 3), point))


@c.inner_kernel
def _weigh_cell(gram: Array, point: c.Vector, normal: c.Vector, out: Array) -> None:
    """Laplace's method, with the prior scaled to the force that a first solution finds."""
    mx, my, mz = _by_force(gram, 3, point), _by_force(gram, 4, point), _by_force(gram, 5, point)
    x = c.add(c.add(_by_force(gram, 0, point), my, point[2]), mz, -point[1])
    y = c.add(c.add(_by_force(gram, 1, point), mz, point[0]), mx, -point[2])
    z = c.add(c.add(_by_force(gram, 2, point), mx, point[1]), my, -point[0])
    pull, size = _by_force(gram, WRENCH, point), _USUAL_FORCE
    for again in range(2):
        across, along = 1 / (_SIDEWAYS * size) ** 2, 1 / ((_INWARD if again else 2.0) * size) ** 2
        extra = c.scale(normal, along - across)
        u = c.add(c.add(x, (across, 0.0, 0.0)), extra, normal[0])
        v = c.add(c.add(y, (0.0, across, 0.0)), extra, normal[1])
        w = c.add(c.add(z, (0.0, 0.0, across)), extra, normal[2])
        target = c.add(pull, normal, -along * size)
        volume = max(
            c.dot(u, c.cross(v, w)), across**2 * along
        )  # rounding must not take it below the prior's
        force = c.dot(target, c.cross(v, w)), c.dot(target, c.cross(w, u)), c.dot(target, c.cross(u, v))
        force = c.scale(force, 1 / volume)
        size = size if again else max(c.norm(force), 1.0)
    fitted = c.dot(force, (c.dot(x, force), c.dot(y, force), c.dot(z, force)))
    off = c.add(force, normal, size)
    out[MISFIT] = gram[WRENCH, WRENCH] - 2 * c.dot(pull, force) + fitted
    out[PRIOR] = (
        across * c.dot(off, off)
        + (along - across) * c.dot(off, normal) ** 2
        + math.log(volume / (across**2 * along))
        + math.log(size / _USUAL_FORCE) ** 2
    )
    c.store(out, FORCE, force)
