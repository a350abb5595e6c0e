"""The cost of a hypothesis: minus the log of its prior times its likelihood."""

import math

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.grasps import grasp_cost
from contact_flow_filter.filter.hypothesis import DIRECTION, POINT, SIZE, Record, force_in, moment_in
from contact_flow_filter.filter.likelihood import per_moment, sensitivities
from contact_flow_filter.filter.model import Model, student
from contact_flow_filter.filter.pushes import push_cost
from contact_flow_filter.filter.systems import BLOCK, GROWTH, TURN, Workspace, fill_products, inner
from contact_flow_filter.filter.window import Evidence
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import GRIP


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
        if hypothesis.grasps[k]:
            cost += grasp_cost(hypothesis, k, evidence, surface, model, work)
        else:
            cost += push_cost(hypothesis, k, evidence, surface, model, work)
    return cost


@c.inner_kernel
def choose_bases(hypothesis: Record, work: Workspace) -> None:
    """Each frame's axes are the next one's, turned as little as may be."""
    for k in range(hypothesis.count):
        if hypothesis.grasps[k]:
            continue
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
            if hypothesis.grasps[k]:
                for j in range(channels):
                    by_force, by_moment = sensitivities(maps, j, point, force)[1], per_moment(maps, j)
                    c.store(jacobian[:, j], at, by_force)
                    c.store(jacobian[:, j], at + 3, c.scale(by_moment, GRIP))
                    jacobian[2 * size, j] -= c.dot(by_force, force) + c.dot(by_moment, moment_in(state))
                continue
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
def _measurement(
    hypothesis: Record, i: int, evidence: Evidence, surface: Surface, model: Model, work: Workspace
) -> float:
    hypothesis.misfit = innovation(hypothesis, i, evidence, surface, work)
    cost, precision = student(hypothesis.misfit, 1.0, model.light_tail + evidence.targets.shape[1])
    fill_products(work.systems[i], work.jacobian, 2 * BLOCK * hypothesis.count, precision)
    return cost
