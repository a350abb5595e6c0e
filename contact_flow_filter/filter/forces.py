"""Between rounds: the chosen contacts at each joint sample, with forces of their own."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.cones import fit_forces
from contact_flow_filter.filter.hypothesis import POINT, Record, force_in, point_of
from contact_flow_filter.filter.likelihood import body_maps, sensitivities
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_GROWTH, _TURN = 0.3, 0.07  # shares of a force by which it may grow and turn from one frame to the next

POSITION, FORCE, NORMAL = 0, 3, 6
"""Where each part starts in a row of the table that `follow` returns."""


@c.kernel
def explain(
    chosen: Array, channels: Channels, poses: Array, bodies: Array, frame: Record
) -> tuple[Array, Array, float, float]:
    """Each contact's whitened effect in the newest frame; the error they leave; its chi-square, and all."""
    hypothesis, maps, size = chosen[0], body_maps(channels, poses), len(frame.residual)
    effects, error = np.empty((hypothesis.count, size)), frame.residual.copy()
    factor = frame.sensor + frame.model
    c.cholesky(factor, size)
    for k in range(hypothesis.count):
        point, force = point_of(hypothesis, k), force_in(hypothesis.states[hypothesis.frames - 1, k])
        for i in range(size):
            effects[k, i] = c.dot(sensitivities(maps[bodies[hypothesis.faces[k]]], i, point, force)[1], force)
            error[i] -= effects[k, i]
        c.whiten(factor, effects[k], size)
    return effects, error, c.whiten(factor, error.copy(), size), c.whiten(factor, frame.residual.copy(), size)


@c.kernel
def follow(
    chosen: Array, error: Array, fixed: tuple[Array, Array, Channels, Surface, float, Array], time: float,
    position: Array, lagged: Array, residual: Array, sensor: Array, model: Array, correlation_time: float,
) -> tuple[Array, float]:  # fmt: skip
    """A table of the contacts in the root link, and the chi-square that their forces leave.

    `error` is what they left of the newest frame; it is taken to last.
    """
    placements, twists, channels, surface, friction, cones = fixed
    hypothesis, work, size = chosen[0], cones[0], len(residual)
    count, newest = hypothesis.count, hypothesis.frames - 1
    maps, factor = body_maps(channels, body_poses(placements, twists, lagged)), sensor + model
    effects, target = np.zeros((3 * count, size + 3 * count)), np.zeros(size + 3 * count)
    for i in range(size):
        target[i] = residual[i] - error[i]
    c.cholesky(factor, size)
    c.whiten(factor, target, size)
    for k in range(count):
        face, before = hypothesis.faces[k], force_in(hypothesis.states[newest, k])
        point = c.add(point_of(hypothesis, k), _velocity(hypothesis, k), time - hypothesis.times[newest])
        for i in range(size):
            c.store(
                effects[3 * k : 3 * k + 3, i],
                0,
                sensitivities(maps[surface.bodies[face]], i, point, before)[1],
            )
        for a in range(3):
            c.whiten(factor, effects[3 * k + a], size)
        before = c.add(before, _trend(hypothesis, k), time - hypothesis.times[newest])
        _expect(before, effects[3 * k : 3 * k + 3, size + 3 * k :], target[size + 3 * k :])
        c.store(work.normals[k], 0, _met_normal(surface.pads[face], before))
        work.frictions[k] = friction
    forces = np.empty(3 * count)
    misfit = fit_forces(effects, target, count, forces, work)

    poses, table = body_poses(placements, twists, position), np.empty((count, 9))
    ahead = time - hypothesis.times[newest] + correlation_time / 2  # the residual lags by that half
    for k in range(count):
        face = hypothesis.faces[k]
        pose, point = (
            poses[surface.bodies[face]],
            c.add(point_of(hypothesis, k), _velocity(hypothesis, k), ahead),
        )
        force = c.add(c.vector(forces, 3 * k), _trend(hypothesis, k), correlation_time / 2)
        c.store(table[k], POSITION, c.to_root(pose, point))
        c.store(table[k], FORCE, c.rotate(pose, force))
        c.store(table[k], NORMAL, c.rotate(pose, c.vector(surface.normals[face])))
    return table, misfit


@c.inner_kernel
def _met_normal(pad: Array, force: c.Vector) -> c.Vector:
    """Of the normals on a rough patch or an edge, the one that a force meets most squarely."""
    normal = c.vector(pad)
    across = c.add(c.scale(force, -1.0), normal, c.dot(normal, force))
    angle = min(math.atan2(c.norm(across), -c.dot(normal, force)), pad[3])
    return c.add(c.scale(normal, math.cos(angle)), across, math.sin(angle) / (c.norm(across) + 1e-12))


@c.inner_kernel
def _expect(force: c.Vector, rows: Array, target: Array) -> None:
    """Three more measurements, which say that a force is about where its trend leads."""
    size = c.norm(force)
    direction = c.scale(force, 1 / size) if size else (1.0, 0.0, 0.0)
    first, second = c.tangents(direction)
    for a, axis in enumerate((direction, first, second)):
        deviation = (_TURN if a else _GROWTH) * (size + 2.0)
        c.store(rows[:, a], 0, c.scale(axis, 1 / deviation))
        target[a] = c.dot(axis, force) / deviation


@c.inner_kernel
def _velocity(hypothesis: Record, k: int) -> c.Vector:
    newest = hypothesis.frames - 1
    if hypothesis.slid_until[k] < math.inf or newest < 2:
        return 0.0, 0.0, 0.0
    step = c.subtract(point_of(hypothesis, k), c.vector(hypothesis.states[newest - 2, k], POINT))
    return c.scale(step, 1 / (hypothesis.times[newest] - hypothesis.times[newest - 2]))


@c.inner_kernel
def _trend(hypothesis: Record, k: int) -> c.Vector:
    """The rate of a force that glides. One that has jumped will not go on so."""
    newest = hypothesis.frames - 1
    if newest < 2:
        return 0.0, 0.0, 0.0
    force = force_in(hypothesis.states[newest, k])
    change = c.subtract(force, force_in(hypothesis.states[newest - 2, k]))
    jump = c.dot(change, change) / (_GROWTH**2 * c.dot(force, force) + 1e-9)
    return c.scale(change, 1 / ((1 + jump**2) * (hypothesis.times[newest] - hypothesis.times[newest - 2])))
