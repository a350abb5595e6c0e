"""A fitted error model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from contact_flow_filter.errors import ModelError
from contact_flow_filter.observer.bands import FAST
from contact_flow_filter.observer.error_model import Layout, layout_of
from contact_flow_filter.observer.noise import KINDS, VARIANCE
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS, Dynamics
from contact_flow_filter.robot.kinematics import same_arm, signature
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array
from contact_flow_filter.yaml_file import read_yaml

FORMAT_VERSION = 2
MAX_FILE_BYTES = 5_000_000
_HEADER = """\
# Written by 'contact-flow-filter calibrate'; docs/error-model.md describes the parameters. Units are SI.
# Channels: base force, base moment, joint torques, then any wrist sensor's force and moment.
# Inertial rows: m, mx, my, mz, xx, xy, yy, xz, yz, zz.
"""
_FRICTIONS = "coulomb_friction", "sliding_friction", "viscous_friction", "load_friction"
_DELAYS = "wrench", "effort", "wrist_wrench"
_BANDS = "extra_noise", "slow_noise"
_DOUBT = 0.03  # share of the prior's deviations that is kept: an arm warms up, and a cable shifts


def _stored(at: Layout) -> dict[str, Array]:
    """The indices of the parameters under each key of a file, in the order of its covariance.

    Version 1 has the first four keys. What passes within a run is not stored.
    """
    bias, friction, delay, *others, inertial = (
        np.arange(at.size)[at.block(name)]
        for name in ("bias", "friction", "delay", "compliance", "gain", "cross_talk", "tilt", "inertial")
    )
    frictions = list(zip(_FRICTIONS, friction.reshape(-1, at.joints), strict=True))
    compliance, gain, cross_talk, tilt = others
    return dict(
        [
            ("biases", bias),
            ("delays", delay),
            frictions[0],
            ("inertial_corrections", inertial.reshape(-1, BODY_PARAMETERS)),
            *frictions[1:],
            ("compliances", compliance),
            ("torque_gain_errors", gain),
            ("wrench_cross_talk", cross_talk.reshape(-1, WRENCH)),
            ("gravity_error", tilt),
        ]
    )


@dataclass(frozen=True)
class Calibration:
    indices: Array
    """Of the parameters that it has."""
    mean: Array
    covariance: Array
    levels: dict[tuple[int, int], Array]
    """Of the passing noise that it has, by band and kind."""
    unmodelled: Array | None

    @classmethod
    def of(cls, estimate: Estimate) -> "Calibration":
        variances, unmodelled = estimate.levels[VARIANCE], estimate.unmodelled[VARIANCE]
        indices = np.concatenate([part.ravel() for part in _stored(estimate.at).values()])
        covariance = estimate.covariance[np.ix_(indices, indices)]
        levels = {(band, kind): variances[band, kind] for band, kind in np.ndindex(*variances.shape[:2])}
        return cls(indices, estimate.mean[indices], (covariance + covariance.T) / 2, levels, unmodelled)

    def estimate(self, prior: Estimate) -> Estimate:
        """The prior, with what the calibration has. Each start must find the biases again."""
        mean, covariance, levels = prior.mean.copy(), prior.covariance.copy(), prior.levels.copy()
        own, biases = np.ix_(self.indices, self.indices), np.arange(levels.shape[-1])
        covariance[self.indices], covariance[:, self.indices] = 0.0, 0.0
        mean[self.indices], covariance[own] = self.mean, self.covariance + _DOUBT**2 * prior.covariance[own]
        covariance[biases, biases] += prior.covariance[biases, biases]
        for key, level in self.levels.items():
            levels[VARIANCE][key] = level
        return Estimate(
            prior.at,
            mean,
            covariance,
            levels,
            prior.unmodelled if self.unmodelled is None else np.outer([1, 0], self.unmodelled),
        )

    def to_yaml(self, arm: Arm, settings: Settings, report: dict[str, Any]) -> str:
        mean = np.zeros(self.indices.max() + 1)
        mean[self.indices] = self.mean
        # A trace of each variance keeps the factor from failing on rounding.
        factor = np.linalg.cholesky(self.covariance + np.diag(1e-9 * self.covariance.diagonal() + 1e-20))
        document = {
            "format_version": FORMAT_VERSION,
            "arm": arm.name,
            "joints": list(arm.joint_names),
            "made_with": _conditions(settings),
            "report": report,
            **{key: _short(mean[indices]) for key, indices in _stored(layout_of(arm)).items()},
            **{
                key: {name: _short(np.sqrt(self.levels[band, kind])) for kind, name in enumerate(KINDS)}
                for band, key in enumerate(_BANDS)
            },
            "unmodelled_error": _short(np.sqrt(np.array(self.unmodelled))),
            "urdf_inertial_parameters": _short(Dynamics(arm, settings.gravity).parameters),
            "kinematics": _short(signature(arm.chain).reshape(-1, 12).round(6)),
            "covariance_factor": [_short(row[: i + 1]) for i, row in enumerate(factor)],
        }
        document["delays"] = dict(zip(_DELAYS, document["delays"], strict=False))
        text = yaml.dump(
            document, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None, width=110
        )
        return _HEADER + text

    @classmethod
    def load(cls, path: Path, arm: Arm, settings: Settings) -> "Calibration":
        try:
            document = read_yaml(path, "calibration", MAX_FILE_BYTES, ModelError)
        except ModelError as error:
            if not path.is_file():
                raise
            raise ModelError(f"{path} is not a whole calibration. {error} Run 'calibrate' again.") from error
        try:
            if document["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"The calibration {path} is from a newer release. Upgrade, or calibrate again."
                )
            _check_fit(document, path, arm, settings)
            return cls._from_document(document, layout_of(arm))
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            raise ModelError(f"{path} is not a whole calibration: {cause}. Run 'calibrate' again.") from error

    @classmethod
    def _from_document(cls, document: dict[str, Any], at: Layout) -> "Calibration":
        def numbers(values: Any, size: int) -> Array:
            if not np.isfinite(array := np.array(values, float).reshape(size)).all():
                raise ValueError("a number is not finite")
            return array

        stored, noises = list(_stored(at).items()), list(np.ndindex(len(_BANDS), len(KINDS)))
        if first_version := document["format_version"] == 1:
            stored, noises = stored[:4], [(FAST, kind) for kind in range(3)]
        document = document | {"delays": [document["delays"][name] for name in _DELAYS[: 2 + at.has_wrist]]}
        indices, channels = np.concatenate([part.ravel() for _, part in stored]), at.channels
        factor, lower = np.zeros((len(indices), len(indices))), np.tril_indices(len(indices))
        factor[lower] = numbers(np.concatenate(document["covariance_factor"]), len(lower[0]))
        return cls(
            indices,
            np.concatenate([numbers(document[key], part.size) for key, part in stored]),
            factor @ factor.T,
            {
                (band, kind): numbers(document[_BANDS[band]][KINDS[kind]], channels) ** 2
                for band, kind in noises
            },
            None if first_version else numbers(document["unmodelled_error"], channels) ** 2 + 1e-12,
        )


def _conditions(settings: Settings) -> dict[str, Any]:
    """The settings that give the fitted numbers their meaning."""
    names = ["effort_sign"] * settings.use_joint_torques + ["use_base_wrench", "use_joint_torques"]
    names += ["wrist_sensor.link"] + ["wrist_sensor.sign"] * bool(settings.wrist_sensor.link)
    names += ["wrench_sensor.xyz", "wrench_sensor.rpy", "wrench_sensor.sign"] * settings.use_base_wrench
    return {name: settings.to_parameters()[name] for name in names}


def _check_fit(document: dict[str, Any], path: Path, arm: Arm, settings: Settings) -> None:
    if not same_arm(np.array(document["kinematics"], float).reshape(-1, 3, 4), signature(arm.chain)):
        raise ModelError(
            f"The calibration {path} belongs to another arm, '{document['arm']}'. Calibrate '{arm.name}'."
        )
    defaults = _conditions(arm.with_sensor_pose(Settings()))
    for name, value in _conditions(arm.with_sensor_pose(settings)).items():
        made = document["made_with"].get(name, defaults.get(name, value))
        if made == [] or (made == [0, 0, 0] and value == defaults[name]):  # no pose was given
            made = defaults[name]
        same = (
            np.allclose(np.array(made, float), value, atol=1e-3) if isinstance(value, list) else made == value
        )
        if not same and value is not False:  # a sensor may be left out
            raise ModelError(
                f"The calibration {path} was made with {name}:={made!r}. Set that, or calibrate again."
            )
    stored = np.array(document["urdf_inertial_parameters"], float)
    if not np.allclose(stored, Dynamics(arm, settings.gravity).parameters, rtol=1e-3, atol=1e-5):
        raise ModelError(
            f"The calibration {path} was made with other masses or link frames than {arm.urdf.source} has. "
            "Use the URDF that it was made with, or calibrate again."
        )


def _short(values: Array) -> Any:
    return np.vectorize(lambda value: float(f"{value:.6g}"))(values).tolist()
