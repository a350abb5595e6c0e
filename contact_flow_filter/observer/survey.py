"""Which wrong set-up, if any, explains the residual in all the poses seen so far.

Each set-up is a prior on one linear model of the uncorrected residual, so their evidences can be compared.
A push fits none for long, since it does not follow the arm's load from pose to pose.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lu_factor, lu_solve

from contact_flow_filter.observer import bands as b
from contact_flow_filter.observer.error_model import UNTARED, Layout
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS
from contact_flow_filter.values import WRENCH, Array

# All that the model leaves out, on a worn arm in motion.
_NOISE = 1.5, 0.5, 0.6  # [N, N·m, N·m]
_SENSOR = 18  # the two blocks of the map from the true wrench to the measured one
_AXES = np.eye(3)[:, :, None]


class Fit(NamedTuple):
    name: str
    """Of the set-up; "sound" is the one that the settings describe."""
    surprise: float
    """Minus the logarithm of its evidence."""
    misfit: float
    """Chi-square."""
    mean: Array
    covariance: Array
    """Of the block of parameters that the set-up frees."""


class Survey:
    """The normal equations of all poses. `bodies` are the moving bodies' inertial parameters."""

    def __init__(self, at: Layout, bodies: Array) -> None:
        self._at, self._bodies, self._priors = at, bodies, _priors(at)
        self._weights = 1 / at.per_channel(*_NOISE)
        self._weights[at.sensors[b.WRIST]] = 0.0  # no set-up here is about it
        self._normal = np.zeros((len(self._priors["sound"][1]) + 1,) * 2)
        self.poses = self.rows = 0

    def add(self, band: Array, regressor: Array, weight: Array, live: Array) -> None:
        """One sample of the slow band, with the error model's regressor and what gravity alone takes."""
        at, joints, each = self._at, self._at.sensors[b.JOINTS], np.eye(self._at.channels)
        load = band[b.MEASURED] + band[b.RESIDUAL]  # smoothed exactly as a wrong sensor's reading of it is
        inertial = regressor[:, at.block("inertial")].reshape(len(each), -1, BODY_PARAMETERS)
        on_joints, sensor = each[:, joints], np.zeros((len(each), _SENSOR))
        forces, moments = (_AXES * load[:WRENCH].reshape(2, 1, 1, 3)).reshape(2, 3, 9)
        sensor[:3, :9], sensor[3:WRENCH, :9], sensor[3:WRENCH, 9:] = forces, moments, forces
        blocks = {
            "bias": each,
            "masses": np.einsum("cjk,jk->cj", inertial, self._bodies),
            "tool": inertial[:, -1, :4],
            "friction": -on_joints * band[b.STICK, joints],
            "stiction": on_joints * (1 - abs(band[b.STICK, joints])),
            "gravity": regressor[:, at.block("tilt")],
            "gains": on_joints * load[joints],
            "weight": on_joints @ weight[joints],
            "cross-talk": each[:, :3] @ moments,
            "sensor": sensor,
        }
        rows = np.column_stack([*blocks.values(), band[b.RESIDUAL]]) * (self._weights * live)[:, None]
        self._normal += rows.T @ rows
        self.poses, self.rows = self.poses + 1, self.rows + int(np.count_nonzero(self._weights * live))

    def fit(self, name: str) -> Fit:
        block, mean, covariance = self._priors[name]
        gram, pull, total = self._normal[:-1, :-1], self._normal[:-1, -1], self._normal[-1, -1]
        left, gain = pull - gram @ mean, np.eye(len(mean)) + covariance @ gram
        factor = lu_factor(gain, check_finite=False)
        solved = lu_solve(
            factor, np.column_stack([covariance @ left, covariance[:, block]]), check_finite=False
        )
        misfit = total - mean @ (pull + left) - left @ solved[:, 0]
        surprise = (misfit + np.log(abs(factor[0].diagonal())).sum()) / 2
        return Fit(name.partition(",")[0], surprise, misfit, (mean + solved[:, 0])[block], solved[block, 1:])

    def fits(self) -> list[Fit]:
        """Of every set-up, the likeliest first."""
        return sorted(map(self.fit, self._priors), key=lambda fit: fit.surprise)


@cache
def _priors(at: Layout) -> dict[str, tuple[slice, Array, Array]]:
    """For each set-up: the block in which it differs from the sound one; the mean; the covariance.

    One whose size may be anything has a second prior, for when it is slight.
    """
    eye, bodies = np.eye(at.joints), np.eye(at.joints + at.has_wrist)
    turns = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(3, 9)
    moved = turns.T @ turns
    sound = {  # in the order of the columns
        "bias": np.diag(at.per_channel(*UNTARED, 0.7) ** 2),
        "masses": 0.1**2 * bodies + 0.15**2,
        "tool": np.diag([1.0, 0.05, 0.05, 0.1]) ** 2,
        "friction": 0.6**2 * eye,
        "stiction": 0.3**2 * eye,
        "gravity": 0.1**2 * np.eye(3),
        "gains": 0.02**2 * eye,
        "weight": np.zeros((1, 1)),
        "cross-talk": np.zeros((9, 9)),
        "sensor": block_diag(0.01**2 * (moved + np.eye(9)), 0.003**2 * moved),
    }
    reversed_wrench = np.append(2 * np.eye(3), np.zeros(9))
    wrong: dict[str, tuple[str, Array | float, Array]] = {
        "sound": ("weight", 0.0, sound["weight"]),
        "sound, worn": ("cross-talk", 0.0, 0.06**2 * np.eye(9)),  # [1/m] 0.3% of a moment's range as a force
        "held": ("bias", 0.0, np.diag(at.per_channel(*UNTARED, 8.0) ** 2)),
        "masses": ("masses", 0.0, 3.0**2 * bodies),
        "tool": ("tool", 0.0, 5.0**2 * sound["tool"]),
        "gravity, slight": ("gravity", 0.0, 1.0**2 * np.eye(3)),
        "gravity": ("gravity", 0.0, 8.0**2 * np.eye(3)),
        "no gravity": ("weight", 1.0, sound["weight"]),
        "effort sign": ("gains", 2.0, sound["gains"]),
        "currents": ("gains", 0.85, 0.08**2 * eye + 0.1**2),
        "friction": ("friction", 5.0, 4.0**2 * (eye + 1)),
        "wrench sign": ("sensor", reversed_wrench, sound["sensor"]),
        "sensor, slight": ("sensor", 0.0, block_diag(0.1**2 * moved + 0.01**2 * np.eye(9), 0.06**2 * moved)),
        "sensor": ("sensor", 0.0, block_diag(np.eye(9), 0.06**2 * np.eye(9))),
    }
    also = {  # the masses' columns are for the stated gravity; an unmoved joint may have any friction
        "gravity": {"masses": 0.02**2 * bodies, "tool": 0.2**2 * sound["tool"]},
        "friction": {"stiction": 6.0**2 * eye},
    }
    ends = dict(zip(sound, np.cumsum([len(part) for part in sound.values()]).tolist(), strict=True))
    priors = {}
    for name, (freed, centre, covariance) in wrong.items():
        block, mean = slice(ends[freed] - len(covariance), ends[freed]), np.zeros(ends["sensor"])
        mean[block] = centre
        priors[name] = block, mean, block_diag(*(sound | also.get(name, {}) | {freed: covariance}).values())
    return priors
