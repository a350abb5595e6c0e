"""A band as a measurement of the error model's parameters."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer import noise
from contact_flow_filter.observer.detector import contact_score
from contact_flow_filter.observer.drift import Drift, add_turning
from contact_flow_filter.observer.error_model import COMPLIANCE, Layout, fill_regressor
from contact_flow_filter.observer.momentum import MomentumObserver
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.robot.channels import Channels, sensor_map
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import Chain, body_poses
from contact_flow_filter.values import WRENCH, Array

_LASTED = 2, 5  # steps after which ringing counts as noise, in each band: longer than a push takes to show
_SLIGHT_SWING = 0.1  # [N·m] on a usual joint; ripple of the sensor itself looks like half of that
_STILL = 0.02  # of `noise.activity`, which is 6 mrad/s; under it the model's rate is the encoders' noise
_TAIL_DOUBT = 0.1  # of a touch's tail in the slow band: its first and last moments were not counted as felt
_LEAST_COMPLIANCE = 3e-5  # [rad/(N·m)] that a test allows for: noisy efforts can make it seem less than it is
_NO_MASS = np.zeros(4)


class Measurement(NamedTuple):
    """Its arrays are overwritten by the next one of its band."""

    residual: Array
    regressor: Array
    """Zero in the rows that are not `live`."""
    passing: Array
    """The covariance of its noise."""
    screws: Array
    """Of all channels, about the base sensor."""
    bodies: Array
    live: Array
    """Which channels are measured, and can be believed."""
    ringing: Array

    def score(self, error: Array, lasting: Array, enough: float = 0.0) -> float:
        return contact_score(error, lasting, self.passing, self.screws, self.bodies, self.live, enough)


class Measurements:
    def __init__(
        self,
        at: Layout,
        chain: Chain,
        channels: Channels,
        gravity: Array,
        dynamics: Dynamics,
        momentum: MomentumObserver,
    ) -> None:
        """`channels` are all that there could be, and `chain` starts at the base sensor."""
        self._at, self._dynamics, self._momentum = at, dynamics, momentum
        self._constants, size = (at, *chain, channels.screws, gravity), at.channels
        self.live = np.ones(size, bool)
        self._taken = [
            Measurement(
                band[b.RESIDUAL], np.zeros((size, at.size)), np.zeros((size, size)), np.zeros((size, WRENCH)),
                channels.bodies, self.live, np.zeros(size),
            )
            for band in momentum.bands
        ]  # fmt: skip
        self._bands = list(momentum.bands)
        self._motions = [tuple(band[b.POSITION : b.STICK, dynamics.joints]) for band in momentum.bands]
        self._rung: deque[Array] = deque([np.zeros((2, size))] * _LASTED[b.SLOW], _LASTED[b.SLOW])
        self._calm_steps = 0
        self.drift = Drift(at)
        self._nominal, self._point_mass = dynamics.nominal, _NO_MASS

    def bear(self, load: tuple[Array, Array] | None) -> None:
        """A load that the dynamics lack. It adds to what the sensors bear, and swings with the arm."""
        self._nominal, self._point_mass = self._dynamics.nominal, _NO_MASS
        if load:
            self._nominal, (parameters, self._point_mass) = self._nominal.copy(), load
            self._nominal[-len(parameters) :] += parameters

    def believe(self, live: Array) -> None:
        self.live[:] = live
        for taken in self._taken:
            taken.regressor[:] = 0.0

    def step(self) -> None:
        self._rung.append(self._momentum.bands[:, b.RINGING].copy())
        self._calm_steps += 1

    def excite(self) -> None:
        """A sudden swing of a calm arm is a touch. But a touch that has begun explains a swing at once."""
        self._calm_steps = 0

    @property
    def excited(self) -> bool:
        """Whether a touch has ended so lately that any swing may be its ringing."""
        return self._calm_steps < len(self._rung)

    def take(self, which: int, estimate: Estimate, error: Array) -> Measurement:
        """`error` is the last corrected residual."""
        band, taken = self._bands[which], self._taken[which]
        rung = self._lasted(which)
        inertial = self._dynamics.regressor(*self._motions[which])
        _measure(
            *taken[1:], which, band, inertial, self._nominal, self._point_mass, self._momentum.inertia,
            *self._constants, estimate.mean, estimate.covariance, estimate.levels, rung, self.drift.last,
            self.drift.state, error,
        )  # fmt: skip
        return taken

    def lasting(self, fast: Measurement, mean: Array) -> Measurement:
        """With its swings and rates corrected by `mean`, and left out: its passing noise allows for them."""
        at, momentum, regressor = self._at, self._momentum, fast.regressor.copy()
        swings = momentum.inertia * momentum.bands[b.FAST, b.BENDING] * self.live[:, None]
        regressor[:, at.delay : at.compliance] = 0.0
        regressor[:, at.compliance : at.gain] -= swings[:, self._dynamics.joints]
        return Measurement(fast.residual - (fast.regressor - regressor) @ mean, regressor, *fast[2:])

    def add_hidden_ringing(self, covariance: Array, estimate: Estimate) -> None:
        """Swings in the fast band that its sensors, or the learnt compliance, may miss."""
        _add_hidden_ringing(
            covariance, self._momentum.inertia, self._bands[b.FAST], self._lasted(b.FAST), estimate.mean,
            estimate.covariance, self._at.compliance, self._at.joints,
        )  # fmt: skip

    def _lasted(self, which: int) -> Array:
        rung: Array = self._bands[which][b.RINGING] if self.excited else self._rung[-_LASTED[which]][which]
        return rung

    def steady(self, which: int, estimate: Estimate) -> Array:
        """The passing covariance as it would be with no jolt and no ringing."""
        inertia, levels = self._momentum.inertia, estimate.levels[noise.VARIANCE, which]
        covariance = np.empty_like(inertia)
        noise.fill_steady(covariance, self._at, self._bands[which], np.zeros(len(inertia)), levels, inertia)
        return covariance


@c.kernel
def _add_hidden_ringing(
    covariance: Array, inertia: Array, band: Array, rung: Array, mean: Array, doubt: Array, first: int,
    joints: int,
) -> None:  # fmt: skip
    for j in range(joints):
        i, k = WRENCH + j, first + j
        swing = (mean[k] ** 2 + doubt[k, k]) * band[b.HIDDEN, i] + _LEAST_COMPLIANCE**2 * max(rung[i], 0.0)
        noise.add_along(covariance, inertia[i], swing)


@c.kernel
def _measure(
    regressor: Array, passing: Array, screws: Array, bodies: Array, live: Array, ringing: Array, which: int,
    band: Array, inertial: Array, nominal: Array, point_mass: Array, inertia: Array, at: Layout,
    placements: Array, twists: Array, own_screws: Array, gravity: Array, mean: Array, doubt: Array,
    levels: Array, rung: Array, last: Array, friction: Array, error: Array,
) -> None:  # fmt: skip
    poses = body_poses(placements, twists, band[b.POSITION, WRENCH : WRENCH + at.joints])
    b.blend(screws, sensor_map(Channels(bodies, own_screws), poses), 1.0, len(screws))
    if point_mass[3]:
        inertia, point = inertia.copy(), c.to_root(poses[-1], c.vector(point_mass))
        for axis in range(3):
            along = np.array([c.add(c.vector(row), c.cross(c.vector(row, 3), point))[axis] for row in screws])
            noise.add_along(inertia, along, point_mass[3])
    # A sensor's gain acts on a touch too. The slow band has only a touch's tail, which must teach no gain.
    for i in range(len(inertial)):
        load = -band[b.FELT, i] * (which == b.FAST)
        for k in range(len(nominal)):
            load += inertial[i, k] * nominal[k]
        band[b.LOAD, i] = load
    if which == b.SLOW:
        _leave_out_slight(at, band, inertia, mean)
    first = at.compliance - WRENCH
    for j in range(WRENCH, WRENCH + at.joints):  # the sensors bear the links' swings, which no encoder shows
        for i in range(at.channels):
            band[b.LOAD, i] -= inertia[i, j] * mean[first + j] * band[b.BENDING, j]
    fill_regressor(regressor, at, live, band, inertial, inertia, screws, gravity)
    for i in range(WRENCH, WRENCH + at.joints):
        ringing[i] = max(rung[i], 0.0) * (mean[first + i] ** 2 + doubt[first + i, first + i])
        ringing[i] += max(rung[i], 0.0) * _LEAST_COMPLIANCE**2 * (which == b.SLOW)
    noise.fill_steady(passing, at, band, ringing, levels[noise.VARIANCE, which], inertia)
    noise.add_sudden(passing, at, band, inertia, mean, doubt)
    noise.add_aliased(passing, at.joints, band, inertia)
    if which == b.FAST:
        add_turning(passing, band, last, friction, error)
    else:
        noise.add_along(passing, band[b.FELT], _TAIL_DOUBT**2)


@c.inner_kernel
def _leave_out_slight(at: Layout, band: Array, inertia: Array, mean: Array) -> None:
    """Rates and swings are derivatives of the sensors' own readings, ripple and friction included, which
    would teach a wrong delay and no compliance, and teach it firmly. So only a rate that the model shares
    stays in the regressor, and the rest is corrected by the delay as it stands."""
    moving = noise.activity(band) > _STILL
    for i in range(len(inertia)):
        rate, expected = band[b.RATE, i], band[b.MODEL_RATE, i] * moving
        band[b.RATE, i] = min(max(rate, min(expected, 0.0)), max(expected, 0.0))
        band[b.RESIDUAL, i] -= (rate - band[b.RATE, i]) * mean[at.delay + b.sensor_of(i, at.joints)]
        if abs(inertia[i, i] * band[b.BENDING, i]) * COMPLIANCE < _SLIGHT_SWING:  # it is noise, then
            band[b.BENDING, i], band[b.LATE, i] = 0.0, math.hypot(band[b.LATE, i], band[b.BENDING, i])
