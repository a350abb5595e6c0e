"""How a real arm departs from its URDF, as a linear model with a prior.

The parameters are, in order: each channel's bias, the delays of the wrench and of the torques, each joint's
Coulomb friction, and the corrections to each moving body's inertial parameters.
"""

from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS
from contact_flow_filter.values import WRENCH, Array

FRICTION_PRIOR = 0.15
"""[N·m]"""
_STAMP_ERROR = 0.0002  # [s]


class Layout(NamedTuple):
    biases: slice
    delays: slice
    friction: slice
    inertial: slice

    @classmethod
    def of(cls, joints: int) -> "Layout":
        edges = np.cumsum([0, WRENCH + joints, 2, joints, BODY_PARAMETERS * joints]).tolist()
        return cls(*map(slice, edges[:-1], edges[1:]))


def per_channel(joints: int, force: float, moment: float, torque: float) -> Array:
    return np.array([force] * 3 + [moment] * 3 + [torque] * joints)


def bias_prior(joints: int) -> Array:
    """Standard deviations. The base sensor may or may not have been tared."""
    return per_channel(joints, 1000.0, 300.0, 0.7)


def prior_covariance(parameters: Array) -> Array:
    """Given each moving body's inertial parameters in the URDF."""
    joints = len(parameters)
    layout = Layout.of(joints)
    masses = np.maximum(parameters[:, :1], 0.3)
    inertial = masses * np.array([0.03] + [0.008] * 3 + [0.001] * 6)
    inertial[-1] += [1.0] + [0.05, 0.05, 0.1] + [0.01] * 6  # a gripper or a payload
    deviations = np.concatenate(
        [bias_prior(joints), [0.003] * 2, [FRICTION_PRIOR] * joints, inertial.ravel()]
    )
    covariance = np.diag(deviations**2)
    for body, own in enumerate(parameters):  # the whole body may be heavier or lighter
        start = layout.inertial.start + BODY_PARAMETERS * body
        block = slice(start, start + BODY_PARAMETERS)
        covariance[block, block] += 0.08**2 * np.outer(own, own)
    return covariance


@c.kernel
def significant(values: Array, variances: Array) -> Array:
    """Without what may be noise. The residual has the same noise, and a fit would take it for physics."""
    return values**3 / (values**2 + 25 * variances + 1e-12)


@c.kernel
def fill_regressor(
    regressor: Array, inertial: Array, stages: Array, friction: Array, bandwidth: float
) -> None:
    """The map from the parameters to the residual that they cause; (channels, parameters)."""
    channels = len(regressor)
    for i in range(channels):
        regressor[i, i] = 1.0
        regressor[i, channels + (i >= WRENCH)] = bandwidth * (stages[0, 1, i] - stages[1, 1, i])
        if i >= WRENCH:
            regressor[i, channels + 2 + i - WRENCH] = -friction[i - WRENCH]
    first = regressor.shape[1] - inertial.shape[1]
    for k in range(BODY_PARAMETERS, inertial.shape[1]):
        for i in range(channels):
            regressor[i, first + k] = -inertial[i, k]


@c.kernel
def without_pushes(regressor: Array, stages: Array, bandwidth: float, sensor: Array) -> Array:
    """A doubt about a delay matters as the arm's own load changes; a push is not doubted for being quick.

    No stamp is exact either, which adds to the `sensor` covariance.
    """
    own = regressor.copy()
    for i in range(len(own)):
        column = len(own) + (i >= WRENCH)
        model_rate = abs(own[i, column] + bandwidth * (stages[0, 0, i] - stages[1, 0, i]))
        own[i, column] = min(max(own[i, column], -model_rate), model_rate)
        sensor[i, i] += (_STAMP_ERROR * own[i, column]) ** 2
    return own
