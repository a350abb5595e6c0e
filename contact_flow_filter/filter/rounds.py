"""The compiled parts of a step: a share of the particles, and the check of a single one."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.likelihood import Frame, frame_of
from contact_flow_filter.filter.motion import sliding
from contact_flow_filter.filter.particles import BLOCK, FORCE, Record, drop_contact, force_of, point_of, widen
from contact_flow_filter.filter.update import Context, update
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array

_GAIN_ERROR = 0.01
"""Of each sensor. A misfit within this share of the signal is no sign of another contact. Joint torques alone
allow so many pairs of contacts that they must miss by three times as much."""
_CRAWL = 0.02  # [m/s]
_STILL_FORCE = 6.0  # [N/s] a slower trend is mostly noise
_GLIDE = 0.06  # of a force; one that changes by more within the lag has jumped, and will not go on so
_INSTANT = 1e-4  # [s]


@c.kernel
def update_share(pool: Array, slots: Array, frame: Frame, period: float, context: Context) -> None:
    for slot in slots:
        update(pool[slot], frame, period, context)


@c.kernel
def momentary_frame(
    placements: Array,
    twists: Array,
    channels: Channels,
    position: Array,
    residual: Array,
    sensor: Array,
    model: Array,
) -> Frame:
    """For judging one residual by itself."""
    covariance, gain = np.empty_like(sensor), _GAIN_ERROR * (3 if channels.bodies[0] else 1)
    for i in range(len(residual)):
        for j in range(len(residual)):
            covariance[i, j] = sensor[i, j] + model[i, j] + (i == j) * (gain * residual[i]) ** 2
    return frame_of(channels, body_poses(placements, twists, position), residual, covariance)


@c.kernel
def qp_error(pool: Array, slot: int, dropped: int, frame: Frame, context: Context) -> float:
    """Of a particle without one of its contacts, or with all for -1, and with its forces set free."""
    context.spare[0] = pool[slot]
    trial = context.spare[0]
    if dropped >= 0:
        drop_contact(trial, dropped)
    for k in range(trial.count):
        widen(trial, BLOCK * k + FORCE, 20.0**2)
    update(trial, frame, _INSTANT, context)
    return float(trial.misfit)


@c.kernel
def doubtful(pool: Array, slot: int, bodies: Array, loose: float) -> bool:
    """Contacts that share a link, or are placed more loosely than `loose`, may be one push taken for two."""
    particle, found = pool[slot], False
    for k in range(particle.count if particle.count > 1 else 0):
        for i in range(3):
            found |= particle.spread[k, i, i] > loose**2
        for j in range(k):
            found |= bodies[particle.faces[k]] == bodies[particle.faces[j]]
    return found


@c.kernel
def slider(particles: Array) -> int:
    """The label of the first particle's contact that most surely slides, or -1."""
    most, chosen = 0.3, -1
    for k in range(particles[0].count):
        if sliding(particles[0], k) > most and c.norm(c.vector(particles[0].trend, BLOCK * k)) > _CRAWL:
            most, chosen = sliding(particles[0], k), particles[0].sets[k]
    return chosen


@c.kernel
def refresh(
    published: Array, age: float, lag: float, frame: Frame, poses: Array, uncertainty: Array, context: Context
) -> Array:
    """A table of a particle's contacts at `poses`, their forces brought up to date with the frame.

    What slides or glides is carried on by the `lag` [s] of the estimate behind the truth.
    """
    particle, surface = published[0], context.surface
    context.spare[0] = particle
    update(context.spare[0], frame, max(age, _INSTANT), context)
    table = uncertainty[: particle.count].copy()
    for k in range(particle.count):
        face, row = particle.faces[k], table[k]
        pose, normal = poses[surface.bodies[face]], c.vector(surface.normals[face])
        point = c.add(
            point_of(particle, k), c.vector(particle.trend, BLOCK * k), (age + lag) * sliding(particle, k)
        )
        height = c.dot(c.subtract(point, c.vector(surface.centres[face])), normal)
        lift = (
            -height if surface.pads[face, 3] < 0.5 and not particle.astray[k] else 0.0
        )  # the plane of a groove's wall is no guide
        c.store(row, summary.POSITION, c.to_root(pose, c.add(point, normal, lift)))
        c.store(row, summary.NORMAL, c.rotate(pose, normal))
        c.store(row, summary.FORCE, c.rotate(pose, _ahead(context.spare[0], k, lag)))
        row[summary.LABEL], row[summary.LINK] = particle.sets[k], surface.links[face]
    return table


@c.inner_kernel
def _ahead(particle: Record, k: int, lag: float) -> c.Vector:
    force, rate = force_of(particle, k), c.vector(particle.trend, BLOCK * k + FORCE)
    squared = c.dot(rate, rate)
    jump = squared * (lag / _GLIDE) ** 2 / (c.dot(force, force) + 1e-9)
    return c.add(force, rate, lag * squared / (squared + _STILL_FORCE**2) / (1 + jump))
