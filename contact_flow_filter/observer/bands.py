"""Two low-passed views of the residual, and of every signal that the error model needs, all lagging alike.

Three first-order stages give the fast band, and two more the slow band. The differences of successive
stages are a band's derivatives. A band is a table with a row for each signal and a column for each channel.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.values import WRENCH, Array

BASE, JOINTS, WRIST = range(3)
"""The sensors, in the order of their channels."""
FAST, SLOW = range(2)
SLOW_CORNER = 40.0
"""[1/s] At an arm's lowest first mode, so that the slow band holds little of its ringing."""

RESIDUAL, MEASURED, POSITION, VELOCITY, ACCELERATION = range(5)
STICK = 5
"""From -1 to 1: the share of a joint's friction that its travel has built up."""
SPIKE, JOLT = 6, 7
"""What lone outliers may have added to the measurement, and to the acceleration."""
FELT = 8
"""The part of the residual that was taken for a touch."""
EFFORT = 9
FILTERED = 10
"""The rows above pass through the stages. Those below are derived."""
LOAD, RATE, MODEL_RATE = 10, 11, 12
"""What the model expects of a sensor, as of the last `Measurement`; how fast each changes."""
BENDING = 13
"""The effort's second derivative, which is how an elastic joint's link swings."""
SLIDE = 14
"""From -1 to 1: the share of a joint's friction that its speed has built up."""
RINGING, JOLTING = 15, 16
"""Squared envelopes of the bending, and of the acceleration above the slow band."""
WHITE, ENCODER, HIDDEN = 17, 18, 19
"""The variances that white noise leaves in the measurement, in the acceleration, and in the bending."""
UNGATED, LATE = 20, 21
"""The bending with its noise; and what it may lack for coming late, which is most where it crosses zero."""
STRIDE = 22
"""How far a joint turns between two values of the slowest sensor."""
ROWS = 23

_SLIDING = 0.02  # [rad/s] at which friction that follows the speed has mostly set in
_RINGING_TIME = 0.06  # [s] bridges the zero crossings of a vibration of 5 Hz or more
_MISWEIGHED = 0.25  # of an acceleration that the gate takes for noise, and that is thus not corrected for
_LATENESS = 0.004  # [s] of a driver's filter and a joint's damping, besides half a sample
_NOISE_GATE = 3.5  # standard deviations; white noise passes it in one sample of 2,000


@c.inner_kernel
def sensor_of(channel: int, joints: int) -> int:
    return int(channel >= WRENCH) + int(channel >= WRENCH + joints)


@c.inner_kernel
def blend(matrix: Array, towards: Array, share: float, rows: int) -> None:
    for i in range(rows):
        for j in range(matrix.shape[1]):
            matrix[i, j] = (1 - share) * matrix[i, j] + share * towards[i, j]


@c.inner_kernel
def gated(value: float, variance: float) -> float:
    """Zero within the noise. The residual has the same noise, and a fit would take it for physics."""
    return value * max(1 - _NOISE_GATE**2 * variance / (value**2 + 1e-18), 0.0)


@c.inner_kernel
def _gain(corner: float, period: float) -> float:
    """Backward Euler: a stage lags by 1 / corner at any rate, and its rate is corner (input - output)."""
    return 1 - 1 / (1 + corner * period)


@c.kernel
def smooth(stages: Array, sample: Array, corner: float, period: float, settled: float) -> None:
    """Until the fast band has `settled` for a while [s], the slow band is its mean."""
    for i in range(sample.shape[1]):
        sample[FELT, i] = stages[0, FELT, i] = stages[1, FELT, i] = stages[2, FELT, i]
    slow = max(_gain(SLOW_CORNER, period), 2 * period / (settled + 2 * period)) if settled > 0 else 1.0
    for k in range(len(stages)):
        blend(stages[k], stages[k - 1] if k else sample, _gain(corner, period) if k < 3 else slow, FILTERED)


@c.kernel
def describe(
    bands: Array, stages: Array, noise: Array, gains: Array, corner: float, period: float, slowest: float
) -> None:
    """Fill both bands. `noise` has the white variances of the measurements and of the velocities."""
    for which, own in enumerate((corner, SLOW_CORNER)):
        band, last = bands[which], stages[2 + 2 * which]
        _derive(band, stages[2 * which], stages[1 + 2 * which], last, own, noise, gains[which], period)
        for j in range(WRENCH, bands.shape[2]):
            band[STRIDE, j] = abs(band[VELOCITY, j]) * slowest
    for j in range(WRENCH, bands.shape[2]):
        sudden = stages[2, ACCELERATION, j] - 2 * stages[3, ACCELERATION, j] + stages[4, ACCELERATION, j]
        bands[FAST, JOLTING, j] = max(sudden**2, bands[FAST, JOLTING, j] * (1 - _gain(SLOW_CORNER, period)))


@c.inner_kernel
def _derive(
    band: Array, first: Array, second: Array, last: Array, corner: float, noise: Array, gains: Array,
    period: float,
) -> None:  # fmt: skip
    blend(band, last, 1.0, FILTERED)
    for i in range(band.shape[1]):
        white, encoder = noise[0, i], noise[1, i]
        band[WHITE, i], band[ENCODER, i] = gains[0] * white, gains[1] * encoder
        band[HIDDEN, i] = gains[2] * white
        rate = corner * (second[MEASURED, i] - last[MEASURED, i])
        band[RATE, i] = gated(rate, gains[1] * white)
        band[MODEL_RATE, i] = rate + corner * (second[RESIDUAL, i] - last[RESIDUAL, i])
        bending = corner**2 * (first[EFFORT, i] - 2 * second[EFFORT, i] + last[EFFORT, i])
        band[LATE, i] = (bending - band[UNGATED, i]) * (_LATENESS / period + 0.5) * (corner == SLOW_CORNER)
        band[UNGATED, i], band[BENDING, i] = bending, gated(bending, band[HIDDEN, i])
        beyond_noise = 2 * bending**2 - 3 * band[HIDDEN, i]
        band[RINGING, i] += _gain(1 / _RINGING_TIME, period) * (beyond_noise - band[RINGING, i])
        band[ACCELERATION, i] = gated(last[ACCELERATION, i], band[ENCODER, i])
        ungated = _MISWEIGHED * (last[ACCELERATION, i] - band[ACCELERATION, i])
        band[JOLT, i] = math.hypot(band[JOLT, i], ungated)
        band[VELOCITY, i] = gated(last[VELOCITY, i], gains[0] * encoder)
        band[SLIDE, i] = math.tanh(band[VELOCITY, i] / _SLIDING) if band[VELOCITY, i] else 0.0


@c.kernel
def white_noise_gains(corner: float, period: float, gains: Array) -> None:
    """For each band, the variance that unit white noise leaves in it, in its rate, and in that rate's."""
    stages = np.zeros(6)
    gains[:] = 0.0
    for tick in range(min(int(12 / (min(corner, SLOW_CORNER) * period)) + 8, 5000)):
        stages[0] = tick == 0
        for k in range(1, 6):
            stages[k] += _gain(corner if k < 4 else SLOW_CORNER, period) * (stages[k - 1] - stages[k])
        for band, k, own in ((FAST, 3, corner), (SLOW, 5, SLOW_CORNER)):
            gains[band, 0] += stages[k] ** 2
            gains[band, 1] += (own * (stages[k - 1] - stages[k])) ** 2
            gains[band, 2] += (own**2 * (stages[k - 2] - 2 * stages[k - 1] + stages[k])) ** 2
