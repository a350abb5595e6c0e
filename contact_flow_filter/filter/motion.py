"""The motion model. Points mostly stick and sometimes slide; forces mostly glide and sometimes jump."""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.particles import BLOCK, FORCE, Record, force_of, widen
from contact_flow_filter.values import Array

_CREEP = 0.0005**2  # [m²/s] of a point that sticks
_SLIDE_TIME = 0.05  # [s] over which sliding is judged
_SLIDE_NOISE = 0.02  # [s] variance for each second, over the squared speed
_SLIDE_TRUST = 0.5  # share of its speed that a sliding point is expected to keep
_SLIDE_MEMORY = 0.003  # [m]
_FASTEST = 1.0  # [m/s]
_WIDEST = 0.04  # [m] a wider kernel would explain anything by leaving the surface
_SLIDE_THRESHOLD = 8.0  # chi-square of a point's drift
_TREMOR = 0.03**2  # [1/s] of a steady force, relative to its square
_TREND_TIME = 0.015  # [s]
_TREND_NOISE = 0.006  # [s] as _SLIDE_NOISE, for a force
_TREND_TRUST = 0.4  # more would let forces run away where the sensors cannot tell them apart
_JUMP_THRESHOLD = 12.0  # chi-square that a change of one force must explain
_JUMP_COST = 2.0


@c.inner_kernel
def sliding(particle: Record, k: int) -> float:
    """From 0 for a point that sticks, to 1 for one that surely slides."""
    drift = (c.dot(c.vector(particle.drift[k]), c.vector(particle.drift[k])) / _SLIDE_THRESHOLD) ** 3
    return drift / (1 + drift)


@c.inner_kernel
def predict(particle: Record, period: float) -> None:
    """Points move along their tangent planes; `update` brings them back onto the surface."""
    for k in range(particle.count):
        point, force, slides = BLOCK * k, BLOCK * k + FORCE, sliding(particle, k)
        speed, rate = c.vector(particle.trend, point), c.vector(particle.trend, force)
        speed = c.scale(speed, min(_FASTEST / (c.norm(speed) + 1e-9), 1.0))
        if (
            particle.covariance[point, point]
            + particle.covariance[point + 1, point + 1]
            + particle.covariance[point + 2, point + 2]
            < _WIDEST**2
        ):
            widen(particle, point, period * (_CREEP + _SLIDE_NOISE * c.dot(speed, speed) * slides))
        # No sensor feels a shift along the line of force, so a sliding point must get it from the surface.
        offset = c.subtract(c.vector(particle.fitted, point), c.vector(particle.state, point))
        share = min(slides * c.norm(speed) * period / _SLIDE_MEMORY, 1.0)
        c.store(particle.state, point, c.add(c.vector(particle.state, point), offset, share))
        size = c.dot(force_of(particle, k), force_of(particle, k)) + 25.0
        widen(particle, force, period * (_TREMOR * size + max(_TREND_NOISE, period / 2) * c.dot(rate, rate)))
        ahead = _TREND_TRUST * period
        for values in (particle.state, particle.fitted):
            c.store(values, point, c.add(c.vector(values, point), speed, _SLIDE_TRUST * slides * period))
            c.store(values, force, c.add(c.vector(values, force), rate, ahead))


@c.inner_kernel
def allow_jumps(particle: Record, channels: int, work: Record) -> float:
    """Free the force whose change best explains a surprise, then the next; return what that costs.

    This gives the forces' prior its heavy tail, and lays a sudden change on as few contacts as possible.
    """
    errors, size = work.row, BLOCK * particle.count
    left = 0.0
    for i in range(channels):
        errors[i] = work.targets[i]
        for j in range(size):
            errors[i] -= work.jacobian[i, j] * particle.state[j]
        left += errors[i] ** 2
    cost = 0.0
    for _ in range(particle.count):
        if left < _JUMP_THRESHOLD:
            break
        most, chosen, jump = _JUMP_THRESHOLD, -1, (0.0, 0.0, 0.0)
        for start in range(FORCE, size, BLOCK):
            explained = _best_change(start, channels, errors, work)
            if explained > most:
                most, chosen, jump = explained, start, c.vector(work.values)
        if chosen < 0:
            break
        widen(particle, chosen, 0.1 * c.dot(jump, jump))
        for i in range(3):
            particle.fitted[chosen + i] += jump[i]
            for j in range(3):
                particle.covariance[chosen + i, chosen + j] += jump[i] * jump[j]
        for i in range(channels):
            errors[i] -= c.dot(c.vector(work.jacobian[i], chosen), jump)
        left, cost = left - most, cost + _JUMP_COST
    return cost


@c.inner_kernel
def _best_change(start: int, channels: int, errors: Array, work: Record) -> float:
    """The least-squares change of one force, in `work.values`, and the chi-square that it explains."""
    for a in range(3):
        work.values[a] = 0.0
        for i in range(channels):
            work.values[a] += work.jacobian[i, start + a] * errors[i]
        for b in range(a + 1):
            work.matrix[a, b] = 1 / 20.0**2 if a == b else 0.0
            for i in range(channels):
                work.matrix[a, b] += work.jacobian[i, start + a] * work.jacobian[i, start + b]
    return c.solve(work.matrix, work.values, 3)


@c.inner_kernel
def follow(
    particle: Record, k: int, step: c.Vector, expected: float, change: c.Vector, period: float
) -> None:
    """Learn from one update: the point's `step`, its `expected` square, and the force's `change`."""
    point, force = BLOCK * k, BLOCK * k + FORCE
    slow, fast = period / (period + _SLIDE_TIME), period / (period + _TREND_TIME)
    c.store(
        particle.trend, point, c.add(c.scale(c.vector(particle.trend, point), 1 - slow), step, slow / period)
    )
    c.store(
        particle.trend,
        force,
        c.add(c.scale(c.vector(particle.trend, force), 1 - fast), change, fast / period),
    )
    # Scaled so that the drift of a point that sticks has a squared length of about 2.
    standard = math.sqrt(4 * slow / (expected + 1e-18))
    c.store(particle.drift[k], 0, c.add(c.scale(c.vector(particle.drift[k]), 1 - slow), step, standard))
