"""Fitting hypotheses to a window by Gauss-Newton steps, and weighing them by Laplace's method."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.grasps import shift_grasp
from contact_flow_filter.filter.hypothesis import DIRECTION, HYPOTHESIS, POINT, SIZE, STATE, Record, point_of
from contact_flow_filter.filter.model import Model
from contact_flow_filter.filter.posterior import choose_bases, innovation, linearise
from contact_flow_filter.filter.systems import BLOCK, GROWTH, STEP, TURN, Workspace, inner
from contact_flow_filter.filter.window import Evidence
from contact_flow_filter.robot.surface import SPACING, Surface, nearest_face, walk
from contact_flow_filter.values import Array

_ITERATIONS = 6  # at most, in one round
_CONVERGED = 0.5  # [nat] that a further step would gain
_LIGHTER = 0.2  # of its distance below the best, that a light hypothesis may leave to gain as well
_FIRST_GAIN = 2.0  # [nat] at most, at the first step: far from its mode, a heavy tail hides the gain
_OVERSHOOT = 3.0  # [nat] by which a step may raise the cost, as the scales and the face change with it


@c.kernel
def fit_all(hypotheses: Array, evidence: Evidence, surface: Surface, model: Model, work: Workspace) -> None:
    best, before = -math.inf, np.empty(1, HYPOTHESIS)
    for row in range(len(hypotheses)):
        hypothesis, reach, least = hypotheses[row], 1.0, math.inf
        _align(hypothesis, evidence, surface, model, work)
        for iteration in range(_ITERATIONS):
            cost = linearise(hypothesis, evidence, surface, model, work)
            if cost > least + _OVERSHOOT:  # the step went too far: go back, and take less of it
                hypotheses[row], reach = before[0], reach / 3
                cost = linearise(hypothesis, evidence, surface, model, work)
            before[0], least = hypothesis, cost
            gain, log_determinant = _solve(hypothesis, work)
            hypothesis.weight = -cost - log_determinant / 2
            enough = _CONVERGED + _LIGHTER * max(best - hypothesis.weight, 0.0)
            enough = enough if iteration else min(enough, _FIRST_GAIN)
            hypothesis.weight += min(gain, enough)
            if gain < enough or iteration + 1 < _ITERATIONS:  # no long step goes unchecked
                _advance(hypothesis, reach, surface, model, work)
            if gain < enough:
                break
        _marginals(hypothesis, model, work)
        if not math.isfinite(hypothesis.weight + gain):
            hypothesis.weight = -math.inf
        best = max(best, hypothesis.weight)


@c.kernel
def _align(hypothesis: Record, evidence: Evidence, surface: Surface, model: Model, work: Workspace) -> None:
    """Start each frame from the nearest that was fitted, and where that is another, with forces that suit it.

    Else a force that has jumped would never leave the local minimum in which its frame is an outlier.
    """
    past, known, nearest = hypothesis.states.copy(), hypothesis.times[: hypothesis.frames].copy(), 0
    hypothesis.frames = len(evidence.times)
    for i, time in enumerate(evidence.times):
        while nearest + 1 < len(known) and abs(known[nearest + 1] - time) < abs(known[nearest] - time):
            nearest += 1
        hypothesis.times[i] = known[nearest]
        for k in range(hypothesis.count):
            for a in range(STATE):
                hypothesis.states[i, k, a] = past[nearest, k, a]
    choose_bases(hypothesis, work)
    for i, time in enumerate(evidence.times):
        ended = False
        for k in range(hypothesis.count):
            if i >= hypothesis.frames - hypothesis.ending[k]:
                hypothesis.states[i, k, SIZE], ended = 0.0, True
        for free in (1, 3):  # the sizes; and the directions too, if that was not enough
            if hypothesis.times[i] != time or ended or (hypothesis.fresh and free == 1):
                misfit = innovation(hypothesis, i, evidence, surface, work)
                if free == 1 or misfit > 2 * (model.light_tail + evidence.targets.shape[1]):
                    _fit_forces(hypothesis, i, free, model, work)
        hypothesis.times[i] = time
    hypothesis.fresh, hypothesis.ending[:] = 0, 0


@c.inner_kernel
def _fit_forces(hypothesis: Record, i: int, free: int, model: Model, work: Workspace) -> None:
    """Least squares in frame i, whose Jacobian is at hand: grasps, and each push's last `free` unknowns."""
    size, matrix, values, steps = BLOCK * hypothesis.count, work.systems[0], work.steps[0], work.steps[1]
    rows, count = work.rows, 0
    for k in range(hypothesis.count):
        for a in range(0 if hypothesis.grasps[k] else BLOCK - free, BLOCK):
            rows[count] = size + BLOCK * k + a
            values[count] = inner(work.jacobian, rows[count], 2 * size)
            for b in range(count + 1):
                matrix[count, b] = inner(work.jacobian, rows[count], rows[b])
            scale = model.force if hypothesis.grasps[k] or a == GROWTH else model.slant
            matrix[count, count] += 1e12 if i >= hypothesis.frames - hypothesis.ending[k] else 1 / scale**2
            count += 1
    c.solve(matrix, values, count)
    steps[:] = 0.0
    for b in range(count):
        steps[rows[b] - size] = values[b]
    for k in range(hypothesis.count):
        _shift(hypothesis, i, k, steps[BLOCK * k :], work.bases[i, k], 1.0)
        hypothesis.states[i, k, SIZE] = max(hypothesis.states[i, k, SIZE], 0.0)


@c.inner_kernel
def _shift(hypothesis: Record, i: int, k: int, step: Array, axes: Array, share: float) -> None:
    state = hypothesis.states[i, k]
    if hypothesis.grasps[k]:
        shift_grasp(state, step, share)
        return
    c.store(state, POINT, c.add(c.vector(state, POINT), c.vector(step, STEP), share))
    direction = c.add(c.vector(state, DIRECTION), c.vector(axes), step[TURN] * share)
    direction = c.add(direction, c.vector(axes, 3), step[TURN + 1] * share)
    c.store(state, DIRECTION, c.scale(direction, 1 / c.norm(direction)))
    state[SIZE] += step[GROWTH] * share


@c.kernel
def _solve(hypothesis: Record, work: Workspace) -> tuple[float, float]:
    """Eliminate the frames, oldest first, and substitute back. Returns the gain and the log-determinant."""
    size, frames, systems, steps = BLOCK * hypothesis.count, hypothesis.frames, work.systems, work.steps
    last, gain, log_determinant = 2 * size, 0.0, 0.0
    systems[frames, :size, : last + 1] = 0.0
    for i in range(1, frames + 1):
        system, before, determinant = systems[i], systems[i - 1], 1.0
        for a in range(size):
            system[a, last] += before[size + a, last]
            for b in range(a, size):
                system[a, b] += before[size + a, size + b]
        for at in range(0, size, 3):  # three pivots at a time, for speed
            for j in range(at, at + 3):
                pivot = system[j, j] = max(system[j, j], 1e-9)
                gain += system[j, last] ** 2 / (2 * pivot)
                determinant *= pivot
                for a in range(j + 1, at + 3):
                    _subtract(system[a, a : last + 1], system[j, a : last + 1], system[j, a] / pivot)
            _eliminate(system, at, last if i < frames else size, last)
        log_determinant += math.log(determinant)
    steps[frames] = 0.0
    for i in range(frames, 0, -1):
        for j in range(size - 1, -1, -1):
            total = systems[i, j, last]
            for b in range(size):
                total -= systems[i, j, size + b] * steps[i, b]
            for b in range(j + 1, size):
                total -= systems[i, j, b] * steps[i - 1, b]
            steps[i - 1, j] = total / systems[i, j, j]
    return gain, log_determinant


@c.inner_kernel
def _subtract(row: Array, other: Array, times: float) -> None:
    for b in range(len(row)):
        row[b] -= times * other[b]


@c.inner_kernel
def _eliminate(system: Array, at: int, rows: int, last: int) -> None:
    """The three unknowns from `at`, whose own rows are triangular, from the rows below them."""
    inverses = 1 / system[at, at], 1 / system[at + 1, at + 1], 1 / system[at + 2, at + 2]
    for a in range(at + 3, rows, 3):
        first = _times(c.vector(system[:, a], at), inverses)
        second = _times(c.vector(system[:, a + 1], at), inverses)
        third = _times(c.vector(system[:, a + 2], at), inverses)
        block = system[:, a : last + 1]
        for b in range(block.shape[1]):
            column = c.vector(block[:, b], at)
            block[a, b] -= c.dot(first, column)
            block[a + 1, b] -= c.dot(second, column)
            block[a + 2, b] -= c.dot(third, column)


@c.inner_kernel
def _times(a: c.Vector, b: c.Vector) -> c.Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@c.inner_kernel
def _advance(hypothesis: Record, reach: float, surface: Surface, model: Model, work: Workspace) -> None:
    """Take the step, or as much of it as the linearisation holds for."""
    longest = 1.0
    for k in range(hypothesis.count):
        if hypothesis.grasps[k]:
            continue
        step = work.steps[hypothesis.frames - 1, BLOCK * k :]
        size = hypothesis.states[hypothesis.frames - 1, k, SIZE]
        turn = math.hypot(step[TURN], step[TURN + 1])
        longest = max(
            longest,
            c.norm(c.vector(step, STEP)) / (2 * model.width),
            turn / (2 * model.slant),
            abs(step[GROWTH]) / max(model.force, size / 2),
        )
    for k in range(hypothesis.count):
        for i in range(hypothesis.frames):
            _shift(hypothesis, i, k, work.steps[i, BLOCK * k :], work.bases[i, k], reach / longest)
        point = point_of(hypothesis, k)
        if not hypothesis.grasps[k] and math.isfinite(c.norm(point)):
            hypothesis.faces[k] = _move(surface, hypothesis.faces[k], point)
        offset = c.subtract(c.vector(hypothesis.centres[k]), point)
        c.store(
            hypothesis.centres[k], 0, c.add(point, offset, min(model.width / (c.norm(offset) + 1e-12), 1.0))
        )


@c.inner_kernel
def _move(surface: Surface, face: int, point: c.Vector) -> int:
    """Along the surface; across a gap or a groove only if that ends far nearer."""
    face = walk(surface, face, point)
    distance = c.squared_distance(c.vector(surface.centres[face]), point)
    if distance > SPACING**2:
        other = nearest_face(surface, surface.bodies[face], point)
        if c.squared_distance(c.vector(surface.centres[other]), point) < distance / 2:
            return other
    return face


@c.inner_kernel
def _marginals(hypothesis: Record, model: Model, work: Workspace) -> None:
    """Each push's newest point's covariance, and the odds of each contact's size against none at all."""
    size, newest = BLOCK * hypothesis.count, hypothesis.frames - 1
    factor, root = work.systems[newest + 1], work.systems[0]
    for a in range(size):  # row a of `root` is row a of a square root of the covariance
        for j in range(size):
            total = 1.0 * (j == a)
            for b in range(a, j):
                total -= factor[b, j] / math.sqrt(factor[b, b]) * root[a, b]
            root[a, j] = total / math.sqrt(factor[j, j])
    for k in range(hypothesis.count):
        at, state, variance = BLOCK * k, hypothesis.states[newest, k], 0.0
        if hypothesis.grasps[k]:
            for a in range(BLOCK):
                for b in range(BLOCK):
                    variance += (
                        state[DIRECTION + a] * state[DIRECTION + b] * inner(root[:, :size], at + a, at + b)
                    )
        else:
            for a in range(3):
                for b in range(3):
                    hypothesis.spreads[k, a, b] = inner(root[:, :size], at + a, at + b)
            variance = inner(root[:, :size], at + GROWTH, at + GROWTH)
        square = max(hypothesis.states[newest, k, SIZE], 0.0) ** 2 / variance
        dead = model.death_odds * math.exp(-square / 2) / math.sqrt(2 * math.pi * variance)
        fall = 0.0
        for i in range(newest):
            fall = max(fall, hypothesis.states[i, k, SIZE] - hypothesis.states[newest, k, SIZE])
        hypothesis.existence[k] = 1 / (1 + dead * fall)
        hypothesis.weight += math.log1p(dead * fall)
