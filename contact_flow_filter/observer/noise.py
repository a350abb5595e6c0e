"""The passing noise of a residual: what no parameter explains, and what does not last.

A component of it acts on one channel, or is a swing: an acceleration of one joint that its encoder and its
link do not share, which reaches every channel through the inertia matrix. The levels of the steady
components are learnt. The sudden ones follow from the signals, at outliers, jolts and reversals.
"""

import math
from functools import cache

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.values import WRENCH, Array

KINDS = "at_rest", "in_motion", "ripple", "encoder", "inertia", "ringing"
"""The first two act on a channel, and the others are swings."""
AT_REST, _SWINGS = 0, 2
VARIANCE, EVIDENCE = range(2)
"""A level is a variance, and the number of steps that have borne on it."""
_BRISK = 0.3  # [rad/s] at which half of the noise of motion has set in
_STAMP_ERROR = 0.0002  # [s] of a driver on a real-time kernel
_JOLT_STIFFNESS = 4000.0  # [N·m/rad] times the compliance, the share of a jolt that a link may not follow
_LEAST = 0.1  # of a ringing, and a quarter of that of an acceleration, is never trusted, however well it fit
_BENDING_DOUBT = 0.25  # of the correction for bending, which magnifies an effort's outliers
_ALIASING = 0.017  # [rad] in which the error of a strain-wave gear of ratio 160 is nearly back in phase
_GEAR_RIPPLE = 0.2  # [N·m] that error of 10 microradians, times a joint's stiffness
_LEAST_INERTIA = 1e-4  # [kg·m²] only keeps a URDF's massless link regular
_RATE = 0.025  # of a level's logarithm in each step, which gives it a memory of about a second
_EAGERNESS = 4.0  # over the evidence, adds to that; twice downwards, as levels start far too high
_MINOR = 0.1  # share of the expected variance under which a step says little about a component
_OUTLIER = 6.0  # a squared error counts for no more than this many variances


@cache
def first_levels(at: Layout) -> Array:
    """As on the roughest arm, with no evidence; (2, bands, kinds, channels). It must not be changed."""
    fast = (0.15, 0.03, 0.05), (1.0, 0.3, 0.3), (0, 0, 0.8), (0, 0, 1.0), (0, 0, 0.1), (0, 0, 0.5)
    slow = (0.1, 0.02, 0.03), (0.5, 0.15, 0.15), (0, 0, 0.3), (0, 0, 1.0), (0, 0, 0.1), (0, 0, 0.5)
    variances = np.array([[at.per_channel(*kind) for kind in band] for band in (fast, slow)]) ** 2
    return np.array([variances, 0 * variances])


@c.kernel
def activity(band: Array) -> float:
    """0 at rest, and nearly 1 in brisk motion."""
    speed = 0.0
    for velocity in band[b.VELOCITY]:
        speed += velocity**2
    return math.sqrt(speed) / (math.sqrt(speed) + _BRISK)


@c.inner_kernel
def _weights(band: Array, ringing: Array, i: int, moving: float) -> tuple[float, ...]:
    """Of each kind on channel i, for a level of one."""
    return 1.0, moving, abs(band[b.VELOCITY, i]), band[b.ENCODER, i], band[b.ACCELERATION, i] ** 2, ringing[i]


@c.inner_kernel
def add_along(covariance: Array, direction: Array, variance: float) -> None:
    for i in range(len(direction)):
        for j in range(len(direction)):
            covariance[i, j] += variance * direction[i] * direction[j]


@c.kernel
def fill_steady(
    covariance: Array, at: Layout, band: Array, ringing: Array, levels: Array, inertia: Array
) -> None:
    """`ringing` is the squared amplitude of each link's swing about its encoder."""
    covariance[:], moving = 0.0, activity(band)
    for i in range(len(inertia)):
        own = band[b.WHITE, i]
        swing = _LEAST**2 * (ringing[i] + band[b.ACCELERATION, i] ** 2 / 16)
        for kind, weight in enumerate(_weights(band, ringing, i, moving)):
            own += levels[kind, i] * weight * (kind < _SWINGS)
            swing += levels[kind, i] * weight * (kind >= _SWINGS)
        covariance[i, i] += own
        if b.sensor_of(i, at.joints) == b.JOINTS:
            add_along(covariance, inertia[i], swing)


@c.kernel
def add_sudden(covariance: Array, at: Layout, band: Array, inertia: Array, mean: Array, doubt: Array) -> None:
    """`mean` and `doubt` are the parameters' estimate and its covariance."""
    for i in range(len(inertia)):
        # A delay matters as the arm's own load changes; a push is not doubted for being quick.
        rate = min(band[b.RATE, i] ** 2, band[b.MODEL_RATE, i] ** 2)
        delay = at.delay + b.sensor_of(i, at.joints)
        covariance[i, i] += band[b.SPIKE, i] ** 2 + rate * (_STAMP_ERROR**2 + doubt[delay, delay])
    for i in range(WRENCH, WRENCH + at.joints):
        k = at.compliance + i - WRENCH
        left_behind = min(_JOLT_STIFFNESS**2 * (mean[k] ** 2 + doubt[k, k]), 0.25)
        swing = band[b.JOLT, i] ** 2 + left_behind * band[b.JOLTING, i]
        swing += (doubt[k, k] + (_BENDING_DOUBT * mean[k]) ** 2) * band[b.BENDING, i] ** 2
        swing += (mean[k] * band[b.LATE, i]) ** 2
        add_along(covariance, inertia[i], swing)


@c.kernel
def add_aliased(covariance: Array, joints: int, band: Array, inertia: Array) -> None:
    """A gear's ripple that is sampled once in each cycle reads as a steady load.

    It is too quick for the other joints to resist: a torque on one joint of an arm that swings free.
    """
    for j in range(joints):
        if band[b.STRIDE, WRENCH + j] > _ALIASING:
            own = inertia[WRENCH : WRENCH + joints, WRENCH : WRENCH + joints].copy()
            swing, load = np.zeros(joints), np.zeros(len(inertia))
            for k in range(joints):
                swing[k], own[k, k] = k == j, own[k, k] + _LEAST_INERTIA
            c.solve(own, swing, joints)
            for k in range(joints):
                load += inertia[WRENCH + k] * swing[k]
            add_along(covariance, load, _GEAR_RIPPLE**2)


@c.inner_kernel
def _ascend(level: Array, added: float, direction: Array, white: Array) -> None:
    """One step up the log-likelihood, in the variance's logarithm.

    The component has `added` a variance along `direction`, which is whitened as the error `white` is.
    """
    seen = expected = 0.0
    for i in range(len(white)):
        seen, expected = seen + direction[i] * white[i], expected + direction[i] ** 2
    weight = added * expected / (added * expected + _MINOR)
    level[EVIDENCE] += weight
    miss = min(seen**2 / (expected + 1e-30), _OUTLIER) - 1
    step = (_RATE + _EAGERNESS * (1 + (miss < 0)) / (level[EVIDENCE] + 20)) * weight * miss
    level[VARIANCE] = max(level[VARIANCE] * math.exp(step), 1e-12)


@c.kernel
def adapt(levels: Array, band: Array, ringing: Array, inertia: Array, whitening: Array, error: Array) -> None:
    """Change one band's levels, after an `error` that was expected to be white once times `whitening`."""
    white, moving = whitening @ error, activity(band)
    channels, swings = whitening.T.copy(), inertia @ whitening.T
    for i in range(len(error)):
        for kind, weight in enumerate(_weights(band, ringing, i, moving)):
            direction = channels[i] if kind < _SWINGS else swings[i]
            _ascend(levels[:, kind, i], levels[VARIANCE, kind, i] * weight, direction, white)


@c.kernel
def adapt_unmodelled(levels: Array, added: Array, whitening: Array, error: Array) -> None:
    """The same for the unmodelled error, whose drift has `added` a variance to each channel."""
    white = whitening @ error
    for i in range(len(error)):
        _ascend(levels[:, i], added[i], whitening[:, i], white)
