"""A grasp: any force and moment on one body. It is linear in those six numbers, so it needs no proposals.

Its point is a convention, since no sensor feels where on a link a wrench acts: the middle of the body.
"""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import DIRECTION, HYPOTHESIS, SIZE, Record, add_contact, peak_of
from contact_flow_filter.filter.likelihood import Measurement, per_moment, sensitivities
from contact_flow_filter.filter.model import Model, change_scales, student, turn_scale
from contact_flow_filter.filter.sizes import growth_scale, onset_cost
from contact_flow_filter.filter.systems import BLOCK, Workspace, hold, hold_along, inner, tie
from contact_flow_filter.filter.window import Evidence
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import GRIP, Array

_TRIED = 2  # bodies, in one search
_FIRM = 10.0  # [N] along each axis of its wrench: a hand is not as strong as a collision
_SPREAD = math.sqrt(2 / 5)  # a wrench turns along five axes, as far in all as a force does along two


class Grips(NamedTuple):
    """The bodies that can be grasped. The base is none: a wrench on it alone is the base sensor's fault."""

    faces: Array
    """The nearest to each point."""
    points: Array
    spreads: Array
    """The mean and the covariance of each body's surface."""


def grips_of(surface: Surface) -> Grips:
    faces, points, spreads = [], [], []
    for start, end in zip(surface.starts[1:], surface.starts[2:], strict=False):
        if end > start:
            centres = surface.centres[start:end].astype(float)
            points.append(centres.mean(axis=0))
            spreads.append(np.cov(centres.T, bias=True) + 1e-6 * np.eye(3))
            faces.append(start + np.linalg.norm(centres - points[-1], axis=1).argmin())
    return Grips(np.array(faces, np.int64), np.reshape(points, (-1, 3)), np.reshape(spreads, (-1, 3, 3)))


@c.kernel
def with_grasps(base: Array, measurement: Measurement, grips: Grips, bodies: Array, force: float) -> Array:
    """`base` with a grasp added, on each of the bodies where one best explains what `base` leaves."""
    channels, evidences = len(measurement.residual), np.empty(len(grips.faces))
    rows, gram, wrench = np.empty((BLOCK + 1, channels)), np.empty((BLOCK, BLOCK)), np.empty(BLOCK)
    for n, face in enumerate(grips.faces):
        maps, point = measurement.maps[bodies[face]], c.vector(grips.points[n])
        for j in range(channels):
            c.store(rows[:, j], 0, sensitivities(maps, j, point, point)[1])
            c.store(rows[:, j], 3, c.scale(per_moment(maps, j), GRIP))
            rows[BLOCK, j] = measurement.residual[j]
        for a in range(BLOCK):
            wrench[a] = inner(rows, a, BLOCK)
            for b in range(a + 1):
                gram[a, b] = inner(rows, a, b) + (a == b) / force**2
        evidences[n] = c.solve(gram, wrench, BLOCK) / 2
        for a in range(BLOCK):
            evidences[n] += math.log(gram[a, a])
    spawned = np.empty(min(_TRIED, len(evidences)), HYPOTHESIS)
    for row in range(len(spawned)):
        n, k = int(evidences.argmax()), base[0].count
        spawned[row], evidences[n] = base[0], -math.inf
        add_contact(spawned[row], grips.faces[n], c.vector(grips.points[n]), (0.0, 0.0, 1.0))
        spawned[row].grasps[k] = 1
        for a in range(3):
            c.store(spawned[row].spreads[k, a], 0, c.vector(grips.spreads[n, a]))
    return spawned


@c.inner_kernel
def grasp_cost(
    hypothesis: Record, k: int, evidence: Evidence, surface: Surface, model: Model, work: Workspace
) -> float:
    """Its prior, which also goes into the frames' systems. It begins and changes as a push does."""
    size, at, states = BLOCK * hypothesis.count, BLOCK * k, hypothesis.states
    for j in range(hypothesis.count):
        if j != k and surface.bodies[hypothesis.faces[j]] == surface.bodies[hypothesis.faces[k]]:
            return math.inf  # all that touches its body is part of it
    (top, peak), variance = peak_of(hypothesis, k), _FIRM**2
    cost, precision = student(peak**2, variance, BLOCK + model.light_tail)
    cost += BLOCK / 2 * math.log(variance) - math.log(model.grasp_odds / (len(surface.starts) - 2))
    for a in range(BLOCK):
        hold(work.systems[top], size, size + at + a, _part(states[top, k], a), precision)

    (least, share), first, axis = change_scales(peak, model), states[0, k, SIZE], work.bases[0, k]
    term, precision = onset_cost(first, peak, model)
    for a in range(BLOCK):
        axis[a] = states[0, k, DIRECTION + a]
    hold_along(work.systems[0], size, size + at, axis, first, precision)
    cost += term
    for i in range(1, hypothesis.frames):
        larger = share * max(states[i - 1, k, SIZE], states[i, k, SIZE])
        growth = growth_scale(hypothesis, i, k, peak, evidence, model)
        turn = _SPREAD * turn_scale(evidence.changes[i, 1], model) * larger + least
        cost += _change(hypothesis, i, k, growth, turn, model, work)
    return cost


@c.inner_kernel
def _change(
    hypothesis: Record, i: int, k: int, growth: float, turn: float, model: Model, work: Workspace
) -> float:
    """The cost of a wrench's change since frame i - 1, with one scale along it and another across it."""
    size, at, axis = BLOCK * hypothesis.count, BLOCK * k, work.bases[i, k]
    before, now, length, along, square = hypothesis.states[i - 1, k], hypothesis.states[i, k], 1e-18, 0.0, 0.0
    for a in range(BLOCK):
        axis[a] = _part(now, a) + _part(before, a)
        length += axis[a] ** 2
    for a in range(BLOCK):
        axis[a], change = axis[a] / math.sqrt(length), _part(now, a) - _part(before, a)
        along, square = along + axis[a] * change, square + change**2
    cost, lengthwise = student(along**2, growth**2, 1 + model.jump_tail)
    term, crosswise = student(max(square - along**2, 0.0), turn**2, BLOCK - 1 + model.jump_tail)
    for a in range(BLOCK):
        tie(work.systems[i], size, at + a, _part(now, a) - _part(before, a), crosswise)
        for b in range(BLOCK):
            work.systems[i, at + a, size + at + b] -= (lengthwise - crosswise) * axis[a] * axis[b]
    hold_along(work.systems[i], size, size + at, axis, along, lengthwise - crosswise)
    hold_along(work.systems[i], size, at, axis, -along, lengthwise - crosswise)
    return cost + term + math.log(growth) + (BLOCK - 1) * math.log(turn)


@c.inner_kernel
def shift_grasp(state: Array, step: Array, share: float) -> None:
    square = 0.0
    for a in range(BLOCK):  # the direction keeps a trace of itself, should the size be zero
        state[DIRECTION + a] = (state[SIZE] + 1e-9) * state[DIRECTION + a] + share * step[a]
        square += state[DIRECTION + a] ** 2
    state[SIZE] = math.sqrt(square)
    for a in range(BLOCK):
        state[DIRECTION + a] /= state[SIZE]


@c.inner_kernel
def _part(state: Array, a: int) -> float:
    return float(state[SIZE] * state[DIRECTION + a])
