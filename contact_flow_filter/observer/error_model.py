"""How a real arm departs from its URDF: a residual that is linear in blocks of parameters, with a prior."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS
from contact_flow_filter.values import WRENCH, Array


class Layout(NamedTuple):
    """Where each block starts among the parameters. The first three drift, and the rest are constant."""

    bias: int
    """Of each channel."""
    unmodelled: int
    """On each channel: what changes with the pose, and fits no other block."""
    stiction: int
    """On each joint: how far its friction is from the law, near standstill."""
    friction: int
    """For each joint: what turns with travel, what turns with speed, viscous, and a share of the load."""
    delay: int
    """Of the base wrench and of the efforts, behind the positions [s]."""
    compliance: int
    """Of each joint, between its encoder and its link [rad/(N·m)]."""
    gain: int
    """Of each torque sensor, less one."""
    cross_talk: int
    """The base sensor's 6 by 6 matrix, less the identity: gains, cross-talk and mounting."""
    tilt: int
    """Gravity's error [m/s²]."""
    inertial: int
    """Corrections to each moving body's ten parameters."""
    size: int

    def block(self, name: str) -> slice:
        index = self._fields.index(name)
        return slice(self[index], self[index + 1])


@c.kernel
def layout(joints: int) -> Layout:
    channels = WRENCH + joints
    friction = 2 * channels + joints
    delay = friction + 4 * joints
    cross_talk = delay + 2 + 2 * joints
    inertial = cross_talk + WRENCH**2 + 3
    return Layout(
        0, channels, 2 * channels, friction, delay, delay + 2, delay + 2 + joints, cross_talk, inertial - 3,
        inertial, inertial + BODY_PARAMETERS * joints,
    )  # fmt: skip


def per_channel(joints: int, force: float, moment: float, torque: float) -> Array:
    return np.array([force] * 3 + [moment] * 3 + [torque] * joints)


@cache
def unmodelled_prior(joints: int) -> Array:
    """Variances, which must not be changed."""
    return per_channel(joints, 0.3, 0.2, 0.2) ** 2


def prior_mean(joints: int) -> Array:
    """The URDF, and the friction that every arm has."""
    at = layout(joints)
    mean = np.zeros(at.size)
    mean[at.friction : at.friction + 2 * joints] = np.repeat([0.2, 0.1], joints)
    return mean


def prior_covariance(bodies: Array, gravity: Array) -> Array:
    """Given each moving body's inertial parameters in the URDF. docs/error-model.md gives the reasons."""
    joints, down = len(bodies), gravity / (np.linalg.norm(gravity) + 1e-9)
    shapes = 0.3**2 / 4 * np.ones((2, 2)) + 0.12**2 * np.array([[1, -1], [-1, 1]])
    return np.array(
        block_diag(
            np.diag(per_channel(joints, 1000.0, 300.0, 0.7) ** 2),  # the base sensor may not be tared
            np.diag(unmodelled_prior(joints)),
            0.2**2 * np.eye(joints),
            np.kron(block_diag(shapes, 0.3**2, 0.01**2), _alike(joints, 0.5)),
            np.diag([0.004**2, 0.01**2]),
            1e-4**2 * _alike(joints, 0.7),
            0.015**2 * np.eye(joints),
            _sensor_prior(),
            (0.012 * np.linalg.norm(gravity)) ** 2 * (1.001 * np.eye(3) - np.outer(down, down)),
            _inertial_prior(bodies),
        )
    )


def _alike(joints: int, correlation: float) -> Array:
    """The joints of one arm are built alike."""
    return (1 - correlation) * np.eye(joints) + correlation


def _sensor_prior() -> Array:
    lever = np.repeat([1.0, 0.1], 3)  # [m] a sensor's range of moments over its range of forces
    own = (0.003 + 0.004 * np.eye(WRENCH)) * np.outer(lever, 1 / lever)
    covariance = np.diag(own.ravel() ** 2)
    for axis in np.cross(np.eye(3)[:, None], np.eye(3)):
        for move in (0.012 * np.kron(np.eye(2), axis), 0.003 * np.kron([[0, 0], [1, 0]], axis)):
            covariance += np.outer(move, move)  # turned by 0.7 degrees, or shifted by 3 mm
    return covariance


def _inertial_prior(bodies: Array) -> Array:
    deviations = np.maximum(bodies[:, :1], 0.3) * np.array([0.03] + [0.008] * 3 + [0.001] * 6)
    deviations[-1] += [1.0] + [0.05, 0.05, 0.1] + [0.01] * 6  # a gripper or a payload
    each = block_diag(*(np.outer(body, body) for body in bodies))
    return np.array(np.diag(deviations.ravel() ** 2) + 0.08**2 * each + 0.12**2 * np.outer(bodies, bodies))


@c.kernel
def fill_regressor(
    regressor: Array, band: Array, inertial: Array, inertia: Array, screws: Array, gravity: Array
) -> None:
    """The map from the parameters to the residual that they cause in one band; (channels, parameters).

    `inertial` is the regressor of inverse dynamics, and `screws` are the channels' in the root link.
    """
    channels = len(regressor)
    joints = channels - WRENCH
    at = layout(joints)
    for i in range(channels):
        regressor[i, at.bias + i] = regressor[i, at.unmodelled + i] = 1.0
        regressor[i, at.delay + (i >= WRENCH)] = band[b.RATE, i]
        for k in range(3):
            regressor[i, at.tilt + k] = inertia[i, k]
    for k in range(at.size - at.inertial):
        for i in range(channels):
            regressor[i, at.inertial + k] = -inertial[i, BODY_PARAMETERS + k]
    for i in range(channels):
        load = band[b.LOAD, i]
        if i < WRENCH:
            for row in range(WRENCH):
                regressor[row, at.cross_talk + WRENCH * row + i] = -load
            continue
        j, stick = i - WRENCH, band[b.STICK, i]
        regressor[i, at.stiction + j], regressor[i, at.gain + j] = 1.0, -load
        for k, shape in enumerate((stick, band[b.SLIDE, i], band[b.VELOCITY, i], stick * abs(load))):
            regressor[i, at.friction + k * joints + j] = -shape
        for row in range(channels):  # the link trails its encoder: it swings, and it sags
            axis, shift = c.vector(screws[min(row, i)], 3), c.vector(inertia[max(row, i)])
            sag = -c.dot(c.vector(gravity), c.cross(axis, shift))
            regressor[row, at.compliance + j] = inertia[row, i] * band[b.BENDING, i] + sag * load
