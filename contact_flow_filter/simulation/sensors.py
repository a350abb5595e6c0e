"""What a driver makes of the true motion: each sensor's errors, then the rates, stamps and losses."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Triple
from contact_flow_filter.simulation.installation import Installation
from contact_flow_filter.simulation.plant import Motion
from contact_flow_filter.simulation.scenarios import PERIOD
from contact_flow_filter.values import Array

SENSOR_RADIUS = 0.05
"""A sensor's range of moments over its range of forces [m]. Cross-talk is a share of the range."""
_RANGES = np.repeat([1.0, SENSOR_RADIUS], 3)
_WRIST_SHARE = 0.3  # of the base sensor's errors of moment and of mounting
_WANDER_RATES = np.array([1.0, 0.37, 0.11])[:, None, None]


class Readings(NamedTuple):
    """A row for each joint sample."""

    time: Array
    position: Array
    velocity: Array | None
    effort: Array
    wrench: Array
    """In the sensor's frame."""
    has_wrench: Array
    """Whether the wrench sensors gave that row."""
    wrist: Array | None


class Sensors:
    def __init__(self, arm: Arm, installation: Installation, seed: int) -> None:
        self._installation, joints = installation, arm.joint_count
        self._noise, self._timing = np.random.default_rng([seed, 2]), np.random.default_rng([seed, 4])
        taper, stream = installation.taper(joints), installation.stream

        def each(sizes: Triple) -> Array:
            return np.concatenate([np.repeat(sizes[:2], 3), sizes[2] * taper])

        _, bias, drift = installation.deviates(joints)
        self._bias, self._drift = bias * each(installation.bias), drift * each(installation.drift)
        self._deviations = np.append(each(installation.noise), [installation.velocity_noise] * joints)
        self._wander = each(installation.wander) / len(_WANDER_RATES)
        self._wander_phases = stream("wander").uniform(0, 2 * np.pi, (len(_WANDER_RATES), 1, 6 + joints))
        self._offsets = installation.encoder_offset * stream("encoders").uniform(-1, 1, joints)
        self._gains = 1 + installation.torque_gain_error * stream("torque gains").uniform(-1, 1, joints)
        self._crosstalk = _torque_crosstalk(arm, installation)
        self._to_sensor = _wrench_sensor(installation)
        shares = stream("ripple").uniform(0.3, 1, (3, joints))
        phases = stream("ripple phases").uniform(0, 2 * np.pi, (3, joints))
        sizes = np.array([[installation.torque_ripple], *[[installation.torque_swell / 2]] * 2])
        orders = np.stack([installation.gear_orders(joints), np.ones(joints), np.full(joints, 2.0)])
        self._ripples = [
            row for row in zip(sizes * shares * taper, orders, phases, strict=True) if row[0].any()
        ]
        self._effort_lag = _Lag(installation.effort_lag, installation.effort_smoothing)
        self._velocity_lag = _Lag(0.0, installation.velocity_smoothing)
        self._wrench_lag = _Lag(installation.wrench_lag, 0.0)
        self._wrist = _WristSensor(installation, seed)
        self._tare: Array | None = None
        self._last_effort: Array | None = None
        self._last_tick = -installation.wrench_every

    def read(self, motion: Motion, first: int) -> tuple[Array, Readings]:
        """The rows of `motion` that are sampled, and their readings. The first row is at tick `first`."""
        installation = self._installation
        effort, wrench = motion.effort * self._gains, motion.wrenches[:, :6] @ self._to_sensor.T
        if installation.torque_crosstalk:
            effort += np.einsum(
                "tja,ja->tj", motion.wrenches[:, 6:].reshape(len(effort), -1, 6), self._crosstalk
            )
        effort, wrench = self._effort_lag(effort), self._wrench_lag(wrench)
        velocity = self._velocity_lag(motion.velocity)

        ticks = first + np.arange(len(effort))
        due = np.diff(np.arange(first - 1, first + len(effort)) * installation.joint_rate // 1000) > 0
        lost, stale, late = self._timing.random((len(ticks), 3)).T
        rows = np.flatnonzero(due & (lost >= installation.lost) & (ticks >= 0))
        ticks, position, time = ticks[rows], motion.position[rows], ticks[rows] * PERIOD
        errors, joints = self._errors(time), position.shape[1]
        effort, wrench = effort[rows] + errors[:, 6:-joints], wrench[rows]
        for size, order, phase in self._ripples:
            effort += size * np.sin(order * position + phase)
        turns = np.append(self._last_tick, ticks) // installation.wrench_every
        if len(rows):
            if self._tare is None:
                self._tare = (wrench[0] + self._bias[:6]) * installation.tared
            wrench, self._last_tick = wrench - self._tare, ticks[-1]
            effort = self._repeat(effort, stale[rows] < installation.stale)
        return rows, Readings(
            time + installation.jitter * late[rows],
            _rounded(position + self._offsets, installation.encoder_step),
            velocity[rows] + errors[:, -joints:] if installation.has_velocity else None,
            _rounded(effort, installation.torque_step),
            wrench + errors[:, :6],
            turns[1:] > turns[:-1],
            None if motion.wrist is None else self._wrist.read(motion.wrist, rows, time),
        )

    def _errors(self, time: Array) -> Array:
        """Noise, bias and drift of the wrench and the torques, then the velocities' noise."""
        errors = _noise(self._deviations, len(time), self._installation, self._noise)
        errors[:, : len(self._bias)] += self._bias + self._drift * time[:, None]
        if self._wander.any():
            errors[:, : len(self._bias)] += self._wander * _waves(
                time, self._wander_phases, self._installation
            )
        return np.array(errors)

    def _repeat(self, effort: Array, stale: Array) -> Array:
        if not self._installation.stale:
            return effort
        known = np.vstack([effort[0] if self._last_effort is None else self._last_effort, effort])
        effort = known[np.maximum.accumulate(np.arange(1, len(known)) * ~stale)]
        self._last_effort = effort[-1]
        return effort


class _WristSensor:
    """Worn as the base sensor is, with errors of its own. It is smaller, and pinned to its flange."""

    def __init__(self, installation: Installation, seed: int) -> None:
        shift, turn = installation.mounting_error
        self._installation = own = replace(
            installation,
            sensor_xyz=(0.0, 0.0, 0.0),
            sensor_rpy=(0.0, 0.0, 0.0),
            mounting_error=(_WRIST_SHARE * shift, _WRIST_SHARE * turn),
            seed=int(installation.stream("wrist sensor").integers(2**31)),
        )
        self._deviations, bias, drift, wander = (
            np.repeat([force, _WRIST_SHARE * moment], 3)
            for force, moment, _ in (own.noise, own.bias, own.drift, own.wander)
        )
        self._bias, self._drift = np.multiply((bias, drift), own.deviates(0)[1:])
        self._wander = wander / len(_WANDER_RATES)
        self._phases = own.stream("wander").uniform(0, 2 * np.pi, (len(_WANDER_RATES), 1, 6))
        self._to_sensor, self._lag = _wrench_sensor(own), _Lag(own.wrench_lag, 0.0)
        self._noise = np.random.default_rng([seed, 5])
        self._tare: Array | None = None

    def read(self, loads: Array, rows: Array, time: Array) -> Array:
        own, wrench = self._installation, self._lag(loads @ self._to_sensor.T)[rows] + self._bias
        if len(rows):
            self._tare = wrench[0] * own.tared if self._tare is None else self._tare
            wrench -= self._tare
        wrench += self._drift * time[:, None] + self._wander * _waves(time, self._phases, own)
        return np.array(wrench + _noise(self._deviations, len(time), own, self._noise))


def _noise(deviations: Array, count: int, installation: Installation, rng: np.random.Generator) -> Array:
    tails, shape = installation.tails, (count, len(deviations))
    if math.isfinite(tails):
        return np.array(deviations * math.sqrt(1 - 2 / tails) * rng.standard_t(tails, shape))
    return np.array(deviations * rng.normal(size=shape))


def _waves(time: Array, phases: Array, installation: Installation) -> Array:
    turns = 2 * np.pi / installation.wander_period * _WANDER_RATES * time[:, None]
    return np.array(
        np.sin((turns + phases).astype(np.float32)).sum(axis=0)
    )  # float32 is several times faster


class _Lag:
    """A delay and a low-pass on the columns of successive blocks, which starts settled."""

    def __init__(self, delay: float, smoothing: float) -> None:
        whole, part = divmod(delay / PERIOD, 1)
        kept = smoothing / (smoothing + PERIOD)
        self._filter = (1 - kept) * np.array([0.0] * int(whole) + [1 - part, part]), [1.0, -kept]
        self._active = bool(delay or smoothing)
        self._start: Array | None = None

    def __call__(self, values: Array) -> Array:
        if not self._active:
            return values
        if self._start is None:
            self._start, self._state = values[0], np.zeros((len(self._filter[0]) - 1, values.shape[1]))
        change, self._state = lfilter(*self._filter, values - self._start, axis=0, zi=self._state)
        return np.array(self._start + change)


def _rounded(values: Array, step: float) -> Array:
    return np.round(values / step) * step if step else values


def _torque_crosstalk(arm: Arm, installation: Installation) -> Array:
    """For each joint, what its sensor takes from the forces and the other two moments that it bears."""
    rows = installation.stream("torque cross-talk").uniform(-1, 1, (arm.joint_count, 6))
    rows -= arm.chain.twists * np.sum(rows * arm.chain.twists, axis=1, keepdims=True)
    return np.array(installation.torque_crosstalk * rows * SENSOR_RADIUS / _RANGES)


def _wrench_sensor(installation: Installation) -> Array:
    """From the load about the root link's origin to the sensor's reading."""
    directions = installation.stream("mounting").normal(size=(2, 3))
    shift, turn = (directions.T / np.linalg.norm(directions, axis=1) * installation.mounting_error).T
    pose = pose_from(np.array(installation.sensor_xyz) + shift, np.array(installation.sensor_rpy))
    rotation, lever = (
        (pose[:3, :3] @ Rotation.from_rotvec(turn).as_matrix()).T,
        np.cross(np.eye(3), pose[:3, 3]),
    )
    sizes = np.where(np.eye(6), installation.wrench_gain_error, installation.wrench_crosstalk)
    mixing = sizes * installation.stream("base sensor").uniform(-1, 1, (6, 6)) * _RANGES[:, None] / _RANGES
    return np.array(
        (np.eye(6) + mixing) @ np.block([[rotation, 0 * rotation], [-rotation @ lever, rotation]])
    )
