"""How a real arm departs from its URDF: a residual that is linear in blocks of parameters, with a prior."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS
from contact_flow_filter.values import WRENCH, Array

COMPLIANCE = 1e-4
"""[rad/(N·m)] of a usual joint."""
UNTARED = 1000.0, 300.0
"""[N, N·m] stand for any bias of a wrench sensor."""


class Layout(NamedTuple):
    """Where each block starts among the parameters. The first three drift, and the rest are constant.

    The channels are those of `robot.channels.all_channels`, whether they are measured or not.
    """

    bias: int
    """Of each channel."""
    unmodelled: int
    """On each channel: what changes with the pose, and fits no other block."""
    stiction: int
    """On each joint: how far its friction is from the law, near standstill."""
    friction: int
    """For each joint: what turns with travel, what turns with speed, viscous, and a share of the load."""
    delay: int
    """Of each sensor, behind the positions [s]."""
    compliance: int
    """Of each joint, between its encoder and its link [rad/(N·m)]."""
    gain: int
    """Of each torque sensor, less one."""
    cross_talk: int
    """Each wrench sensor's 6 by 6 matrix, less the identity: gains, cross-talk and mounting."""
    tilt: int
    """Gravity's error [m/s²]."""
    payload: int
    """The mass and first moments of a load that was picked up, for each kilogram that is borne."""
    inertial: int
    """Corrections to each moving body's ten parameters."""
    size: int
    joints: int
    channels: int

    def block(self, name: str) -> slice:
        index = self._fields.index(name)
        return slice(self[index], self[index + 1])

    @property
    def has_wrist(self) -> bool:
        return self.channels > WRENCH + self.joints

    @property
    def sensors(self) -> tuple[slice, slice, slice]:
        """The channels of `BASE`, `JOINTS` and `WRIST`."""
        wrist = WRENCH + self.joints
        return slice(0, WRENCH), slice(WRENCH, wrist), slice(wrist, self.channels)

    def per_channel(self, force: float, moment: float, torque: float) -> Array:
        """The moment is the base's. A wrist sensor's levers are a tenth as long."""
        wrist = [force] * 3 + [moment / 10] * 3
        return np.array([force] * 3 + [moment] * 3 + [torque] * self.joints + wrist * self.has_wrist)


@cache
def layout(joints: int, wrist: bool = False) -> Layout:
    channels, wrenches = WRENCH + joints + WRENCH * wrist, 1 + wrist
    sizes = [channels, channels, joints, 4 * joints, 1 + wrenches, joints, joints, WRENCH**2 * wrenches]
    starts = np.cumsum([0, *sizes, 3, 4, BODY_PARAMETERS * (joints + wrist)]).tolist()
    return Layout._make([*starts, joints, channels])


def layout_of(arm: Arm) -> Layout:
    return layout(arm.joint_count, arm.wrist_pose is not None)


@cache
def unmodelled_prior(at: Layout) -> Array:
    """Variances, which must not be changed."""
    return at.per_channel(0.3, 0.2, 0.2) ** 2


def prior_mean(at: Layout) -> Array:
    """The URDF, and the friction that every arm has."""
    mean = np.zeros(at.size)
    mean[at.friction : at.friction + 2 * at.joints] = np.repeat([0.2, 0.1], at.joints)
    return mean


def prior_covariance(at: Layout, bodies: Array, gravity: Array) -> Array:
    """Given each moving body's inertial parameters in the URDF. docs/error-model.md gives the reasons."""
    joints, down = at.joints, gravity / (np.linalg.norm(gravity) + 1e-9)
    shapes = 0.3**2 / 4 * np.ones((2, 2)) + 0.12**2 * np.array([[1, -1], [-1, 1]])
    return np.array(
        block_diag(
            np.diag(at.per_channel(*UNTARED, 0.7) ** 2),
            np.diag(unmodelled_prior(at)),
            0.2**2 * np.eye(joints),
            np.kron(block_diag(shapes, 0.3**2, 0.01**2), _alike(joints, 0.5)),
            np.diag([0.004, 0.01, 0.004][: 2 + at.has_wrist]) ** 2,
            COMPLIANCE**2 * _alike(joints, 0.7),
            0.015**2 * np.eye(joints),
            np.kron(np.eye(1 + at.has_wrist), _sensor_prior()),
            (0.012 * np.linalg.norm(gravity)) ** 2 * (1.001 * np.eye(3) - np.outer(down, down)),
            np.zeros((4, 4)),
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
    regressor: Array, at: Layout, live: Array, band: Array, inertial: Array, inertia: Array, screws: Array,
    gravity: Array,
) -> None:  # fmt: skip
    """The map from the parameters to the residual that they cause in one band; (channels, parameters).

    `inertial` is the regressor of inverse dynamics, and `screws` are the channels' in the root link.
    Only the rows that are `live` are written.
    """
    for i in range(at.channels):
        if not live[i]:
            continue
        row, sensor = regressor[i], b.sensor_of(i, at.joints)
        row[at.bias + i] = row[at.unmodelled + i] = 1.0
        row[at.delay + sensor] = band[b.RATE, i]
        c.store(row, at.tilt, c.vector(inertia[i]))
        for k in range(at.size - at.inertial):
            row[at.inertial + k] = -inertial[i, BODY_PARAMETERS + k]
        for j in range(WRENCH, WRENCH + at.joints):  # a link trails its encoder: it swings, and it sags
            axis, shift = c.vector(screws[min(i, j)], 3), c.vector(inertia[max(i, j)])
            sag = -c.dot(c.vector(gravity), c.cross(axis, shift)) * (sensor != b.WRIST)
            row[at.compliance + j - WRENCH] = inertia[i, j] * band[b.BENDING, j] + sag * band[b.LOAD, j]
        if sensor == b.JOINTS:
            j, stick, load = i - WRENCH, band[b.STICK, i], band[b.LOAD, i]
            row[at.stiction + j], row[at.gain + j] = 1.0, -load
            for k, shape in enumerate((stick, band[b.SLIDE, i], band[b.VELOCITY, i], stick * abs(load))):
                row[at.friction + k * at.joints + j] = -shape
        else:
            first, own = (0, i) if sensor == b.BASE else (WRENCH + at.joints, i - at.joints)
            for k in range(WRENCH):
                row[at.cross_talk + WRENCH * own + k] = -band[b.LOAD, first + k]
