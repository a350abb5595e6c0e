"""The compiled parts of a step: a share of the particles, and a check of the published one."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.likelihood import Frame, frame_of
from contact_flow_filter.filter.particles import BLOCK, FORCE, Record, drop_contact, force_of, point_of, widen
from contact_flow_filter.filter.update import update
from contact_flow_filter.robot.kinematics import Chain, body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_GAIN_ERROR = 0.01
"""Of each sensor. A misfit within this share of the signal is no sign of another contact."""


@c.kernel
def update_share(
    pool: Array, slots: Array, frame: Frame, surface: Surface, period: float, friction: float, scratch: Array
) -> None:
    for slot in slots:
        update(pool[slot], frame, surface, period, friction, scratch[0])


@c.kernel
def momentary_frame(chain: Chain, position: Array, residual: Array, sensor: Array, model: Array) -> Frame:
    """For judging one residual by itself."""
    covariance = sensor + model
    for i in range(len(residual)):
        covariance[i, i] += (_GAIN_ERROR * residual[i]) ** 2
    return frame_of(chain.twists, body_poses(chain.placements, chain.twists, position), residual, covariance)


@c.kernel
def misfit_without(
    particle: Record,
    dropped: int,
    frame: Frame,
    surface: Surface,
    friction: float,
    spare: Array,
    scratch: Array,
) -> float:
    """The QP error if one contact is dropped, or none for -1, and the other forces are free."""
    spare[0] = particle
    trial = spare[0]
    if dropped >= 0:
        drop_contact(trial, dropped)
    for k in range(trial.count):
        widen(trial, BLOCK * k + FORCE, 20.0**2)
    update(trial, frame, surface, 1e-4, friction, scratch[0])
    return float(trial.misfit)


@c.kernel
def refresh(
    particle: Record, age: float, frame: Frame, poses: Array, surface: Surface, friction: float,
    uncertainty: Array, spare: Array, scratch: Array,
) -> Array:  # fmt: skip
    """A table of the particle's contacts at `poses`, their forces brought up to date with the frame."""
    spare[0] = particle
    update(spare[0], frame, surface, max(age, 1e-4), friction, scratch[0])
    table = np.copy(uncertainty[: particle.count])
    for k in range(particle.count):
        face, row = particle.faces[k], table[k]
        pose, normal = poses[surface.bodies[face]], c.vector(surface.normals[face])
        height = c.dot(c.subtract(point_of(particle, k), c.vector(surface.centres[face])), normal)
        c.store(row, summary.POSITION, c.to_root(pose, c.add(point_of(particle, k), normal, -height)))
        c.store(row, summary.NORMAL, c.rotate(pose, normal))
        c.store(row, summary.FORCE, c.rotate(pose, force_of(spare[0], k)))
        row[summary.LABEL], row[summary.LINK] = particle.sets[k], surface.links[face]
    return table
