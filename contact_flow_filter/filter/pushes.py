"""The prior of a push: a force into the surface, at a point that sticks or slides."""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import DIRECTION, POINT, SIZE, Record, peak_of
from contact_flow_filter.filter.model import Model, change_scales, slant_cost, student, turn_scale
from contact_flow_filter.filter.sizes import LIGHT, growth_scale, onset_cost
from contact_flow_filter.filter.systems import BLOCK, GROWTH, STEP, TURN, Workspace, hold, pull, tie
from contact_flow_filter.filter.window import Evidence
from contact_flow_filter.robot.surface import FACE_AREA, SPACING, Surface, onto_face

_RIGID = 1e-5  # [m] stands for zero, as the step of a point that sticks


@c.inner_kernel
def push_cost(
    hypothesis: Record, k: int, evidence: Evidence, surface: Surface, model: Model, work: Workspace
) -> float:
    """Also adds its terms to the frames' systems."""
    cost = _process(hypothesis, k, evidence, model, work)
    return cost + _place(hypothesis, k, surface, model, work) + _force(hypothesis, k, surface, model, work)


@c.inner_kernel
def _process(hypothesis: Record, k: int, evidence: Evidence, model: Model, work: Workspace) -> float:
    """How a contact changes from frame to frame. Forces change about as fast as the residual usually does."""
    size, at, slid_until = BLOCK * hypothesis.count, BLOCK * k, hypothesis.slid_until[k]
    first, (top, peak), turning = hypothesis.states[0, k, SIZE], peak_of(hypothesis, k), 0.0
    share, (cost, precision) = change_scales(peak, model)[1], onset_cost(first, peak, model)
    hold(work.systems[0], size, size + at + GROWTH, first, precision)
    switches = (slid_until > evidence.times[0]) + (evidence.times[0] < slid_until < math.inf)
    cost -= switches * math.log(model.slide_odds)
    for i in range(1, hypothesis.frames):
        before, now = hypothesis.states[i - 1, k], hypothesis.states[i, k]
        period = evidence.times[i] - evidence.times[i - 1]

        step = c.subtract(c.vector(now, POINT), c.vector(before, POINT))
        scale = model.slide_speed * period if evidence.times[i - 1] < slid_until else _RIGID
        term, precision = student(c.dot(step, step), scale**2, 3 + model.light_tail)
        cost += term + 3 * math.log(scale)
        for a in range(3):
            tie(work.systems[i], size, at + STEP + a, step[a], precision)

        turn = c.subtract(c.vector(now, DIRECTION), c.vector(before, DIRECTION))
        scale = share * turn_scale(evidence.changes[i, 1], model)
        term, precision = student(c.dot(turn, turn), scale**2, 2 + model.jump_tail)
        cost, turning = cost + term + 2 * math.log(scale), turning + precision * c.dot(turn, turn)
        for a in range(2):
            axis = c.add(c.vector(work.bases[i - 1, k], 3 * a), c.vector(work.bases[i, k], 3 * a))
            tie(work.systems[i], size, at + TURN + a, c.dot(turn, axis) / 2, precision)

        scale = growth_scale(hypothesis, i, k, peak, evidence, model)
        term, precision = student((now[SIZE] - before[SIZE]) ** 2, scale**2, 1 + model.jump_tail)
        cost += term + math.log(scale)
        tie(work.systems[i], size, at + GROWTH, now[SIZE] - before[SIZE], precision)
    # A greater peak narrows the turns, and the step must know that.
    hold(work.systems[top], size, size + at + GROWTH, peak, turning * (1 - share**2) / peak**2)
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
    tail = 1 + (model.jump_tail if height > 0 else model.light_tail)
    cost, precision = student(height**2 + c.dot(beyond, beyond), scale**2, tail)
    pull(system, size, at, normal, height, precision)
    if c.norm(beyond) > SPACING / 2:
        pull(system, size, at, c.scale(beyond, 1 / c.norm(beyond)), c.norm(beyond), precision)
    # This keeps the component to its own patch. The prior is flat there, so it adds no cost.
    for axis in c.tangents(normal):
        offset = c.dot(c.subtract(point, c.vector(hypothesis.centres[k])), axis)
        pull(system, size, at, axis, offset, 1 / model.width**2)
    return cost + math.log(scale * FACE_AREA * len(surface.bodies) / (2 * math.pi))


@c.inner_kernel
def _force(hypothesis: Record, k: int, surface: Surface, model: Model, work: Workspace) -> float:
    """The force pushes, is seldom light or heavy at its peak, and is near the normal at its most slanted."""
    size, at, states = BLOCK * hypothesis.count, BLOCK * (hypothesis.count + k), hypothesis.states
    normal, (top, peak) = c.vector(surface.pads[hypothesis.faces[k]]), peak_of(hypothesis, k)
    worst, outward = hypothesis.frames - 1, -math.inf
    for i in range(hypothesis.frames):
        here = hypothesis.times[i] >= hypothesis.slid_until[k] and states[i, k, SIZE] > peak / 3
        along = c.dot(normal, c.vector(states[i, k], DIRECTION))
        if (here or i == hypothesis.frames - 1) and along > outward:
            worst, outward = i, along
    cost, precision = slant_cost(surface, hypothesis.faces[k], c.vector(states[worst, k], DIRECTION), model)
    sine = math.sqrt(max(1 - outward**2, 1e-12))
    for a in range(2):
        slant = math.atan2(sine, -outward) / sine * c.dot(normal, c.vector(work.bases[worst, k], 3 * a))
        hold(work.systems[worst], size, at + TURN + a, slant, precision)
    for i in range(hypothesis.frames):
        force, least = hypothesis.states[i, k, SIZE], change_scales(peak, model)[0]
        if force < 0:
            cost += (force / least) ** 2 / 2
            hold(work.systems[i], size, at + GROWTH, force, 1 / least**2)
    scale = model.force / 2
    heavy, floor = peak / scale, (LIGHT / scale) ** 2
    beyond = max(heavy / 2 - 1, 0.0)  # else a force that is hardly felt grows to fit any wobble
    slope, curvature = 1 - 2 * heavy / (heavy**2 + floor) + beyond / 2, 1 / (heavy + 1) + (beyond > 0) / 4
    cost += beyond**2 / 2
    hold(work.systems[top], size, at + GROWTH, scale * slope / curvature, curvature / scale**2)
    return cost + heavy + math.log(scale * (2 + floor) / (math.sqrt(2 * math.pi) * (heavy**2 + floor)))
