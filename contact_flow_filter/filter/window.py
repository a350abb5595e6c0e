"""The recent past as a few frames, each the mean of a stretch of observations, and their likelihood.

Frames are short near the present and near the birth of a further contact, and long elsewhere.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import body_maps
from contact_flow_filter.filter.model import Model
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import Chain, body_poses
from contact_flow_filter.values import GRIP, WRENCH, Array, Observation

FRAMES = 8
_LONGEST = 0.2  # [s] of a frame; over more, the mean pose and force do not give the mean residual
_SUBTRACTED = 0.03  # share by which the wrench of a contact that has died may be wrong
_LEVERS = np.repeat([1.0, GRIP], 3)


class Evidence(NamedTuple):
    """A window as every hypothesis is weighed against it. Each array has a row for each frame."""

    times: Array
    targets: Array
    """The residual less what the frame before predicts of its error, whitened."""
    maps: Array
    """To `targets`, from wrenches in the frame before and in this one; (frames, 2, bodies, 6, channels)."""
    changes: Array
    """The share by which a force is expected to grow since the frame before, and the angle to turn."""


class Window:
    def __init__(self, chain: Chain, channels: Channels, model: Model) -> None:
        self._chain, self._channels, self._model = chain, channels, model
        size = len(channels.bodies)
        self._turning = channels.screws[:, 3:].any(axis=1)
        fields = [(name, float) for name in ("count", "start", "end", "time")]
        self._frames = np.zeros(
            FRAMES + 1,
            [
                *fields,
                ("position", float, len(chain.twists)),
                ("residual", float, size),
                ("sensor", float, (size, size)),
                ("model", float, (size, size)),
            ],
        )
        self._rows = self._frames.view(float).reshape(FRAMES + 1, -1)
        self.clear()

    def clear(self) -> None:
        self._count, self._closes, self._correlation_time = 0, -math.inf, 0.0

    @property
    def frames(self) -> Array:
        return self._frames[: self._count]

    def add(self, observation: Observation, births: Sequence[float]) -> bool:
        """Average it into the newest frame, or start another. Returns whether the newest is now complete."""
        time, (sensor, model, self._correlation_time) = observation.time, observation.noise
        if time >= self._closes:
            self._open(time, births)
        row = self._rows[self._count - 1]
        period = _add(row, time, observation.lagged_position, observation.residual, sensor, model)
        if complete := time + 1.5 * period > self._closes or period > 0.7 * self._correlation_time:
            self._closes = -math.inf
        return complete

    def close(self) -> None:
        """The next observation starts a frame, so that a change is not averaged with what came before."""
        self._closes = -math.inf

    def evidence(self) -> Evidence:
        frames = self.frames
        spans = frames["end"] - frames["start"]
        shares = self._correlation_time / np.hypot(self._correlation_time, spans)
        times = frames["time"].copy()
        sensors = frames["sensor"] * shares[:, None, None]
        positions, residuals, lasting = (frames[name].copy() for name in ("position", "residual", "model"))
        targets, maps, changes = _whiten(
            *self._chain, self._channels, positions, residuals, sensors, lasting, self._model
        )
        return Evidence(times, targets, maps, _expected(changes, times, self._model))

    def least_force(self, lever: float) -> float:
        """That the residual proves beyond its passing noise, if no lever is longer than this [N]."""
        frames = self.frames
        proved = abs(frames["residual"]) - 3 * np.sqrt(np.einsum("fii->fi", frames["sensor"]))
        return float((proved / np.where(self._turning, lever, 1.0)).max())

    def distrust(self, variances: Array) -> None:
        """Raise each channel's lasting error to at least this, in every frame."""
        diagonals = np.einsum("fii->fi", self.frames["model"])
        np.maximum(diagonals, variances, out=diagonals)

    def subtract(self, body: int, wrenches: Array) -> None:
        """Take a contact that has died out of the frames. It has a wrench on its body for each.

        Its error stays behind, and must not be taken for a further contact.
        """
        for frame, wrench in zip(self.frames, wrenches, strict=True):
            maps = body_maps(self._channels, body_poses(*self._chain, frame["position"].copy()))
            frame["residual"] -= wrench @ maps[body]
            doubt = _SUBTRACTED * np.linalg.norm(wrench / _LEVERS) * _LEVERS[:, None] * maps[body]
            frame["model"] += doubt.T @ doubt

    def _open(self, time: float, births: Sequence[float]) -> None:
        self._frames[self._count] = 0
        self._frames["start"][self._count] = self._frames["end"][self._count] = time
        if self._count:  # the frames leave no time between them
            self._frames["start"][self._count] = max(
                self._frames["end"][self._count - 1], time - self._correlation_time
            )
        self._closes = self._frames["start"][self._count] + self._correlation_time
        self._count += 1
        if self._count > FRAMES:
            _thin(
                self._rows,
                np.array([*births, time]),
                self._correlation_time,
                _TIME + 1 + len(self._chain.twists),
                len(self._channels.bodies),
                self._model,
            )
            self._count -= 1


_COUNT, _START, _END, _TIME = range(4)  # a frame's first fields; all from _TIME on are means


@c.kernel
def _add(row: Array, time: float, position: Array, residual: Array, sensor: Array, model: Array) -> float:
    """Returns the time since the observation before."""
    row[_COUNT] += 1
    share, period, at = 1 / row[_COUNT], time - row[_END] if row[_COUNT] > 1 else time - row[_START], _TIME
    row[_END] = time
    row[_TIME] += share * (time - row[_TIME])
    for values in (position, residual, sensor.ravel(), model.ravel()):
        for value in values:
            at += 1
            row[at] += share * (value - row[at])
    return period


@c.kernel
def _thin(rows: Array, events: Array, shortest: float, residual: int, channels: int, model: Model) -> None:
    """Merge the two frames that are shortest for their distance from an event, or drop the further one."""
    distances, least, i = np.empty(FRAMES), math.inf, 0
    for j in range(FRAMES):
        distances[j] = math.inf
        for event in events:
            distances[j] = min(distances[j], abs(rows[j, _TIME] - event) + shortest)
    for j in range(FRAMES - 1):
        length = rows[j, _END] - rows[j, _START] + rows[j + 1, _END] - rows[j + 1, _START]
        change = size = 1e-12
        for at in range(residual, residual + channels):
            change += (rows[j + 1, at] - rows[j, at]) ** 2
            size += (rows[j + 1, at] ** 2 + rows[j, at] ** 2) / 2
        loss = length / min(distances[j], distances[j + 1]) * (model.alike + math.sqrt(change / size))
        if loss < least:
            least, i = loss, j
    if rows[i + 1, _END] - rows[i, _START] < _LONGEST:
        rows[i + 1, _COUNT] += rows[i, _COUNT]
        rows[i + 1, _START] = rows[i, _START]
        for at in range(_TIME, rows.shape[1]):
            rows[i + 1, at] += rows[i, _COUNT] / rows[i + 1, _COUNT] * (rows[i, at] - rows[i + 1, at])
    elif distances[i + 1] > distances[i] or (i == 0 and events[-1] - rows[0, _TIME] < model.reach):
        i += 1
    for j in range(i, FRAMES):
        for at in range(rows.shape[1]):
            rows[j, at] = rows[j + 1, at]


@c.kernel
def _whiten(
    placements: Array, twists: Array, channels: Channels, positions: Array, residuals: Array, sensors: Array,
    lasting: Array, model: Model,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """`Evidence`'s targets and maps, and how much each frame's residual grew and turned."""
    frames, size = residuals.shape
    targets, maps = np.empty((frames, size)), np.zeros((frames, 2, len(placements) + 1, WRENCH, size))
    joint, changes = np.zeros((2 * size, 2 * size)), np.zeros((frames, 2))
    work, inverse = np.empty((2, size, size)), np.empty((2 * size, size))
    plain = body_maps(channels, body_poses(placements, twists, positions[0]))
    for i in range(frames):
        h, before = max(i - 1, 0), plain
        plain = body_maps(channels, body_poses(placements, twists, positions[i]))
        _harmonic_mean(lasting[h], lasting[i], joint[size:, :size], work)
        for a in range(size):
            for b in range(size):
                joint[a, b] = sensors[h, a, b] + lasting[h, a, b]
                joint[size + a, size + b] = sensors[i, a, b] + lasting[i, a, b]
                joint[size + a, b] *= (i > 0) * model.persistence
        c.cholesky(joint, 2 * size)
        _last_rows_of_inverse(joint, inverse)
        for a in range(size):
            targets[i, a] = 0.0
            for b in range(size):
                targets[i, a] += inverse[b, a] * residuals[h, b] + inverse[size + b, a] * residuals[i, b]
        _multiply(before, inverse[:size], maps[i, 0])
        _multiply(plain, inverse[size:], maps[i, 1])
        noise = 0.0
        for a in range(size):
            noise += (sensors[h, a, a] + sensors[i, a, a]) / (2 * (sensors[h, a, a] + lasting[h, a, a]))
        changes[i, 0], changes[i, 1] = _change(joint, residuals[h], residuals[i], noise, work[0])
    return targets, maps, changes


@c.kernel
def _expected(changes: Array, times: Array, model: Model) -> Array:
    """Forces change at about the residual's median rate, and hardly where it stays the same."""
    expected = np.zeros_like(changes)
    for kind in range(2):
        median, total = math.inf, 0.0
        for i in range(1, len(times)):
            total += min(times[i] - times[i - 1], _LONGEST)
        for i in range(1, len(times)):
            rate, slower = changes[i, kind] / (times[i] - times[i - 1]), 0.0
            for j in range(1, len(times)):
                period = times[j] - times[j - 1]
                slower += min(period, _LONGEST) * (changes[j, kind] <= 1.000001 * rate * period)
            median = min(median, rate) if slower >= total / 2 else median
        for i in range(1, len(times)):
            own = math.hypot(changes[i, 0], changes[i, 1])
            period = times[i] - times[i - 1]
            expected[i, kind] = model.agility * min(median * period, own) + model.tremor * math.sqrt(period)
    return expected


@c.inner_kernel
def _harmonic_mean(first: Array, second: Array, mean: Array, work: Array) -> None:
    """The most that two covariances can be taken to share: all if they are equal, else about the smaller.

    2 A (A + B)⁻¹ B = 2 A - 2 A (A + B)⁻¹ A.
    """
    size, factor, rows = len(first), work[0], work[1]
    for a in range(size):
        for b in range(size):
            factor[a, b], rows[a, b] = first[a, b] + second[a, b] + 1e-10 * (a == b), first[a, b]
    c.cholesky(factor, size)
    for a in range(size):
        c.whiten(factor, rows[a], size)
        for b in range(a + 1):
            total = first[a, b]
            for k in range(size):
                total -= rows[a, k] * rows[b, k]
            mean[a, b] = mean[b, a] = 2 * total


@c.inner_kernel
def _last_rows_of_inverse(factor: Array, columns: Array) -> None:
    """Of a `cholesky` factor, transposed: they whiten the second half of a vector, given the first."""
    total, size = columns.shape
    for j in range(total - 1, -1, -1):
        for a in range(size):
            columns[j, a] = j == total - size + a
        for k in range(j + 1, total):
            for a in range(size):
                columns[j, a] -= factor[k, j] * columns[k, a]
        for a in range(size):
            columns[j, a] *= factor[j, j]


@c.inner_kernel
def _multiply(maps: Array, matrix: Array, product: Array) -> None:
    for body in range(len(maps)):
        for k in range(WRENCH):
            for b in range(len(matrix)):
                if maps[body, k, b] != 0:
                    for a in range(len(matrix)):
                        product[body, k, a] += maps[body, k, b] * matrix[b, a]


@c.inner_kernel
def _change(factor: Array, before: Array, now: Array, noise: float, work: Array) -> tuple[float, float]:
    """The share by which a whitened residual grew, and the chord by which it turned."""
    size, product = len(now), 0.0
    for a in range(size):
        work[0, a], work[1, a] = before[a], now[a]
    first, second = (math.sqrt(c.whiten(factor, work[0], size)), math.sqrt(c.whiten(factor, work[1], size)))
    for a in range(size):
        product += work[0, a] * work[1, a]
    cosine = product / (first * second + 1e-12)
    return abs(second - first) / (max(first, second) + 1e-12), math.sqrt(
        max(2 - 2 * cosine - noise / (first * second + 1e-12), 0.0)
    )
