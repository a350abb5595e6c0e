"""One particle's measurement update: a Kalman step, then the surface and the friction cones."""

import math
from typing import NamedTuple

from contact_flow_filter import compiled as c
from contact_flow_filter.filter import motion
from contact_flow_filter.filter.cones import push_only
from contact_flow_filter.filter.likelihood import Frame, friction_on, sensitivities, slant_cost
from contact_flow_filter.filter.particles import BLOCK, FORCE, STATE, Record, force_of, point_of
from contact_flow_filter.robot.surface import SPACING, Surface, nearby_face, onto_face, walk
from contact_flow_filter.values import Array

KERNEL_WIDTH = 0.015
"""Standard deviation of a new contact's point [m]."""
ASTRAY = 0.04
"""Standard deviation of the distance from the surface, for a contact on something that the URDF lacks [m]."""
_ASTRAY_COST = 3.0  # in place of the slant's
_SURFACE_ERROR = 0.0005  # [m] between the true surface and a face
_TOLERANCE = 15.0  # beyond this penalty the mesh may be what is wrong, so it grows slowly
_SLANT_TIME = 0.2  # [s] in which a force's direction counts once more
_CONTACT_COST = 15.0  # [1/s] off the log-weight, so that a contact must keep earning its place


class Context(NamedTuple):
    """What every update needs."""

    surface: Surface
    friction: float
    scratch: Array
    spare: Array
    """One particle, for trials."""


@c.kernel
def update(particle: Record, frame: Frame, period: float, context: Context) -> None:
    """Carry a particle over `period` seconds, and weigh it against the frame's residual."""
    surface, friction, work = context.surface, context.friction, context.scratch[0]
    for i in range(STATE):
        work.state[i] = particle.state[i]
    motion.predict(particle, period)
    channels = len(frame.residual)
    _linearise(particle, frame, surface, work)
    cost = motion.allow_jumps(particle, channels, work)
    if cost:
        _linearise(particle, frame, surface, work)
    for k in range(particle.count):
        work.values[k] = _tangent_variance(particle, k, surface)

    # Sizes that are known when this is compiled let the loops unroll.
    if particle.count == 1:
        misfit, volume = _observe_all(particle, channels, BLOCK, work)
    elif particle.count == 2:
        misfit, volume = _observe_all(particle, channels, 2 * BLOCK, work)
    else:
        misfit, volume = _observe_all(particle, channels, BLOCK * particle.count, work)

    for k in range(particle.count):
        normal = c.vector(surface.pads[particle.faces[k]])
        step = c.subtract(c.vector(particle.state, BLOCK * k), c.vector(work.state, BLOCK * k))
        change = c.subtract(
            c.vector(particle.state, BLOCK * k + FORCE), c.vector(work.state, BLOCK * k + FORCE)
        )
        expected = work.values[k] - _tangent_variance(particle, k, surface)
        motion.follow(particle, k, c.add(step, normal, -c.dot(step, normal)), expected, change, period)

    strain, slant = _constrain(particle, surface, friction, work)
    particle.misfit, particle.breadth = misfit + strain, math.log(volume)
    particle.evidence -= cost + (misfit + particle.breadth) / 2
    particle.evidence -= min(period, 0.02) * (
        (slant + strain / (2 + strain / _TOLERANCE)) / _SLANT_TIME + _CONTACT_COST * particle.count
    )


@c.inner_kernel
def _linearise(particle: Record, frame: Frame, surface: Surface, work: Record) -> None:
    """About the fitted state, so that jacobian @ state is to equal the targets."""
    for i in range(len(frame.residual)):
        work.targets[i] = frame.residual[i]
    for k in range(particle.count):
        body, point, force = surface.bodies[particle.faces[k]], point_of(particle, k), force_of(particle, k)
        for i in range(len(frame.residual)):
            by_point, by_force = sensitivities(frame.maps[body, i], point, force)
            c.store(work.jacobian[i], BLOCK * k, by_point)
            c.store(work.jacobian[i], BLOCK * k + FORCE, by_force)
            work.targets[i] += c.dot(by_point, point)


@c.inner_kernel
def _observe_all(particle: Record, channels: int, size: int, work: Record) -> tuple[float, float]:
    misfit, volume = 0.0, 1.0
    for i in range(channels):
        square, variance = _observe(
            particle.state,
            particle.covariance,
            size,
            work.jacobian[i],
            0,
            size,
            work.targets[i],
            1.0,
            work.gain,
        )
        misfit, volume = misfit + square, volume * variance
    return misfit, volume


@c.inner_kernel
def _observe(
    state: Array, covariance: Array, size: int, row: Array, start: int, end: int, target: float, noise: float,
    gain: Array,
) -> tuple[float, float]:  # fmt: skip
    """Condition on row @ state = target, where the row is zero outside start:end: chi-square, variance."""
    error, variance = target, noise
    for i in range(size):
        total = 0.0
        for j in range(start, end):
            total += covariance[i, j] * row[j]
        gain[i] = total
    for j in range(start, end):
        error -= row[j] * state[j]
        variance += row[j] * gain[j]
    variance = max(variance, noise)
    for i in range(size):
        share = gain[i] / variance
        state[i] += share * error
        for j in range(size):
            covariance[i, j] -= share * gain[j]
    return error**2 / variance, variance


@c.inner_kernel
def _tangent_variance(particle: Record, k: int, surface: Surface) -> float:
    normal, total = c.vector(surface.pads[particle.faces[k]]), 0.0
    for i in range(3):
        row = c.vector(particle.covariance[BLOCK * k + i], BLOCK * k)
        total += row[i] - normal[i] * c.dot(row, normal)
    return total


@c.kernel
def _constrain(particle: Record, surface: Surface, friction: float, work: Record) -> tuple[float, float]:
    """Find the fitted state and the penalty; return the chi-square of the constraints and the slant's cost.

    The constraints are a prior, so they count once: they never enter the kernel itself, where repeating
    them on each new face would pin the point down.
    """
    size = BLOCK * particle.count
    for i in range(size):
        work.state[i] = particle.state[i]
        for j in range(size):
            work.covariance[i, j] = particle.covariance[i, j]
    strain, volume = 0.0, 1.0
    for k in range(particle.count):
        pad, centre = surface.pads[particle.faces[k]], c.vector(surface.centres[particle.faces[k]])
        slack = ASTRAY if particle.astray[k] else _SURFACE_ERROR + SPACING * min(pad[3], 1.0) / 2
        square, variance = _hold(k, c.vector(pad), centre, slack, size, work)
        strain, volume = strain + square, volume * variance / KERNEL_WIDTH**2
    for k in range(particle.count):
        point = c.vector(work.state, BLOCK * k)
        face = particle.faces[k] = _move(surface, particle.faces[k], point)
        normal, nearest = c.vector(surface.pads[face]), onto_face(surface, face, point)
        beyond = c.subtract(point, nearest)
        beyond = c.add(beyond, normal, -c.dot(beyond, normal))
        if c.norm(beyond) > 1e-5:  # the link ends here
            slack = ASTRAY if particle.astray[k] else _SURFACE_ERROR
            strain += _hold(k, c.scale(beyond, 1 / c.norm(beyond)), nearest, slack, size, work)[0]
        if particle.astray[k]:  # whatever it is on faces the force
            force = c.add(c.vector(work.state, BLOCK * k + FORCE), normal, -1e-6)
            normal = c.scale(force, -1 / c.norm(force))
        c.store(work.normals[k], 0, normal)
        work.frictions[k] = friction_on(surface.pads[face], friction)
    cones = push_only(work.state, work.covariance, particle.count, particle.fitted, work)

    slant = 0.0
    for k in range(particle.count):
        slant += (
            _ASTRAY_COST
            if particle.astray[k]
            else slant_cost(surface, particle.faces[k], force_of(particle, k))
        )
        for i in range(3):
            c.store(particle.spread[k, i], 0, c.vector(work.covariance[BLOCK * k + i], BLOCK * k))
    particle.penalty = (
        _TOLERANCE * math.log1p((strain + cones) / (2 * _TOLERANCE)) + math.log(volume) / 2 + slant
    )
    return strain + cones, slant


@c.inner_kernel
def _hold(
    k: int, normal: c.Vector, through: c.Vector, slack: float, size: int, work: Record
) -> tuple[float, float]:
    """Condition the scratch kernel on contact k lying in a plane."""
    start = BLOCK * k
    c.store(work.row, start, normal)
    target, noise = c.dot(normal, through), slack**2
    return _observe(work.state, work.covariance, size, work.row, start, start + 3, target, noise, work.gain)


@c.inner_kernel
def _move(surface: Surface, face: int, point: c.Vector) -> int:
    """Along the surface; across a gap or a groove only if that ends far nearer."""
    face = walk(surface, face, point)
    distance = c.squared_distance(c.vector(surface.centres[face]), point)
    if distance > 0.004**2:
        other = walk(surface, nearby_face(surface, surface.bodies[face], point), point)
        if c.squared_distance(c.vector(surface.centres[other]), point) < distance / 2:
            return other
    return face
