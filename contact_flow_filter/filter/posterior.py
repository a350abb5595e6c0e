"""The cost of a hypothesis, minus the log of its prior times its likelihood, and its normal equations.

A contact has six unknowns in each frame: its point's step, two turns of its force, and the change in its
size. Each frame's terms involve only that frame and the one before, so each has a system of its own: the
upper triangle over the earlier frame's unknowns, its own, and last the right-hand side.
"""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import (
    DIRECTION,
    MAX_CONTACTS,
    POINT,
    SIZE,
    Record,
    force_in,
    point_of,
)
from contact_flow_filter.filter.likelihood import sensitivities
from contact_flow_filter.filter.model import Model, slant_cost, student
from contact_flow_filter.filter.window import FRAMES, Evidence
from contact_flow_filter.robot.surface import FACE_AREA, SPACING, Surface, onto_face
from contact_flow_filter.values import Array

STEP, TURN, GROWTH, BLOCK = 0, 3, 5, 6
"""Where each part starts among a contact's unknowns."""
_RIGID = 1e-5  # [m] stands for zero, as the step of a point that sticks
_FAINTEST = 0.5  # [N] the least peak: a contact gains nothing by being fainter still


class Workspace(NamedTuple):
    systems: Array
    """One for each frame, and one for the newest frame's marginal."""
    jacobian: Array
    """A row for each unknown of a system, then the innovation."""
    bases: Array
    """The two axes along which each force turns; (frames, contacts, 6)."""
    steps: Array
    ties: Array
    """The precision that ties each unknown to its like in the frame before."""


def workspace(channels: int) -> Workspace:
    size = BLOCK * MAX_CONTACTS
    return Workspace(
        np.zeros((FRAMES + 1, 2 * size + 1, 2 * size + 1)),
        np.zeros((2 * size + 1, channels)),
        np.zeros((FRAMES, MAX_CONTACTS, 6)),
        np.zeros((FRAMES + 1, size)),
        np.zeros((FRAMES + 1, size)),
    )


@c.kernel
def linearise(
    hypothesis: Record, evidence: Evidence, surface: Surface, model: Model, work: Workspace
) -> float:
    """Fill the frames' systems, and return the cost."""
    cost = -hypothesis.count * math.log(model.birth_odds)
    choose_bases(hypothesis, work)
    for i in range(hypothesis.frames):
        cost += _measurement(hypothesis, i, evidence, surface, model, work)
    for k in range(hypothesis.count):
        cost += _process(hypothesis, k, evidence, model, work)
        cost += _place(hypothesis, k, surface, model, work) + _force(hypothesis, k, surface, model, work)
        for j in range(k):
            together = c.squared_distance(point_of(hypothesis, j), point_of(hypothesis, k)) < model.apart**2
            if together and surface.bodies[hypothesis.faces[j]] == surface.bodies[hypothesis.faces[k]]:
                cost = math.inf
    return cost


@c.inner_kernel
def choose_bases(hypothesis: Record, work: Workspace) -> None:
    """Each frame's axes are the next one's, turned as little as may be."""
    for k in range(hypothesis.count):
        first = c.tangents(c.vector(hypothesis.states[hypothesis.frames - 1, k], DIRECTION))[0]
        for i in range(hypothesis.frames - 1, -1, -1):
            direction = c.vector(hypothesis.states[i, k], DIRECTION)
            first = c.add(first, direction, -c.dot(first, direction))
            first = c.scale(first, 1 / (c.norm(first) + 1e-12))
            c.store(work.bases[i, k], 0, first)
            c.store(work.bases[i, k], 3, c.cross(direction, first))


@c.inner_kernel
def innovation(hypothesis: Record, i: int, evidence: Evidence, surface: Surface, work: Workspace) -> float:
    """Fill the Jacobian for frame i, and return its chi-square."""
    size, channels, jacobian = BLOCK * hypothesis.count, evidence.targets.shape[1], work.jacobian
    for j in range(channels):
        jacobian[2 * size, j] = evidence.targets[i, j]
    for side in range(2):
        frame = max(i - 1 + side, 0)
        for k in range(hypothesis.count):
            state, at = hypothesis.states[frame, k], side * size + BLOCK * k
            maps = evidence.maps[i, side, surface.bodies[hypothesis.faces[k]]]
            point, force, direction = c.vector(state, POINT), force_in(state), c.vector(state, DIRECTION)
            first, second = c.vector(work.bases[frame, k]), c.vector(work.bases[frame, k], 3)
            for j in range(channels):
                by_point, by_force = sensitivities(maps, j, point, force)
                jacobian[at, j], jacobian[at + 1, j], jacobian[at + 2, j] = by_point
                jacobian[at + TURN, j] = state[SIZE] * c.dot(by_force, first)
                jacobian[at + TURN + 1, j] = state[SIZE] * c.dot(by_force, second)
                jacobian[at + GROWTH, j] = c.dot(by_force, direction)
                jacobian[2 * size, j] -= c.dot(by_force, force)
    return inner(jacobian, 2 * size, 2 * size)


@c.inner_kernel
def inner(rows: Array, a: int, b: int) -> float:
    total = 0.0
    for j in range(rows.shape[1]):
        total += rows[a, j] * rows[b, j]
    return total


@c.inner_kernel
def _measurement(
    hypothesis: Record, i: int, evidence: Evidence, surface: Surface, model: Model, work: Workspace
) -> float:
    hypothesis.misfit = innovation(hypothesis, i, evidence, surface, work)
    cost, precision = student(hypothesis.misfit, 1.0, model.error_tail)
    last, system = 2 * BLOCK * hypothesis.count, work.systems[i]
    for a in range(last):
        for b in range(a, last + 1):
            system[a, b] = precision * inner(work.jacobian, a, b)
    return cost


@c.inner_kernel
def _process(hypothesis: Record, k: int, evidence: Evidence, model: Model, work: Workspace) -> float:
    """How a contact changes from frame to frame. Forces change about as fast as the residual usually does."""
    size, at, slid_until = BLOCK * hypothesis.count, BLOCK * k, hypothesis.slid_until[k]
    switches = (slid_until > evidence.times[0]) + (evidence.times[0] < slid_until < math.inf)
    cost = -switches * math.log(model.slide_odds)
    first, (top, peak), turning = hypothesis.states[0, k, SIZE], _peak(hypothesis, k), 0.0
    # Changes grow with the force only so far, or a huge one along a joint's axis would explain any wobble.
    least, share = model.least_change * peak, 1 / math.hypot(1.0, peak / model.heavy_force)
    term, precision = student(first**2, least**2, 1 + model.jump_tail)
    # The scale follows the peak, so the term has no slope where the first size is that peak.
    _hold(work.systems[0], size, size + at + GROWTH, first, precision * (1 - first / peak) ** 2)
    cost += term
    for i in range(1, hypothesis.frames):
        before, now = hypothesis.states[i - 1, k], hypothesis.states[i, k]
        period = evidence.times[i] - evidence.times[i - 1]

        step = c.subtract(c.vector(now, POINT), c.vector(before, POINT))
        scale = model.slide_speed * period if evidence.times[i - 1] < slid_until else _RIGID
        term, precision = student(c.dot(step, step), scale**2, model.light_tail)
        cost += term + 3 * math.log(scale)
        for a in range(3):
            _tie(work, i, size, at + STEP + a, step[a], precision)

        turn = c.subtract(c.vector(now, DIRECTION), c.vector(before, DIRECTION))
        scale = share * min(evidence.changes[i, 1], model.slant)
        term, precision = student(c.dot(turn, turn), scale**2, 2 + model.jump_tail)
        cost, turning = cost + term + 2 * math.log(scale), turning + precision * c.dot(turn, turn)
        for a in range(2):
            axis = c.add(c.vector(work.bases[i - 1, k], 3 * a), c.vector(work.bases[i, k], 3 * a))
            _tie(work, i, size, at + TURN + a, c.dot(turn, axis) / 2, precision)

        larger = max(abs(now[SIZE]), abs(before[SIZE]))
        scale = min(math.hypot(evidence.changes[i, 0], evidence.changes[i, 1]), 1.0) * share * larger + least
        term, precision = student((now[SIZE] - before[SIZE]) ** 2, scale**2, 1 + model.jump_tail)
        cost += term + math.log(scale)
        _tie(work, i, size, at + GROWTH, now[SIZE] - before[SIZE], precision)
    # A greater peak narrows the turns, and the step must know that.
    _hold(work.systems[top], size, size + at + GROWTH, peak, turning * (1 - share**2) / peak**2)
    return cost


@c.inner_kernel
def _place(hypothesis: Record, k: int, surface: Surface, model: Model, work: Workspace) -> float:
    """The newest point is anywhere on the surface, or now and then off it, as on a cover or a cable."""
    size, newest, face = BLOCK * hypothesis.count, hypothesis.frames - 1, hypothesis.faces[k]
    system, at = work.systems[newest], size + BLOCK * k + STEP
    point, normal = c.vector(hypothesis.states[newest, k], POINT), c.vector(surface.pads[face])
    height = c.dot(c.subtract(point, c.vector(surface.centres[face])), normal)
    beyond = c.subtract(point, onto_face(surface, face, point))  # the link's end
    beyond = c.add(beyond, normal, -c.dot(beyond, normal))
    scale = model.mesh_error + SPACING * min(surface.pads[face, 3], 1.0) / 2
    tail = 1 + model.jump_tail if height > 0 else model.light_tail
    cost, precision = student(height**2 + c.dot(beyond, beyond), scale**2, tail)
    _pull(system, size, at, normal, height, precision)
    if c.norm(beyond) > SPACING / 2:
        _pull(system, size, at, c.scale(beyond, 1 / c.norm(beyond)), c.norm(beyond), precision)
    # This keeps the component to its own patch. The prior is flat there, so it adds no cost.
    for axis in c.tangents(normal):
        offset = c.dot(c.subtract(point, c.vector(hypothesis.centres[k])), axis)
        _pull(system, size, at, axis, offset, 1 / model.width**2)
    return cost + math.log(scale * FACE_AREA * len(surface.bodies) / (2 * math.pi))


@c.inner_kernel
def _force(hypothesis: Record, k: int, surface: Surface, model: Model, work: Workspace) -> float:
    """The force pushes, its peak is log-normal, and its newest direction is near the inward normal."""
    size, at, newest = BLOCK * hypothesis.count, BLOCK * (hypothesis.count + k), hypothesis.frames - 1
    pad, direction = surface.pads[hypothesis.faces[k]], c.vector(hypothesis.states[newest, k], DIRECTION)
    cost, precision = slant_cost(surface, hypothesis.faces[k], direction, model)
    for a in range(2):
        slant = c.dot(c.vector(pad), c.vector(work.bases[newest, k], 3 * a))
        _hold(work.systems[newest], size, at + TURN + a, slant, precision)
    top, peak = _peak(hypothesis, k)
    for i in range(hypothesis.frames):
        force, least = hypothesis.states[i, k, SIZE], model.least_change * peak
        if force < 0:
            cost += (force / least) ** 2 / 2
            _hold(work.systems[i], size, at + GROWTH, force, 1 / least**2)
    excess = math.log(peak / model.force)
    heavy = peak / model.heavy_force
    _hold(work.systems[top], size, at + GROWTH, (excess + heavy) / (1 + heavy) * peak, (1 + heavy) / peak**2)
    return cost + excess**2 / 2 + heavy + math.log(peak)


@c.inner_kernel
def _peak(hypothesis: Record, k: int) -> tuple[int, float]:
    """The frame in which a force is largest, and its size there."""
    top = 0
    for i in range(hypothesis.frames):
        top = i if hypothesis.states[i, k, SIZE] > hypothesis.states[top, k, SIZE] else top
    return top, max(hypothesis.states[top, k, SIZE], _FAINTEST)


@c.inner_kernel
def _hold(system: Array, size: int, at: int, excess: float, precision: float) -> None:
    """Add the term that one unknown should undo `excess`."""
    system[at, at] += precision
    system[at, 2 * size] -= precision * excess


@c.inner_kernel
def _tie(work: Workspace, i: int, size: int, at: int, excess: float, precision: float) -> None:
    """The same for the difference of an unknown from its like in the frame before."""
    system, work.ties[i, at] = work.systems[i], precision
    _hold(system, size, size + at, excess, precision)
    _hold(system, size, at, -excess, precision)
    system[at, size + at] -= precision


@c.inner_kernel
def _pull(system: Array, size: int, at: int, axis: c.Vector, excess: float, precision: float) -> None:
    """The same for a point's step along a unit `axis`."""
    for a in range(3):
        system[at + a, 2 * size] -= precision * excess * axis[a]
        for b in range(a, 3):
            system[at + a, at + b] += precision * axis[a] * axis[b]
