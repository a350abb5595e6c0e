"""Between rounds: the chosen contacts at each joint sample, with forces of their own."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.cones import CONES, fit_forces
from contact_flow_filter.filter.hypothesis import DIRECTION, POINT, SIZE, TWIST, Record, point_of, reading_of
from contact_flow_filter.filter.lead import LAG
from contact_flow_filter.filter.likelihood import body_maps, per_moment, sensitivities
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import Chain, body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import GRIP, Array

_GROWTH, _TURN = 0.3, 0.07  # shares of a force by which it may grow and turn from one frame to the next

POSITION, FORCE, NORMAL, MOMENT = 0, 3, 6, 9
"""Where each part starts in a row of the table that `follow` returns."""

Constants = tuple[Array, Array, Channels, Array, Array, Array, float, Array]


def constants(chain: Chain, channels: Channels, surface: Surface, friction: float) -> Constants:
    """For `follow`. Each array adds to a call's time, so it gets no more of the surface than it needs."""
    return *chain, channels, surface.bodies, surface.pads, surface.normals, friction, np.zeros(1, CONES)


@c.kernel
def explain(
    chosen: Array, channels: Channels, poses: Array, bodies: Array, frame: Record
) -> tuple[Array, Array, float, float]:
    """Each contact's effect in the newest frame; the error they leave; its chi-square, and all."""
    hypothesis, maps, size = chosen[0], body_maps(channels, poses), len(frame.residual)
    effects, error = np.empty((hypothesis.count, size)), frame.residual.copy()
    factor = frame.sensor + frame.model
    c.cholesky(factor, size)
    for k in range(hypothesis.count):
        state, own = hypothesis.states[hypothesis.frames - 1, k], maps[bodies[hypothesis.faces[k]]]
        for i in range(size):
            effects[k, i] = reading_of(state, own, i)
            error[i] -= effects[k, i]
    return effects, error, c.whiten(factor, error.copy(), size), c.whiten(factor, frame.residual.copy(), size)


@c.kernel
def follow(
    chosen: Array, error: Array, fixed: Constants, time: float, position: Array, lagged: Array,
    residual: Array, sensor: Array, model: Array, correlation_time: float,
) -> tuple[Array, float]:  # fmt: skip
    """A table of the contacts in the root link, and the chi-square that their forces leave.

    `error` is what they left of the newest frame; it is taken to last.
    """
    placements, twists, channels, bodies, pads, normals, friction, cones = fixed
    hypothesis, work, size = chosen[0], cones[0], len(residual)
    count, since = hypothesis.count, time - hypothesis.times[hypothesis.frames - 1]
    vectors = count + hypothesis.grasps[:count].sum()  # each force, and after a grasp's its moment over GRIP
    maps, factor = body_maps(channels, body_poses(placements, twists, lagged)), sensor + model
    effects, target = np.zeros((3 * vectors, size + 3 * vectors)), np.zeros(size + 3 * vectors)
    for i in range(size):
        target[i] = residual[i] - error[i]
    c.cholesky(factor, size)
    c.whiten(factor, target, size)
    n = 0
    for k in range(count):
        face, point = hypothesis.faces[k], c.add(point_of(hypothesis, k), _velocity(hypothesis, k), since)
        own = maps[bodies[face]]
        for part in range(DIRECTION, SIZE if hypothesis.grasps[k] else TWIST, 3):
            rows = effects[3 * n : 3 * n + 3]
            for i in range(size):
                by_force, by_twist = sensitivities(own, i, point, point)[1], c.scale(per_moment(own, i), GRIP)
                c.store(rows[:, i], 0, by_force if part == DIRECTION else by_twist)
            for a in range(3):
                c.whiten(factor, rows[a], size)
            newest = hypothesis.states[hypothesis.frames - 1, k]
            before = c.add(c.scale(c.vector(newest, part), newest[SIZE]), _trend(hypothesis, k, part), since)
            _expect(before, abs(newest[SIZE]), rows[:, size + 3 * n :], target[size + 3 * n :])
            c.store(work.normals[n], 0, _met_normal(pads[face], before))
            work.frictions[n], n = math.inf if hypothesis.grasps[k] else friction, n + 1
    fitted = np.empty(3 * vectors)
    misfit = fit_forces(effects, target, vectors, fitted, work)
    poses = body_poses(placements, twists, position)
    return _table(hypothesis, fitted, poses, bodies, normals, since, LAG * correlation_time), misfit


@c.kernel
def _table(
    hypothesis: Record, fitted: Array, poses: Array, bodies: Array, normals: Array, since: float, lag: float
) -> Array:
    """`since` has passed since the newest frame, and the residual lags by `lag` [s]."""
    table, n = np.empty((hypothesis.count, MOMENT + 3)), 0
    for k in range(hypothesis.count):
        face = hypothesis.faces[k]
        pose, point = poses[bodies[face]], point_of(hypothesis, k)
        force = c.add(c.vector(fitted, 3 * n), _trend(hypothesis, k, DIRECTION), lag)
        n += hypothesis.grasps[k]
        twist = c.add(c.vector(fitted, 3 * n), _trend(hypothesis, k, TWIST), lag)
        n += 1
        c.store(table[k], POSITION, c.to_root(pose, c.add(point, _velocity(hypothesis, k), since + lag)))
        c.store(table[k], FORCE, c.rotate(pose, force))
        c.store(table[k], NORMAL, c.rotate(pose, c.vector(normals[face])))
        c.store(table[k], MOMENT, c.rotate(pose, c.scale(twist, GRIP * hypothesis.grasps[k])))
    return table


@c.inner_kernel
def _met_normal(pad: Array, force: c.Vector) -> c.Vector:
    """Of the normals on a rough patch or an edge, the one that a force meets most squarely."""
    normal = c.vector(pad)
    across = c.add(c.scale(force, -1.0), normal, c.dot(normal, force))
    angle = min(math.atan2(c.norm(across), -c.dot(normal, force)), pad[3])
    return c.add(c.scale(normal, math.cos(angle)), across, math.sin(angle) / (c.norm(across) + 1e-12))


@c.inner_kernel
def _expect(force: c.Vector, strength: float, rows: Array, target: Array) -> None:
    """Three more measurements, which say that a force is about where its trend leads."""
    size = c.norm(force)
    direction = c.scale(force, 1 / size) if size else (1.0, 0.0, 0.0)
    first, second = c.tangents(direction)
    for a, axis in enumerate((direction, first, second)):
        deviation = (_TURN if a else _GROWTH) * (max(size, strength) + 2.0)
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
def _trend(hypothesis: Record, k: int, part: int) -> c.Vector:
    """The rate of a force, or a twist, that glides. One that has jumped will not go on so."""
    newest = hypothesis.frames - 1
    if newest < 2:
        return 0.0, 0.0, 0.0
    now, before = hypothesis.states[newest, k], hypothesis.states[newest - 2, k]
    change = c.add(c.scale(c.vector(now, part), now[SIZE]), c.vector(before, part), -before[SIZE])
    jump = c.dot(change, change) / ((_GROWTH * now[SIZE]) ** 2 + 1e-9)
    return c.scale(change, 1 / ((1 + jump**2) * (hypothesis.times[newest] - hypothesis.times[newest - 2])))
