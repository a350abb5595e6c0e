"""The exhaustive posterior of the newest contact over every face, with the older contacts at their truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import ot

from benchmarks.common import channels_in
from benchmarks.point_particles import qp_errors
from contact_flow_filter.filter.likelihood import Measurement, whitened
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import contact_residual
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import SPACING, Surface, snap
from contact_flow_filter.values import Array, Contact, Observation

_FRICTION = 0.65  # the true 0.5, and room for the turn of the normal within a face
_CONTINUITY = 1.0  # [N]
_MOST_FACES = 400


class Posterior(NamedTuple):
    places: Array
    weights: Array
    poses: Array
    measurement: Measurement
    older: tuple[Array, Array]
    surface: Surface
    least: float
    """The least QP error of the last observation."""


def locate(
    arm: Arm, surface: Surface, poses: Array, places: Array, bodies: Array | None = None
) -> tuple[Array, Array]:
    """Faces and body points of surface points in the root link, on the given bodies or on the nearest."""
    if bodies is not None:
        local = np.einsum("nij,ni->nj", poses[bodies, :3, :3], places - poses[bodies, :3, 3])
        return snap(surface, bodies, local)[0], local
    faces, local = zip(
        *(locate(arm, surface, poses, places, np.full(len(places), b)) for b in range(len(poses))),
        strict=True,
    )
    nearest = (
        np.linalg.norm(surface.centres[np.array(faces)] - local, axis=2).argmin(axis=0),
        np.arange(len(places)),
    )
    return np.array(faces)[nearest], np.array(local)[nearest]


def exhaustive(
    arm: Arm,
    surface: Surface,
    observations: Sequence[Observation],
    truth: list[Contact],
    onset: Observation | None,
) -> Posterior:
    """From independent observations, newest first, in each of which the forces are free.

    `onset` is one from just after the newest contact came, less the older contacts as they were before.
    """
    channels, poses = channels_in(arm, observations[0]), body_poses(*arm.chain, observations[0].position)
    bodies = np.array([arm.links[contact.link][0] for contact in truth])
    faces, points = locate(arm, surface, poses, np.array([contact.position for contact in truth]), bodies)
    older, normals = (faces[:-1], points[:-1]), surface.normals.copy()
    for face, body, contact in zip(faces, bodies, truth[:-1], strict=False):  # the nearest face's may differ
        normals[face] = contact.normal @ poses[body, :3, :3]
    surface = surface._replace(normals=normals)
    candidates = np.arange(surface.starts[1], len(surface.bodies))
    total, measurements, least = np.zeros(len(candidates)), [], []
    for observation in observations:
        lagged = body_poses(*arm.chain, observation.lagged_position)
        # A face stands for all its points. That doubt is the same in each observation, so it counts once.
        at, force = (channels, lagged), truth[-1].force
        shifts = np.array([contact_residual(*at, bodies[-1], axis, force) for axis in np.eye(3)])
        shifts -= contact_residual(*at, bodies[-1], np.zeros(3), force)
        covariance = sum(observation.noise[:2]) + len(observations) * (SPACING / 3) ** 2 * shifts.T @ shifts
        measurements.append(whitened(channels, lagged, observation.residual, covariance))
        errors = qp_errors(
            candidates,
            surface.centres[candidates].astype(float),
            *older,
            measurements[-1],
            surface,
            _FRICTION,
        )[0]
        least.append(errors.min())
        total += errors
        kept = total < total.min() + 40
        candidates, total = candidates[kept], total[kept]
    if onset:
        measurement = whitened(
            channels,
            body_poses(*arm.chain, onset.lagged_position),
            onset.residual,
            sum(onset.noise[:2]),
        )
        total += qp_errors(
            candidates,
            surface.centres[candidates].astype(float),
            faces[:0],
            points[:0],
            measurement,
            surface,
            _FRICTION,
        )[0]
    best = total.argsort()[:_MOST_FACES]
    weights = np.exp((total.min() - total[best]) / 2)
    places = in_root(poses, surface.bodies[candidates[best]], surface.centres[candidates[best]])
    return Posterior(places, weights / weights.sum(), poses, measurements[0], older, surface, least[0])


def without_older(arm: Arm, observation: Observation, older: list[Contact]) -> Observation:
    """Their forces are taken to have changed by about `_CONTINUITY` since."""
    at = channels_in(arm, observation), body_poses(*arm.chain, observation.lagged_position)
    residual, doubt = observation.residual.copy(), observation.noise.model.copy()
    for contact in older:
        effects = np.array(
            [contact_residual(*at, arm.links[contact.link][0], contact.position, axis) for axis in np.eye(3)]
        )
        residual -= contact.force @ effects
        doubt += _CONTINUITY**2 * effects.T @ effects
    return observation._replace(residual=residual, noise=observation.noise._replace(model=doubt))


def compare(arm: Arm, surface: Surface, posterior: Posterior, particles: Array) -> tuple[float, float]:
    """The earth mover's distance [cm], and the particles' mean log-likelihood below the best face's."""
    costs = ot.dist(particles, posterior.places, "euclidean")
    distance = ot.emd2(np.full(len(particles), 1 / len(particles)), posterior.weights, costs)
    located = locate(arm, surface, posterior.poses, particles)
    errors = qp_errors(*located, *posterior.older, posterior.measurement, posterior.surface, _FRICTION)[0]
    return 100 * float(distance), float(errors.mean() - posterior.least) / 2
