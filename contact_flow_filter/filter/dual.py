"""Dual sampling: proposals become particles, allocated to sets and weighted against the previous belief.

A proposal explains what is left of the residual once some of the leading particle's contacts, the base, are
taken out. With all of them in the base it is a new contact; with fewer, it challenges those left out.
"""

import math
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import (
    BLOCK,
    FORCE,
    Record,
    add_contact,
    force_of,
    log_weight,
    place_of,
    point_of,
    slot_of,
)
from contact_flow_filter.filter.proposals import Proposals
from contact_flow_filter.filter.update import ASTRAY, KERNEL_WIDTH, Context, update
from contact_flow_filter.robot.channels import Channels, sensor_map
from contact_flow_filter.robot.surface import FACE_AREA, Surface
from contact_flow_filter.values import Array

_BIRTH_COST = 5.0
_DEATH_COST = 2.0
_SLIP_COST = 3.0  # of a contact that turns out to lie a little way off, such as on the next link
_LEAP_COST = 3.0  # of one that turns out to lie anywhere else
_BASE_COST = 1.5  # the arm's base is touched less than the moving links
_ASTRAY_COST = 2.0
_ASTRAY_TRIES = 3
_MARGIN = 2.5  # of the misfit
_ON_LESSER_BASES = 4  # proposals
_FORCE_WIDTH = 12.0  # [N]
_FORCE_DOUBT = 0.05  # of the base's forces

Point = tuple[int, c.Vector, c.Vector]
"""A face, and a point and a force in its body."""


class Terms(NamedTuple):
    """On which proposals join the particles."""

    bases: Array
    """The base, then other modes of it, which explain the same part of the residual."""
    leader: Array
    """As it was before this round's update."""
    age: float
    """Of the base [s]."""
    fewest: int
    most: int
    """Contacts that a dual particle may have."""
    fresh_label: int
    siblings: bool
    """The leader's own new contacts have no history yet, so proposals are weighed as their siblings."""


@c.kernel
def take_out(
    base: Array, surface: Surface, channels: Channels, poses: Array, residual: Array, covariance: Array
) -> None:
    """Subtract the base's contacts from a residual, and add the doubt about them to its covariance."""
    particle, rows = base[0], sensor_map(channels, poses)
    for k in range(particle.count):
        body, force = surface.bodies[particle.faces[k]], force_of(particle, k)
        point, effect = place_of(particle, k, poses, surface), np.zeros(len(rows))
        for axis in range(3):
            unit = c.vector(poses[body, :3, axis])
            for i in range(len(rows)):
                reading = c.dot(c.vector(rows[i]), unit) + c.dot(c.vector(rows[i], 3), c.cross(point, unit))
                effect[i] = reading * (channels.bodies[i] <= body)
            for i in range(len(effect)):
                residual[i] -= force[axis] * effect[i]
                for j in range(len(effect)):
                    covariance[i, j] += _FORCE_DOUBT**2 * c.dot(force, force) * effect[i] * effect[j]


@c.kernel
def add_duals(
    pool: Array, order: Array, live: int, proposals: Proposals, terms: Terms, frame: Frame, context: Context
) -> int:
    """Append a particle for each proposal to the live ones, and return their new number."""
    grown = pool[order[0]]
    credit, (own, rebuilt) = 0.0, _newcomers(grown, terms.bases[0])
    if terms.siblings and live and rebuilt >= 0:
        # What the leader has over a proposal of the very same contacts, its siblings get too.
        context.spare[0] = terms.bases[0]
        _spawn(context.spare[0], own, terms, terms.siblings, grown.astray[rebuilt], frame, context)
        credit = log_weight(grown) - log_weight(context.spare[0]) - 1.0
    worst, present = (grown.misfit + _MARGIN, grown.count) if live else (math.inf, 0)
    tries = _ASTRAY_TRIES
    for b, base in enumerate(terms.bases):
        for row in range(min(len(proposals.costs), _ON_LESSER_BASES if b else len(order))):
            pair = _point(proposals, row, 0), _point(proposals, row, 1)
            count = base.count + 1 + (pair[0][0] != pair[1][0])
            # The best single points are tried off the surface too, unless one has fitted well on it.
            may_stray = tries > 0 and count == base.count + 1 and count >= terms.leader[0].count
            for astray in range(1 + may_stray):
                if live < len(order) and terms.fewest <= count <= terms.most and (tries > 0 or not astray):
                    pool[order[live]] = base
                    particle = pool[order[live]]
                    _spawn(particle, pair, terms, credit != 0, astray, frame, context)
                    particle.evidence += credit + log_weight(base) - log_weight(terms.bases[0])
                    tries = (
                        0
                        if may_stray and not astray and particle.penalty + particle.misfit / 2 < 2
                        else tries - astray
                    )
                    # One round says little, so simplicity alone must not carry a particle that fits worse.
                    live += count >= present or particle.misfit < worst
    return live


@c.inner_kernel
def _point(proposals: Proposals, row: int, k: int) -> Point:
    return (
        int(proposals.faces[row, k]),
        c.vector(proposals.points[row, k]),
        c.vector(proposals.forces[row, k]),
    )


@c.inner_kernel
def _newcomers(grown: Record, base: Record) -> tuple[tuple[Point, Point], int]:
    """The contacts that a particle has beyond a base, as a proposal, and the first one's index or -1."""
    first = last = -1
    for k in range(grown.count):
        if slot_of(base, grown.sets[k]) < 0:
            first, last = k if first < 0 else first, k
    pair = (
        (grown.faces[first], point_of(grown, first), force_of(grown, first)),
        (grown.faces[last], point_of(grown, last), force_of(grown, last)),
    )
    return pair, first if grown.count - base.count == 1 + (first != last) else -1


@c.kernel
def _spawn(
    particle: Record,
    pair: tuple[Point, Point],
    terms: Terms,
    sibling: bool,
    astray: int,
    frame: Frame,
    context: Context,
) -> None:
    """Add one proposal to a copy of the base, and weigh the result."""
    surface, leader, fresh = context.surface, terms.leader[0], terms.fresh_label
    joined = _allocate(particle, leader, pair, frame.poses, surface)
    anywhere = math.log(FACE_AREA * len(surface.bodies) / (2 * math.pi * KERNEL_WIDTH**2))
    count, cost, rate = 1 + (pair[0][0] != pair[1][0]), 0.0, (0.0, 0.0, 0.0)
    # A changing force costs evidence in every round, so a challenger must not start out calmer.
    for k in range(leader.count):
        if slot_of(particle, leader.sets[k]) < 0:
            own = c.rotate(
                frame.poses[surface.bodies[leader.faces[k]]], c.vector(leader.trend, BLOCK * k + FORCE)
            )
            rate = c.add(rate, own, 1 / count)
    for j in range(count):
        (face, point, force), k = pair[j], joined[j]
        pose, width = frame.poses[surface.bodies[face]], max(_FORCE_WIDTH, c.norm(force))
        cost += _BASE_COST * (surface.bodies[face] == 0) + _ASTRAY_COST * astray
        if k < 0 or sibling:
            cost += _BIRTH_COST + anywhere
        else:
            moved = c.squared_distance(c.to_root(pose, point), place_of(leader, k, frame.poses, surface))
            before = c.rotate(frame.poses[surface.bodies[leader.faces[k]]], force_of(leader, k))
            width = min(width, 2.0 + c.norm(c.subtract(c.rotate(pose, force), before)))
            cost += min(_SLIP_COST + moved / (2 * KERNEL_WIDTH**2), _LEAP_COST + anywhere)
        add_contact(
            particle,
            fresh if k < 0 else leader.sets[k],
            face,
            point,
            force,
            ASTRAY if astray else KERNEL_WIDTH,
            width,
        )
        particle.astray[particle.count - 1] = astray
        c.store(particle.trend, BLOCK * (particle.count - 1) + FORCE, c.unrotate(pose, rate))
        if k >= 0 and not sibling:
            _slide_on(particle, leader, k, frame.poses, surface)
        fresh += k < 0
    particle.evidence = leader.evidence - cost - _DEATH_COST * max(leader.count - particle.count, 0)
    update(particle, frame, terms.age, context)


@c.inner_kernel
def _slide_on(particle: Record, leader: Record, k: int, poses: Array, surface: Surface) -> None:
    """The particle's newest contact moves as the leader's contact k did."""
    new = particle.count - 1
    before, now = poses[surface.bodies[leader.faces[k]]], poses[surface.bodies[particle.faces[new]]]
    c.store(particle.trend, BLOCK * new, c.unrotate(now, c.rotate(before, c.vector(leader.trend, BLOCK * k))))
    c.store(particle.drift[new], 0, c.unrotate(now, c.rotate(before, c.vector(leader.drift[k]))))


@c.inner_kernel
def _allocate(
    base: Record, leader: Record, pair: tuple[Point, Point], poses: Array, surface: Surface
) -> tuple[int, int]:
    """For each point, the leader's contact whose set it joins, or -1: the nearest that the base left out."""
    least, best = math.inf, (-1, -1)
    for first in range(-1, leader.count):
        for second in range(-1, leader.count if pair[0][0] != pair[1][0] else 0):
            total = math.inf if first == second >= 0 else 0.0
            for j, k in enumerate((first, second)):
                if k < 0:
                    total += 100.0
                elif slot_of(base, leader.sets[k]) >= 0:
                    total = math.inf
                else:
                    place = c.to_root(poses[surface.bodies[pair[j][0]]], pair[j][1])
                    total += c.norm(c.subtract(place, place_of(leader, k, poses, surface)))
            if total < least:
                least, best = total, (first, second)
    return best
