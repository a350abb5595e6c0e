"""The process model of the parameters that drift. Each has a bound, which no wait can exceed."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer.error_model import Layout
from contact_flow_filter.observer.momentum import PRESLIDING
from contact_flow_filter.observer.noise import activity
from contact_flow_filter.values import WRENCH, Array

_FADE, _SHARE, _BOUND = range(3)
"""The rows of a step: a parameter is multiplied by the first, and its variance grows by a share of its
distance from the bound."""
_FRICTION, _UNREST, _WOUND, _WINDING, _SHAKEN, _BIAS = range(6)

_BIAS_BOUND = 1.5, 0.2, 0.1  # [N, N·m, N·m] of a sensor that warms up
_BIAS_TIME = 600.0  # [s] which that takes
_POSE_LENGTH = 0.7  # [rad] of travel over which an unmodelled error holds
_STICTION_BOUND = 0.7  # of a joint's friction, which at rest may be anywhere between its two signs
_STRAYED = 0.3  # [N·m] is the most friction that straying proves, or a slow push would excuse itself
_RESTING_TIME = 60.0  # [s] in which friction relaxes on an arm that has long been still
_SHAKEN_TIME = 1.0  # [s] the same while the arm moves, and for twice as long after
_TURN_TIME = 0.3  # [s] for which friction goes on changing after its law has turned
_SLIGHT = 0.4  # of a joint's friction; a smaller error needs less excuse
_HELD_BACK, _LEFT_BEHIND = 0.04, 0.25  # of the bound, for a push as large as the friction that comes, or goes
_WINDUP = 5e-5  # [rad] that a motor turns to load a stuck link with its friction: 0.5 N·m at 10 kN·m/rad


class Drift:
    def __init__(self, at: Layout) -> None:
        self._at, self._step = at, np.empty((at.friction, 3))
        self.last = np.zeros((b.ROWS, at.channels))
        """The slow band at the last step."""
        self.state = np.zeros((6, at.channels))
        self.state[_BIAS] = at.per_channel(*_BIAS_BOUND) ** 2
        self._begun = False

    @property
    def activity(self) -> float:
        """As `noise.activity`, but it fades slowly."""
        return float(self.state[_SHAKEN, 0])

    def step(
        self, period: float, band: Array, mean: Array, doubt: Array, unmodelled: Array, error: Array
    ) -> tuple[Array, float]:
        """A step for `accumulate`, and how far the arm has moved in it [rad]."""
        if not self._begun:
            self.last[:], self._begun = band, True
        travel = _step(
            self._step, self._at, period, band, self.last, self.state, mean, doubt, unmodelled, error
        )
        return self._step, travel

    def bounds(self, unmodelled: Array) -> Array:
        """The variance that drift can add to each channel, however long it goes on."""
        return np.array(self.state[_BIAS] + 2 * unmodelled + _STICTION_BOUND**2 * self.state[_FRICTION])


@c.kernel
def _step(
    step: Array, at: Layout, period: float, band: Array, last: Array, state: Array, mean: Array, doubt: Array,
    unmodelled: Array, error: Array,
) -> float:  # fmt: skip
    travel = 0.0
    for i in range(len(error)):
        travel += (band[b.POSITION, i] - last[b.POSITION, i]) ** 2
    kept = math.exp(-math.sqrt(travel) / _POSE_LENGTH)
    for i in range(len(error)):
        c.store(step[at.bias + i], 0, (1.0, -math.expm1(-period / _BIAS_TIME), state[_BIAS, i]))
        c.store(step[at.unmodelled + i], 0, (kept, 1 - kept**2, 2 * unmodelled[i]))
    state[_SHAKEN, 0] = max(activity(band), state[_SHAKEN, 0] * math.exp(-period / (2 * _SHAKEN_TIME)))
    _size_friction(at, band, mean, doubt, state[_FRICTION])
    for i in range(WRENCH, WRENCH + at.joints):
        c.store(step[at.stiction + i - WRENCH], 0, _stiction(period, band, last, state, error[i], i))
    b.blend(last, band, 1.0, b.ROWS)
    return math.sqrt(travel)


@c.inner_kernel
def _size_friction(at: Layout, band: Array, mean: Array, doubt: Array, squares: Array) -> None:
    """The mean square of each joint's friction. One that has strayed far from its law has that much."""
    joints = at.joints
    for j in range(joints):
        stick, slide, loaded = at.friction + j, at.friction + joints + j, at.friction + 3 * joints + j
        size = mean[stick] + mean[slide] + mean[loaded] * abs(band[b.LOAD, WRENCH + j])
        variance = doubt[stick, stick] + 2 * doubt[stick, slide] + doubt[slide, slide]
        strayed = min(abs(mean[at.stiction + j]) / 2, _STRAYED)
        squares[WRENCH + j] = max(abs(size), strayed) ** 2 + variance


@c.inner_kernel
def _stiction(period: float, band: Array, last: Array, state: Array, error: float, i: int) -> c.Vector:
    """Friction leaves its law as that turns, as the joint creeps, is pushed or rests, and as it winds up."""
    still, turned = 1 - band[b.SLIDE, i] ** 2, _turned(band, last, i)
    slid, fading = abs(band[b.POSITION, i] - last[b.POSITION, i]) / PRESLIDING, math.exp(-period / _TURN_TIME)
    loaded = (abs(band[b.FELT, i]) - abs(last[b.FELT, i])) / (math.sqrt(state[_FRICTION, i]) + 1e-9)
    pushed = max(_HELD_BACK * loaded, -_LEFT_BEHIND * loaded)
    unrest = state[_UNREST, i] + turned
    state[_UNREST, i] = unrest * fading
    turning = min(unrest, 1.0) * (turned + unrest * (1 - fading))  # a small turn errs by no more than itself

    # Friction opposes a motion, and a push goes with it. So winding up excuses errors of one sign only.
    _wind_up(band, last, state, fading, i)
    needed = min(error**2 / (_SLIGHT**2 * state[_FRICTION, i] + 1e-18), 1.0) * (
        state[_WINDING, i] * error < 0
    )
    opposed = min(state[_WINDING, i] ** 2, 2.0) * needed
    creeping = slid * band[b.STICK, i] ** 8
    resting = period * (1 / _RESTING_TIME + state[_SHAKEN, 0] / _SHAKEN_TIME + 3 * opposed / _TURN_TIME)
    bound = (_STICTION_BOUND**2 + still * min(opposed, 1.0)) * state[_FRICTION, i]
    return math.exp(-slid / 2), -math.expm1(-turning - still * (creeping + pushed + resting)), bound


@c.inner_kernel
def _turned(band: Array, last: Array, i: int) -> float:
    """How far the law of a joint's friction has turned: 2 for a reversal."""
    return float(abs(band[b.STICK, i] - last[b.STICK, i]) + abs(band[b.SLIDE, i] - last[b.SLIDE, i])) / 2


@c.inner_kernel
def _wind(band: Array, last: Array, state: Array, i: int) -> tuple[float, float]:
    """The same with its sign, for a link that sticks until its joint is wound up; and the travel, alike."""
    travel = (band[b.POSITION, i] - last[b.POSITION, i]) / _WINDUP
    return min(max(state[_WOUND, i] + travel, -1.0), 1.0) - state[_WOUND, i], travel


@c.inner_kernel
def _wind_up(band: Array, last: Array, state: Array, fading: float, i: int) -> None:
    """Friction may turn after any travel from the wind-up to its law's, so all of that counts as winding."""
    wind, travel = _wind(band, last, state, i)
    state[_WOUND, i] += wind
    winding, ahead = state[_WINDING, i] * fading, state[_WOUND, i] - band[b.STICK, i]
    state[_WINDING, i] = min(max(winding + travel, min(winding + wind, ahead)), max(winding + wind, ahead))


@c.kernel
def add_turning(covariance: Array, fast: Array, last: Array, state: Array, error: Array) -> None:
    """The fast band sees a reversal before a step has allowed for it."""
    for i in range(WRENCH, len(error)):
        wind = _wind(fast, last, state, i)[0]
        turned = min(_turned(fast, last, i) + abs(wind) * (wind * error[i] < 0), 2.0)
        covariance[i, i] += state[_FRICTION, i] * turned**2 / 4


@c.kernel
def accumulate(drifted: Array, step: Array) -> None:
    """Add a step to the drift since an estimate was made: its factor, and the variance that it has added."""
    for k in range(len(step)):
        drifted[0, k] *= step[k, _FADE]
        drifted[1, k] *= step[k, _FADE] ** 2
        drifted[1, k] += step[k, _SHARE] * max(step[k, _BOUND] - drifted[1, k], 0.0)
