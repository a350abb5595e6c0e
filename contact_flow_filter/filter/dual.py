"""Dual sampling: proposals become particles, allocated to sets and weighted against the previous belief.

A proposal explains what is left of the residual once some of the leading particle's contacts, the base, are
taken out. With all of them in the base it is a new contact; with fewer, it challenges those left out.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import (
    MAX_CONTACTS,
    Record,
    add_contact,
    force_of,
    log_weight,
    point_of,
    slot_of,
)
from contact_flow_filter.filter.proposals import Proposals
from contact_flow_filter.filter.update import KERNEL_WIDTH, update
from contact_flow_filter.robot.kinematics import contact_residual, sensor_map
from contact_flow_filter.robot.surface import FACE_AREA, Surface
from contact_flow_filter.values import Array

_BIRTH_COST = 5.0
_DEATH_COST = 2.0
_SLIP_COST = 3.0  # of a contact that turns out to lie a little way off, such as on the next link
_LEAP_COST = 3.0  # of one that turns out to lie anywhere else
_BASE_COST = 1.5  # the base is touched less than the moving links
_FORCE_WIDTH = 12.0  # [N]


@c.kernel
def remainder(
    base: Record,
    surface: Surface,
    twists: Array,
    poses: Array,
    residual: Array,
    covariance: Array,
    doubt: float,
) -> tuple[Array, Array]:
    """The residual that the base's contacts leave, and its covariance if their forces are off by `doubt`."""
    rows = sensor_map(twists, poses)
    residual, covariance = residual.copy(), covariance.copy()
    for k in range(base.count):
        body = surface.bodies[base.faces[k]]
        point, force = np.array(c.to_root(poses[body], point_of(base, k))), force_of(base, k)
        for axis in range(3):
            effect = contact_residual(rows, body, point, poses[body, :3, axis].copy())
            for i in range(len(effect)):
                residual[i] -= force[axis] * effect[i]
                for j in range(len(effect)):
                    covariance[i, j] += doubt**2 * c.dot(force, force) * effect[i] * effect[j]
    return residual, covariance


@c.kernel
def spawn(
    particle: Record, leader: Record, proposals: Proposals, row: int, frame: Frame, surface: Surface,
    fresh_label: int, age: float, sibling: bool, friction: float, work: Record,
) -> None:  # fmt: skip
    """Add one proposal to a copy of the base, which is `age` seconds old, and weigh the result."""
    count = 1 + (proposals.faces[row, 0] != proposals.faces[row, 1])
    taken = _allocate(particle, leader, proposals, row, count, frame.poses, surface)
    anywhere = math.log(FACE_AREA * len(surface.bodies) / (2 * math.pi * KERNEL_WIDTH**2))
    cost = 0.0
    for j in range(count):
        face, point, force = (
            proposals.faces[row, j],
            c.vector(proposals.points[row, j]),
            c.vector(proposals.forces[row, j]),
        )
        pose, width = frame.poses[surface.bodies[face]], max(_FORCE_WIDTH, c.norm(force))
        cost += _BASE_COST * (surface.bodies[face] == 0)
        while slot_of(particle, fresh_label) >= 0:
            fresh_label += 1
        if taken[j] < 0 or sibling:
            cost += _BIRTH_COST + anywhere
        else:
            before = frame.poses[surface.bodies[leader.faces[taken[j]]]]
            moved = c.squared_distance(c.to_root(pose, point), c.to_root(before, point_of(leader, taken[j])))
            changed = c.subtract(c.rotate(pose, force), c.rotate(before, force_of(leader, taken[j])))
            width = min(width, 2.0 + c.norm(changed))
            cost += min(_SLIP_COST + moved / (2 * KERNEL_WIDTH**2), _LEAP_COST + anywhere)
        label = fresh_label if taken[j] < 0 else leader.sets[taken[j]]
        add_contact(particle, label, face, point, force, KERNEL_WIDTH, width)
    particle.evidence = leader.evidence - cost - _DEATH_COST * max(leader.count - particle.count, 0)
    update(particle, frame, surface, age, friction, work)


@c.inner_kernel
def _allocate(
    base: Record, leader: Record, proposals: Proposals, row: int, count: int, poses: Array, surface: Surface
) -> tuple[int, int]:
    """For each point, the leader's contact whose set it joins, or -1: the nearest that the base left out."""
    least, best = math.inf, (-1, -1)
    for first in range(-1, leader.count):
        for second in range(-1, leader.count if count == 2 else 0):
            total = math.inf if first == second >= 0 else 0.0
            for j, k in enumerate((first, second)):
                if k < 0:
                    total += 100.0
                elif slot_of(base, leader.sets[k]) >= 0:
                    total = math.inf
                else:
                    new = c.to_root(
                        poses[surface.bodies[proposals.faces[row, j]]], c.vector(proposals.points[row, j])
                    )
                    old = c.to_root(poses[surface.bodies[leader.faces[k]]], point_of(leader, k))
                    total += math.sqrt(c.squared_distance(new, old))
            if total < least:
                least, best = total, (first, second)
    return best


@c.kernel
def as_proposal(particle: Record, base: Record) -> Proposals:
    """The contacts that a particle has beyond the base, if those are one or two."""
    own = [k for k in range(MAX_CONTACTS) if k < particle.count and slot_of(base, particle.sets[k]) < 0]
    rows = 1 if 1 <= len(own) <= 2 else 0
    proposals = Proposals(
        np.zeros((rows, 2), np.int64), np.zeros((rows, 2, 3)), np.zeros((rows, 2, 3)), np.zeros(rows)
    )
    for j in range(2 * rows):
        proposals.faces[0, j] = particle.faces[own[-j]]
        c.store(proposals.points[0, j], 0, point_of(particle, own[-j]))
        c.store(proposals.forces[0, j], 0, force_of(particle, own[-j]))
    return proposals


@c.kernel
def spawn_all(
    pool: Array, order: Array, live: int, base: Record, leader: Record, proposals: Proposals, frame: Frame,
    surface: Surface, fresh_label: int, age: float, most: int, newborn: bool, friction: float, work: Record,
) -> int:  # fmt: skip
    """Append the dual particles of at most `most` contacts to the live ones, and return the new number.

    `leader` is the leading particle as it was before this round's update. While it is `newborn`, it has no
    history to its credit: proposals are then weighed as its siblings, against what it would get as one.
    """
    credit = 0.0
    if newborn and live:
        grown, sibling = pool[order[0]], pool[order[live]]
        itself = as_proposal(grown, base)
        if len(itself.costs):
            pool[order[live]] = base
            spawn(sibling, leader, itself, 0, frame, surface, fresh_label, age, True, friction, work)
            credit = log_weight(grown) - log_weight(sibling) - 1.0
    for row in range(len(proposals.costs)):
        if (
            live < len(order)
            and base.count + 1 + (proposals.faces[row, 0] != proposals.faces[row, 1]) <= most
        ):
            pool[order[live]] = base
            particle = pool[order[live]]
            spawn(
                particle,
                leader,
                proposals,
                row,
                frame,
                surface,
                fresh_label,
                age,
                credit != 0,
                friction,
                work,
            )
            particle.evidence += credit
            live += 1
    return live
