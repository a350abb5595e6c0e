"""A fitted error model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from contact_flow_filter.errors import ModelError
from contact_flow_filter.observer.error_model import Layout, bias_prior, prior_covariance
from contact_flow_filter.observer.learner import Learner
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import BODY_PARAMETERS, Dynamics
from contact_flow_filter.robot.kinematics import same_arm, signature
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array

FORMAT_VERSION = 1
MAX_FILE_BYTES = 5_000_000
_HEADER = """\
# Written by 'contact-flow-filter calibrate'; docs/setup.md describes it. Units are SI.
# Channels: base force, base moment, joint torques. Inertial rows: m, mx, my, mz, xx, xy, yy, xz, yz, zz.
"""
_NOISES = ("at_rest", "in_motion", "ripple")
_DOUBT = 0.03  # share of the prior's deviations that is kept: an arm warms up, and a cable shifts


@dataclass(frozen=True)
class Calibration:
    mean: Array
    covariance: Array
    roughness: Array

    def learner(self, dynamics: Dynamics) -> Learner:
        """Biases change from day to day, so each start finds them again."""
        joints = len(dynamics.parameters)
        covariance = self.covariance + _DOUBT**2 * prior_covariance(dynamics.parameters)
        biases = np.arange(WRENCH + joints)
        covariance[biases, biases] += bias_prior(joints) ** 2
        learner = Learner(self.mean, covariance, WRENCH + joints)
        learner.roughness[:], learner.lessons = self.roughness, 1000
        return learner

    def to_yaml(self, arm: Arm, settings: Settings, report: dict[str, Any]) -> str:
        layout = Layout.of(arm.joint_count)
        corrections = self.mean[layout.inertial].reshape(-1, BODY_PARAMETERS)
        document = {
            "format_version": FORMAT_VERSION,
            "arm": arm.name,
            "joints": list(arm.joint_names),
            "made_with": _conditions(settings),
            "report": report,
            "biases": _short(self.mean[layout.biases]),
            "delays": dict(zip(("wrench", "effort"), _short(self.mean[layout.delays]), strict=True)),
            "coulomb_friction": _short(self.mean[layout.friction]),
            "inertial_corrections": _short(corrections),
            "extra_noise": dict(zip(_NOISES, _short(np.sqrt(self.roughness)), strict=True)),
            "urdf_inertial_parameters": _short(Dynamics(arm, settings.gravity).parameters),
            "kinematics": _short(signature(arm.chain).reshape(-1, 12).round(6)),
            "covariance_factor": [
                _short(row[: i + 1]) for i, row in enumerate(np.linalg.cholesky(self.covariance))
            ],
        }
        return _HEADER + yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=110)

    @classmethod
    def load(cls, path: Path, arm: Arm, settings: Settings) -> "Calibration":
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
            document = yaml.load(path.read_bytes(), yaml.CSafeLoader)
            if document["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"The calibration {path} is from a newer release. Upgrade, or calibrate again."
                )
            _check_fit(document, path, arm, settings)
            return cls._from_document(document, Layout.of(arm.joint_count).inertial.stop)
        except OSError as error:
            raise ModelError(
                f"Cannot read the calibration {path}: {error.strerror}. Check the path."
            ) from error
        except (yaml.YAMLError, KeyError, TypeError, ValueError, IndexError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            raise ModelError(f"{path} is not a whole calibration: {cause}. Run 'calibrate' again.") from error

    @classmethod
    def _from_document(cls, document: dict[str, Any], size: int) -> "Calibration":
        delays, noise = document["delays"], document["extra_noise"]
        parts = document["biases"], [delays["wrench"], delays["effort"]], document["coulomb_friction"]
        mean = np.array([*np.concatenate(parts), *np.ravel(document["inertial_corrections"])], float).reshape(
            size
        )
        factor = np.zeros((size, size))
        factor[np.tril_indices(size)] = np.concatenate(document["covariance_factor"]).astype(float)
        roughness = np.array([noise[kind] for kind in _NOISES], float).reshape(3, len(document["biases"]))
        if not all(np.isfinite(values).all() for values in (mean, factor, roughness)):
            raise ValueError("a number is not finite")
        return cls(mean, factor @ factor.T, roughness**2)


def _conditions(settings: Settings) -> dict[str, Any]:
    """The settings that give the fitted numbers their meaning."""
    names = ["effort_sign", "use_base_wrench"]
    names += ["wrench_sensor.xyz", "wrench_sensor.rpy", "wrench_sensor.sign"] * settings.use_base_wrench
    return {name: settings.to_parameters()[name] for name in names}


def _check_fit(document: dict[str, Any], path: Path, arm: Arm, settings: Settings) -> None:
    if not same_arm(np.array(document["kinematics"], float).reshape(-1, 3, 4), signature(arm.chain)):
        raise ModelError(
            f"The calibration {path} belongs to another arm, '{document['arm']}'. Calibrate '{arm.name}'."
        )
    stored = np.array(document["urdf_inertial_parameters"], float)
    if not np.allclose(stored, Dynamics(arm, settings.gravity).parameters, rtol=1e-3, atol=1e-5):
        raise ModelError(
            f"The calibration {path} was made with other masses or link frames than {arm.urdf.source} has. "
            "Use the URDF that it was made with, or calibrate again."
        )
    at_base = _conditions(arm.with_sensor_pose(Settings()))
    for name, value in _conditions(arm.with_sensor_pose(settings)).items():
        made = document["made_with"].get(name, value)
        if made == [] or (made == [0, 0, 0] and value == at_base[name]):  # no pose was given
            made = at_base[name]
        if not np.allclose(np.array(made, float), value, atol=1e-3) and (name, value) != (
            "use_base_wrench",
            False,
        ):
            raise ModelError(
                f"The calibration {path} was made with {name}:={made}. Set that, or calibrate again."
            )


def _short(values: Array) -> Any:
    return np.vectorize(lambda value: float(f"{value:.6g}"))(values).tolist()
