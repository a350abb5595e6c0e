"""The motion of an arm at work: moves, jolts, reversals, creeping and rests, each from rest to rest."""

import numpy as np

from contact_flow_filter.simulation.scenarios import PERIOD, smooth_step, ticks, waves
from contact_flow_filter.values import Array

FASTEST = 1.8  # [rad/s]
HARDEST = 10.0  # [rad/s²]
QUICKEST_STOP = 0.06  # [s]
_PEAK_SPEED, _PEAK_ACCELERATION = 1.875, 5.78  # of `smooth_step`


def work(pose: Array, lower: Array, upper: Array, length: float, rng: np.random.Generator) -> Array:
    """Joint positions for `length` seconds, from `pose` and between `lower` and `upper`."""
    path = np.empty((round(length / PERIOD), len(pose)))
    done = 0
    while done < len(path):
        way = rng.uniform(lower, upper) - pose
        if rng.random() < 0.4:  # some joints stand still while others move
            way *= rng.permutation(len(pose)) <= rng.integers(len(pose))
        act = (_move, _jolt, _reverse, _creep, _rest)[rng.choice(5, p=[0.35, 0.2, 0.15, 0.1, 0.2])]
        part = pose + act(way, rng)
        if done + len(part) > len(path):
            part = pose + _hold(between(0.1, 0.5, rng))[: len(path) - done]
        path[done : done + len(part)] = part
        done, pose = done + len(part), part[-1]
    return path


def between(least: float, most: float, rng: np.random.Generator) -> float:
    """Uniform in the logarithm."""
    return float(least * (most / least) ** rng.random())


def cruise(start: float, steady: float, stop: float) -> Array:
    """The travel at unit speed, in a column: gather speed, keep it and stop, in these times [s]."""
    times = ticks(start + steady + stop + 3 * PERIOD)
    speed = smooth_step(times / start) - smooth_step((times - start - steady) / stop)
    return np.array(PERIOD * np.cumsum(speed, axis=0))


def _move(way: Array, rng: np.random.Generator) -> Array:
    speed, far = between(0.1, FASTEST, rng), abs(way).max()
    distance = min(float(far), speed * between(0.3, 3.0, rng))
    time = max(_PEAK_SPEED * distance / speed, np.sqrt(_PEAK_ACCELERATION * distance / HARDEST))
    return np.array(way * distance / far * smooth_step(ticks(time + 3 * PERIOD) / time))


def _jolt(way: Array, rng: np.random.Generator) -> Array:
    """A steady speed that ends abruptly, and may begin so."""
    stop = QUICKEST_STOP * (1.0 if rng.random() < 0.5 else between(1, 4, rng))
    travel = cruise(stop if rng.random() < 0.5 else 0.4, between(0.02, 1.0, rng), stop)
    speed = between(0.3, 1.0, rng) * HARDEST * stop / _PEAK_SPEED
    return np.array(way * travel * min(speed / abs(way).max(), 1 / travel[-1, 0]))


def _reverse(way: Array, rng: np.random.Generator) -> Array:
    """Each joint goes to and fro at its own pace, by a hair or by a lot."""
    length, fastest = rng.uniform(2, 5), between(0.3, 2.0, rng)
    times = ticks(length)
    fade = smooth_step(times / 0.7) * smooth_step((times[-3] - times) / 0.7)
    swing = min(between(0.004, 0.5, rng), 1.0 / fastest**2 * HARDEST / 30, abs(way).max())
    return np.array(way * swing / abs(way).max() * fade * (1 + waves(times, len(way), 0.2, fastest, rng)) / 2)


def _creep(way: Array, rng: np.random.Generator) -> Array:
    travel = cruise(0.3, rng.uniform(1, 6), 0.3)
    return np.array(way * travel * min(between(0.001, 0.05, rng) / abs(way).max(), 1 / travel[-1, 0]))


def _rest(way: Array, rng: np.random.Generator) -> Array:
    return _hold(between(0.1, 2.0, rng) if rng.random() < 0.85 else between(4.0, 30.0, rng))


def _hold(length: float) -> Array:
    return 0 * ticks(length)
